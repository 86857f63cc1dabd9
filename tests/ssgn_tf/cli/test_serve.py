"""`ssgn serve` in a subprocess, with the OCR engine and the pipeline."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from PIL import Image, ImageDraw

from serving.client import Client
from serving.server.model_server import Server
from tests.factories import SHALLOW_OVERRIDES, build_model, make_example
from tests.serving.toy_model import make_page, write_toy_model


@contextmanager
def start_server(*arguments, **options):
    """Yield the gRPC and REST URLs. On exit, check that SIGTERM stops the server with status 0."""
    command = [Path(sys.executable).with_name("ssgn"), "serve", *arguments, "--port=0", "--rest-port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            matches = (re.match(r"(?:gRPC|REST): (\w+://127\.0\.0\.1:\S+)", line) for line in process.stderr)
            urls = (match[1] for match in matches if match)
            yield next(urls), next(urls)
            process.send_signal(signal.SIGTERM)
            assert process.wait(120) == 0
        finally:
            process.kill()


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")
def test_curl_gets_an_answer_about_an_image_from_a_remote_model(tmp_path):
    pytest.importorskip("rapidocr")
    write_toy_model(tmp_path / "toy" / "1")  # It answers with the widest word.
    image = Image.new("RGB", (480, 120), "white")
    draw = ImageDraw.Draw(image)
    draw.text((20, 10), "Pay to", "black", font_size=36)
    draw.text((120, 65), "WAREHOUSE", "black", font_size=36)
    image.save(tmp_path / "label.png")
    with (
        Server(tmp_path / "toy", port=0, rest_port=0) as model_server,
        start_server(f"grpc://127.0.0.1:{model_server.port}/toy") as (_, rest_url),
    ):
        form = ["-F", f"file=@{tmp_path / 'label.png'}", "-F", "question=who?", "-F", "question=where?"]
        output = subprocess.check_output(["curl", "--silent", "--noproxy", "*", *form, f"{rest_url}:answer"])
    predictions = json.loads(output)["predictions"]
    assert [(row["question"], row["answer"], row["page"]) for row in predictions] == [
        ("who?", "WAREHOUSE", 1),
        ("where?", "WAREHOUSE", 1),
    ]
    (word,) = predictions[0]["words"]
    assert word["box"] == pytest.approx(draw.textbbox((120, 65), "WAREHOUSE", font_size=36), abs=20)


def test_keras_file_is_served_from_a_temporary_export_without_the_photos_extra(tmp_path):
    model = build_model("demo", [make_example(["w0", "w1"])], *SHALLOW_OVERRIDES, noise_stddev=0.1)
    model.save(tmp_path / "receipts.keras")
    temporary_directory, stub_directory = tmp_path / "temporary", tmp_path / "stubs"
    temporary_directory.mkdir()
    stub_directory.mkdir()
    for name in ("rapidocr", "onnxruntime", "pypdfium2", "pi_heif"):
        (stub_directory / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
    python_path = os.pathsep.join([str(stub_directory), *sys.path])
    environment = os.environ | {"TMPDIR": str(temporary_directory), "PYTHONPATH": python_path}
    with (
        start_server(tmp_path / "receipts.keras", env=environment) as (url, _),
        Client.from_url(url) as client,
    ):
        (actual,) = client.answer([make_page(3)])
        assert list(temporary_directory.rglob("saved_model.pb"))
    (expected,) = model.answer([make_page(3)])
    assert (client.name, actual.answer, actual.error) == ("receipts", expected.answer, "")
    assert actual.confidence == pytest.approx(expected.confidence, rel=1e-3)
    assert not list(temporary_directory.rglob("saved_model.pb"))
