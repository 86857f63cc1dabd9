"""`ssgn demo`."""

import json
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from data_tfrecord.errors import InputError
from data_tfrecord.storage import atomic
from ssgn_tf.cli.options import print_scores

if TYPE_CHECKING:
    from data_tfrecord.example import Example
    from ssgn_tf.pipeline import QuestionAnsweringPipeline

_SPLIT_SIZES = {"train": 10000, "val": 300, "test": 1000}
_PRINTED_EXAMPLE_COUNT = 6
_EXPLAINED_EXAMPLE_COUNT = 200


def demo(
    output_directory: Annotated[
        Path, typer.Option("--out", help="The directory for the scenes, records, run, export and report.")
    ] = Path("build/demo"),
    steps: Annotated[int | None, typer.Option(min=1, help="Train for this many steps instead.")] = None,
) -> None:
    """Generate scenes, train, export, serve, answer unseen scenes and explain them. Nothing is downloaded."""
    from data_tfrecord.readers import read_examples
    from data_tfrecord.records import write_records
    from data_tfrecord.synthetic.scenes import scenes
    from ssgn_tf.config_files import load_config
    from ssgn_tf.metrics.evaluation import answer_and_score, compute_mean_scores
    from ssgn_tf.runs import load_run
    from ssgn_tf.training.trainer import train

    reset_demo_directory(output_directory, "demo", ("run", "model"))
    print("Generating scenes", file=sys.stderr)
    for seed, (split, size) in enumerate(_SPLIT_SIZES.items()):
        lines = (json.dumps(row) + "\n" for row in scenes(size, seed))
        atomic.write_text(output_directory / f"{split}.jsonl", "".join(lines))
    write_records(read_examples([output_directory / "train.jsonl"]), output_directory / "records")
    train(
        load_config("demo", steps=steps),
        [output_directory / "records"],
        output_directory / "val.jsonl",
        output_directory / "run",
    )
    print("Exported", load_run(output_directory / "run").export(output_directory / "model"), file=sys.stderr)
    test_examples = list(read_examples([output_directory / "test.jsonl"]))
    with serve_export(output_directory / "model", "demo") as pipeline:
        print("Unseen scenes, answered over gRPC:")
        for example, answer in pipeline.answer_questions(test_examples[:_PRINTED_EXAMPLE_COUNT]):
            print(f"  {example.question:36} {answer.answer:28} (expected: {example.answers[0]})")
        results = answer_and_score(pipeline.answer_examples, test_examples)
        print_scores(compute_mean_scores(results), as_json=False)
        write_report(pipeline, test_examples[:_EXPLAINED_EXAMPLE_COUNT], output_directory / "report.html")


def reset_demo_directory(directory: Path, command: str, subdirectories: Iterable[str]) -> None:
    """Delete the `subdirectories` that `command` wrote earlier. A directory with other content is refused."""
    marker_path = directory / f".ssgn-{command}"
    if directory.exists() and any(directory.iterdir()) and not marker_path.exists():
        raise InputError(
            f"{directory}: contains files that `ssgn {command}` did not write; choose another --out"
        )
    for name in subdirectories:
        shutil.rmtree(directory / name, ignore_errors=True)
    atomic.write_text(marker_path, "")


@contextmanager
def serve_export(base_path: Path, display_name: str) -> Iterator[QuestionAnsweringPipeline]:
    """Serve an export on a free loopback port, and yield a pipeline that calls it over gRPC."""
    from serving.server.model_server import Server
    from ssgn_tf.pipeline import load_pipeline

    with (
        Server(base_path, port=0, rest_port=0) as server,
        load_pipeline(f"grpc://{server.address(server.port)}/{base_path.name}") as pipeline,
    ):
        pipeline.name = display_name
        yield pipeline


def write_report(pipeline: QuestionAnsweringPipeline, examples: Iterable[Example], path: Path) -> None:
    """Write the explanation report for `examples`, and print its path."""
    from ssgn_tf.reports.explanations import render_explanation_report

    atomic.write_text(path, render_explanation_report([pipeline], examples))
    print(f"For the evidence behind each answer, open {path} in a browser.")
