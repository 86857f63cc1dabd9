"""The docs' Python blocks run, and the references cover the commands and the public API."""

import inspect
import re
from contextlib import ExitStack
from pathlib import Path

import pytest
import typer.main

import ssgn_tf
from data_tfrecord.synthetic.scenes import scenes
from serving.server.model_server import Server
from ssgn_tf.cli.main import app
from ssgn_tf.cli.tour_images import draw_tour_images
from tests.factories import write_jsonl

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
DOCUMENTED_GRPC_ADDRESS = "localhost:8500"
DOCUMENTED_HTTP_ADDRESS = "localhost:8501"


def read_page(path):
    return (ROOT / path).read_text(encoding="utf-8")


def read_sections(path, heading_pattern):
    """Return the text under each heading that matches, by the pattern's group."""
    return dict(re.findall(rf"^{heading_pattern}\n(.*?)(?=^#|\Z)", read_page(path), re.M | re.S))


def list_options(command):
    names = (name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts))
    return {name for name in names if name.startswith("--")}


def list_anchors(path):
    headings = re.findall(r"^#+ (.*)", read_page(path), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_python_blocks_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_jsonl(tmp_path / "questions.jsonl", scenes(3, 2))
    draw_tour_images()[0].image.save("receipt.jpg")
    output_lines, server = {}, None
    with ExitStack() as stack:
        # python.md runs first, because it exports the model that the other pages query.
        for page in sorted(PAGES, key=lambda page: page.name != "python.md"):
            for block in re.findall(r"^```python\n(.*?)^```", read_page(page), re.M | re.S):
                if DOCUMENTED_GRPC_ADDRESS in block or DOCUMENTED_HTTP_ADDRESS in block:
                    server = server or stack.enter_context(
                        Server(
                            Path("models/ssgn"),
                            port=0,
                            rest_port=0,
                            create_pipeline=ssgn_tf.QuestionAnsweringPipeline.from_runner,
                        )
                    )
                    block = block.replace(DOCUMENTED_GRPC_ADDRESS, server.address(server.port))
                    block = block.replace(DOCUMENTED_HTTP_ADDRESS, server.address(server.rest_port))
                exec(compile(block, page.name, "exec"), {"__name__": page.stem})
            output_lines[page.name] = capsys.readouterr().out.splitlines()
    assert (tmp_path / "best.keras").is_file()
    # Each of the two words has a single neighbor, which therefore gets all of its attention.
    assert output_lines["python.md"][-1] == "[b'OPEN' b'24h'] [[0.0, 1.0], [1.0, 0.0]]"
    assert {"1", "2", "3"} <= {line.partition(" ")[0] for line in output_lines["serving.md"]}


def test_command_reference_has_exactly_the_commands_and_their_options():
    root_command = typer.main.get_command(app)
    sections = read_sections("docs/commands.md", r"## `ssgn (\w+)`")
    documented_options = {name: set(re.findall(r"--[a-z][a-z-]*", text)) for name, text in sections.items()}
    assert documented_options == {
        name: list_options(command) for name, command in root_command.commands.items()
    }
    assert all(f"`{option} " in read_page("docs/commands.md") for option in list_options(root_command))


def test_api_reference_has_exactly_the_public_names():
    sections = read_sections("docs/api.md", r"### `(\w+)`")
    assert sections.keys() == set(ssgn_tf.__all__)
    for name in ("load_pipeline", "extract_fields", "load_config", "Prediction", "Word"):
        parameters = inspect.signature(getattr(ssgn_tf, name)).parameters
        assert [parameter for parameter in parameters if parameter not in sections[name]] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    broken_links = []
    for filename, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", read_page(page)):
        target = page.parent / filename if filename else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(f"{filename}#{anchor}")
    assert broken_links == []
