import csv
import json
import threading
from pathlib import Path

import openpyxl
import pytest

from benchmarks.text_pdf import build_text_pdf
from data_tfrecord.errors import OperationError
from data_tfrecord.extractors.page_reader import PageReader
from data_tfrecord.readers import read_examples
from ssgn_tf.extraction import job
from ssgn_tf.extraction.state import get_state_path, open_state

FIELD_OPTIONS = ("--field", "total", "--field", "code=which number?")


@pytest.fixture
def run_extract(run_main, rule_model):
    Path("model.keras").write_text("weights")
    Path("scans/march").mkdir(parents=True)
    Path("scans/a.pdf").write_bytes(build_text_pdf(["Total 12.50", "Number 007"]))
    Path("scans/b.PDF").write_bytes(build_text_pdf(["Cover page"], ["Total =1+1 maybe"]))
    Path("scans/march/c.pdf").write_bytes(build_text_pdf(["Total 3.00"]))

    def run_command(*options, output_name="out.csv", fields=FIELD_OPTIONS, status=0):
        rule_model.example_count = 0
        arguments = "extract", "model.keras", "scans", "--out", output_name, *fields, *options
        return run_main(*arguments, status=status).err

    return run_command


def read_csv(path="out.csv"):
    return list(csv.reader(Path(path).read_text(encoding="utf-8-sig").splitlines()))


def test_writes_one_row_for_each_file_with_paths_relative_to_the_output(run_extract):
    assert "Wrote 3 rows to results/out.csv; 1 need review" in run_extract(output_name="results/out.csv")
    assert read_csv("results/out.csv") == [
        ["file", "total", "total_confidence", "code", "code_confidence", "needs_review", "error"],
        ["../scans/a.pdf", "12.50", "0.95", "'007", "0.95", "False", ""],
        ["../scans/b.PDF", "'=1+1", "0.6", "", "0.99", "True", ""],
        ["../scans/march/c.pdf", "3.00", "0.95", "", "0.99", "False", ""],
    ]


def test_workbook_values_are_text_and_json_lines_have_pages_and_boxes(run_extract):
    run_extract(output_name="out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [(cell.value, cell.data_type) for cell in (sheet["D2"], sheet["B3"])] == [
        ("007", "s"),
        ("=1+1", "s"),
    ]
    run_extract(output_name="out.jsonl")
    row = json.loads(Path("out.jsonl").read_text().splitlines()[1])
    assert (row["total"], row["total_page"], row["code_page"], row["code_boxes"]) == ("=1+1", 2, None, [])
    ((left, top, right, bottom),) = row["total_boxes"]
    assert left < 140 < right  # "Total " is 35 points wide, after a margin of 20, at 2 pixels a point.
    assert top < 78 < bottom


@pytest.mark.parametrize("output_name", ["labels/out.csv", "labels/out.xlsx", "labels/out.jsonl"])
def test_output_is_valid_training_data(run_extract, output_name):
    Path("scans/corrupt.png").write_text("text")
    run_extract(output_name=output_name, status=1)
    examples = read_examples(output_name, ["question", "answers"], (), page_selection="labelled")
    labels = [(example.field_name, *example.answers) for example in examples]
    assert labels == [
        *(("total", "12.50"), ("code", "007"), ("total", "=1+1")),
        *(("code", ""), ("total", "3.00"), ("code", "")),
    ]


def test_unreadable_and_rejected_files_fail_independently(run_extract):
    Path("scans/empty.png").touch()
    Path("scans/long.pdf").write_bytes(build_text_pdf(["please reject this"]))
    Path("scans/notes.txt").write_text("text")
    messages = run_extract(status=1)
    assert "2 files failed, such as scans/empty.png: not an image" in messages
    assert "skipped 1 files without an image or PDF suffix, such as scans/notes.txt" in messages
    rows = {row[0]: row[1:] for row in read_csv()}
    assert rows["scans/long.pdf"] == ["", "", "", "", "True", "total, code: too many word pieces"]
    assert rows["scans/empty.png"][:5] == ["", "", "", "", "True"]
    assert rows["scans/march/c.pdf"][0] == "3.00"


def test_threshold_changes_needs_review_without_running_the_model(run_extract, rule_model):
    run_extract()
    assert "(3 reused); 0 need review" in run_extract("--threshold", 0.6)
    assert "(3 reused); 3 need review" in run_extract("--threshold", 0.96)
    assert rule_model.example_count == 0


def test_truncated_input_needs_review(run_extract):
    Path("scans/a.pdf").write_bytes(build_text_pdf(["Total 12.50 capped"]))
    assert "1 need review" in run_extract("--threshold", 0)


def test_interrupted_extraction_resumes_with_the_unfinished_files(run_extract, rule_model, monkeypatch):
    compute_outputs = rule_model.compute_outputs

    def fail_on_third_file(serialized):
        if b"3.00" in serialized:
            raise OperationError("the server is unavailable")
        return compute_outputs(serialized)

    with monkeypatch.context() as patch:
        patch.setattr(rule_model, "compute_outputs", fail_on_third_file)
        assert run_extract(status=3) == "ssgn: the server is unavailable\n"
    assert not Path("out.csv").exists()
    assert "(2 reused)" in run_extract()
    assert rule_model.example_count == 2
    assert [row[1] for row in read_csv()[1:]] == ["12.50", "'=1+1", "3.00"]


def test_results_of_another_file_content_model_or_field_are_not_reused(run_extract):
    run_extract()
    Path("scans/a.pdf").write_bytes(build_text_pdf(["Total 99.50", "Number 007"]))
    assert "(2 reused)" in run_extract()
    assert read_csv()[1][1] == "99.50"
    assert b"12.50" not in get_state_path(Path("out.csv")).read_bytes()
    Path("model.keras").write_text("other weights")
    assert "reused" not in run_extract()
    assert "reused" not in run_extract(fields=("--field", "total=which number?", "--field", "code"))
    assert read_csv()[1][1] == "'007"


def test_corrected_output_is_replaced_only_with_overwrite(run_extract):
    run_extract()
    corrected = Path("out.csv").read_text().replace("12.50", "12.60")
    Path("out.csv").write_text(corrected)
    assert "may hold your corrections" in run_extract(status=2)
    Path("out.csv").rename("labels.csv")
    assert "--overwrite" in run_extract(output_name="labels.csv", status=2)
    assert Path("labels.csv").read_text() == corrected
    assert not get_state_path(Path("labels.csv")).exists()
    run_extract("--overwrite", output_name="labels.csv")
    assert read_csv("labels.csv")[1][1] == "12.50"


def test_output_that_is_edited_during_the_extraction_is_preserved(run_extract, rule_model, monkeypatch):
    compute_outputs = rule_model.compute_outputs

    def edit_output(serialized):
        Path("out.csv").write_text("corrections")
        return compute_outputs(serialized)

    monkeypatch.setattr(rule_model, "compute_outputs", edit_output)
    run_extract(status=2)
    assert Path("out.csv").read_text() == "corrections"


def test_locked_or_corrupt_state_file_is_reported(run_extract):
    with open_state(Path("out.csv")):
        assert "another `ssgn extract`" in run_extract(status=2)
    get_state_path(Path("out.csv")).write_text("not a database" * 100)
    assert "delete it" in run_extract(status=2)


def test_fields_default_to_those_of_the_model(run_extract, rule_model):
    assert "--field" in run_extract(fields=(), status=2)
    assert not list(Path().glob(".out.csv*"))
    rule_model.info = rule_model.info.model_copy(update={"fields": ("order_number",), "calibration_count": 9})
    assert "calibrated on 9 questions" in run_extract(fields=())
    assert [row[1] for row in read_csv()[:2]] == ["order_number", "'007"]


@pytest.mark.parametrize("field", ["error", "Total", "total_page", "x_confidence", "=what?", "date="])
def test_invalid_or_colliding_field_is_rejected(run_extract, field):
    assert "field" in run_extract("--field", field, status=2)
    assert not Path("out.csv").exists()


def test_unsupported_output_suffix_is_rejected(run_extract):
    assert "suffix must be" in run_extract(output_name="out.txt", status=2)


def test_files_are_read_while_the_model_loads_and_only_once(run_extract, rule_model, monkeypatch):
    page_numbers, read_page, has_read_page = [], PageReader.read_page, threading.Event()

    def record_page(reader, source, page, *arguments):
        page_numbers.append(page)
        has_read_page.set()
        return read_page(reader, source, page, *arguments)

    def load_pipeline(*arguments, **options):
        assert has_read_page.wait(timeout=30)
        return rule_model.create_pipeline(*arguments, **options)

    monkeypatch.setattr(PageReader, "read_page", record_page)
    monkeypatch.setattr(job, "load_pipeline", load_pipeline)
    Path("scans/a.pdf").write_bytes(build_text_pdf(["Total 81.25 in a file that no cache holds"]))
    Path("scans/b.PDF").write_bytes(build_text_pdf(["Uncached cover"], ["Uncached total 4.75"]))
    Path("scans/march/c.pdf").unlink()
    run_extract()
    assert sorted(page_numbers) == [0, 1, 2]
