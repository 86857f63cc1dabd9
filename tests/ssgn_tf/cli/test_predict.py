import csv
import json
from pathlib import Path

import openpyxl
import pytest

from benchmarks.text_pdf import build_text_pdf
from tests.factories import write_jsonl

pytestmark = pytest.mark.usefixtures("rule_model")
QUESTION = "what is the total?"


@pytest.fixture
def questions(tmp_path):
    (tmp_path / "a.pdf").write_bytes(build_text_pdf(["Cover page"], ["Total 007"]))
    (tmp_path / "b.pdf").write_bytes(build_text_pdf(["Total 12,50"]))
    rows = [{"image": "a.pdf", "answer": "007"}, {"image": "b.pdf", "answer": "1250"}]
    return write_jsonl(tmp_path / "questions.jsonl", [row | {"question": QUESTION} for row in rows]).name


def test_corrupt_images_fail_independently_in_input_order(run_main, questions):
    Path("corrupt.png").write_bytes(b"\x89PNG")
    names = ["corrupt.png", "a.pdf", "corrupt.png", "b.pdf", "missing.png"]
    write_jsonl(Path(questions), [{"image": name, "question": QUESTION} for name in names])
    output = run_main("predict", "model", questions, "--out", "p.json", "--details", status=1)
    assert "3 of 5 rows" in output.err
    rows = json.loads(Path("p.json").read_text())
    assert [(row["question_id"], row["answer"], bool(row["error"])) for row in rows] == [
        (1, "", True),
        (2, "007", False),
        (3, "", True),
        (4, "12,50", False),
        (5, "", True),
    ]
    assert (rows[1]["file"], rows[1]["page"]) == ("a.pdf", 2)


def test_output_format_follows_the_suffix_and_replaces_a_previous_output(run_main, questions):
    for name in ("p.json", "p.jsonl", "p.csv", "p.xlsx"):
        run_main("predict", "model", questions, "--out", name, "--details")
        run_main("predict", "model", questions, "--out", name)
        run_main("predict", "model", questions, "--out", name)
    expected = [{"question_id": 1, "answer": "007"}, {"question_id": 2, "answer": "12,50"}]
    assert json.loads(Path("p.json").read_text()) == expected
    assert list(map(json.loads, Path("p.jsonl").read_text().splitlines())) == expected
    row = list(csv.DictReader(Path("p.csv").read_text().splitlines()))[1]
    assert (row["file"], row["question"], row["answer"]) == ("b.pdf", QUESTION, "12,50")
    assert list(openpyxl.load_workbook("p.xlsx").active.values)[1][:5] == (1, "a.pdf", 2, QUESTION, "007")


@pytest.mark.parametrize("name", ["questions.jsonl", "train.jsonl", "a.pdf"])
def test_other_files_are_replaced_only_with_overwrite(run_main, questions, name):
    write_jsonl(Path("train.jsonl"), [{"question_id": 1, "answer": "a", "question": "b", "ocr": []}])
    content = Path(name).read_bytes()
    assert "--overwrite" in run_main("predict", "model", questions, "--out", name, status=2).err
    assert Path(name).read_bytes() == content
    run_main("predict", "model", questions, "--out", name, "--overwrite")
    assert b'"answer": "007"}' in Path(name).read_bytes()


def test_evaluate_follows_the_model_metric_and_warns_about_calibration(run_main, rule_model, questions):
    rule_model.info = rule_model.info.model_copy(update={"metric": "exact", "calibration_count": 12})
    output = run_main("evaluate", "model", questions)
    assert "exact 50.000  (2 questions)" in output.out
    assert "calibration error 0.450" in output.out  # confidence 0.95 against an exact match of 0.5
    assert "100% (from 0.95): exact 50.0" in output.out
    assert "calibrated on 12 questions" in output.err
