import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks.text_pdf import build_text_pdf
from data_tfrecord.extractors.page_reader import PageReader
from ssgn_tf import pipeline
from tests.data_tfrecord.files import draw_sign

pytestmark = pytest.mark.usefixtures("rule_model")


def test_prints_the_answer_its_confidence_and_the_copied_words(run_main):
    image, boxes = draw_sign("EXIT", "42")
    image.save("sign.png")
    output = run_main("ask", "model", "sign.png", "which exit?")
    answer, confidence, copied = output.out.splitlines()
    assert (answer, confidence, output.err) == ("42", "confidence: 0.95", "")
    assert copied.startswith("copied: 42 at [")
    result = json.loads(run_main("ask", "model", "sign.png", "which exit?", "--json").out)
    assert (result["answer"], result["words_read"], result["truncated"]) == ("42", 2, False)
    np.testing.assert_allclose(result["copied"][0]["box"], boxes[1], atol=20)


def test_prefetched_page_is_not_read_again(run_main, monkeypatch):
    page_numbers, read_page = [], PageReader.read_page

    def record_page(reader, source, page, *arguments):
        page_numbers.append(page)
        return read_page(reader, source, page, *arguments)

    monkeypatch.setattr(PageReader, "read_page", record_page)
    Path("single.pdf").write_bytes(build_text_pdf(["Only page"]))
    Path("double.pdf").write_bytes(build_text_pdf(["First page"], ["Second page"]))
    for filename in ("single.pdf", "double.pdf"):
        run_main("ask", filename, "the total?")
    assert page_numbers == [0, 1, 2]


def test_ocr_starts_without_waiting_for_tensorflow():
    script = "import sys, ssgn_tf.cli.ask, ssgn_tf.pipeline.prefetch; sys.exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_model_defaults_to_the_preset_and_the_page_is_printed(run_main, rule_model, monkeypatch):
    names = []
    monkeypatch.setattr(
        pipeline, "load_pipeline", lambda name, **_: names.append(name) or rule_model.create_pipeline()
    )
    Path("a.pdf").write_bytes(build_text_pdf(["Cover page"], ["Total 12.50"]))
    assert run_main("ask", "a.pdf", "the total?").out.splitlines()[:3] == [
        "12.50",
        "confidence: 0.95",
        "page: 2",
    ]
    assert names == ["default"]


@pytest.mark.parametrize(
    ("trigger", "expected", "unexpected"),
    [("capped", "input cap", "step limit"), ("endless", "step limit", "input cap")],
)
def test_input_cap_is_distinguished_from_the_step_limit(run_main, trigger, expected, unexpected):
    Path("a.pdf").write_bytes(build_text_pdf([f"Total 12.50 {trigger}"]))
    output = run_main("ask", "a.pdf", "the total?").out
    assert expected in output
    assert unexpected not in output


@pytest.mark.parametrize(("calibration_count", "has_warning"), [(49, True), (50, False), (None, False)])
def test_warns_about_a_small_calibration_set(run_main, rule_model, calibration_count, has_warning):
    rule_model.info = rule_model.info.model_copy(update={"calibration_count": calibration_count})
    Path("a.pdf").write_bytes(build_text_pdf(["Total 12.50"]))
    assert ("confidence is unreliable" in run_main("ask", "a.pdf", "the total?").err) == has_warning


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.jpg", "the total?"], "ssgn: missing.jpg: no such image file\n"),
        (["a.pdf", " "], "'question' is missing"),
        (["a.pdf", "what", "is", "it?"], "QUESTION in quotes"),
        (["a.pdf", "the total?"], "ssgn: a.pdf: too many word pieces\n"),
    ],
)
def test_invalid_input_exits_with_status_2(run_main, arguments, message):
    Path("a.pdf").write_bytes(build_text_pdf(["please reject this"]))
    assert message in run_main("ask", *arguments, status=2).err
