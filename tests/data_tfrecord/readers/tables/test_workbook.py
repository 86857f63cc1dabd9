import datetime

import openpyxl
import pytest

from tests.data_tfrecord.files import get_error_message, read_all

DATE = datetime.date(2024, 3, 4)


def write_workbook(path, value, number_format="General", column="answer"):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Instructions for the labelling"])
    sheet = workbook.create_sheet("labels")
    for row in (["Receipts"], [], ["image", "question", column], ["a.jpg", "what?", value]):
        sheet.append(row)
    sheet["C4"].number_format = number_format
    workbook.save(path)
    return path


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        ("Café €5", "General", "Café €5"),
        ("007", "@", "007"),
        (1200, "General", "1200"),
        (0.1 + 0.2, "General", "0.3"),
        (4006381333931, "General", "4006381333931"),
        (12.5, "0.00", "12.50"),
        (1234.5, "#,##0.00", "1,234.50"),
        (7, "000", "007"),
        (DATE, r"dd\.mm\.yyyy;@", "04.03.2024"),
        (DATE, "m/d/yy", "3/4/24"),
    ],
)
def test_cell_is_read_as_displayed(tmp_path, value, number_format, expected):
    (example,) = read_all(write_workbook(tmp_path / "a.xlsx", value, number_format), read_images=False)
    assert (example.question, example.answers) == ("what?", (expected,))


@pytest.mark.parametrize(
    ("value", "number_format", "cause"),
    [
        (DATE, "mm-dd-yy", "format the column as Text"),
        ("=1+1", "General", "formula"),
        ("#N/A", "General", "formula"),
    ],
)
def test_cell_without_known_text_raises_error_only_if_used(tmp_path, value, number_format, cause):
    message = get_error_message(write_workbook(tmp_path / "a.xlsx", value, number_format))
    assert "a.xlsx:4: cell C4: " in message
    assert cause in message
    path = write_workbook(tmp_path / "b.xlsx", value, number_format, column="checked_on")
    assert [example.question for example in read_all(path, read_images=False)] == ["what?"]


def test_two_tables_in_one_workbook_raise_input_error(tmp_path):
    workbook = openpyxl.load_workbook(write_workbook(tmp_path / "a.xlsx", "5"))
    workbook.copy_worksheet(workbook["labels"])
    workbook.save(tmp_path / "a.xlsx")
    assert "'labels', 'labels Copy' each hold a table" in get_error_message(tmp_path / "a.xlsx")


def test_corrupt_workbook_raises_input_error(tmp_path):
    (tmp_path / "a.xlsx").write_text("image,question\n")
    assert "not a valid .xlsx workbook" in get_error_message(tmp_path / "a.xlsx")
