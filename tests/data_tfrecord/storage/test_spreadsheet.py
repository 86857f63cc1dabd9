import csv
import zipfile

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_tfrecord.errors import InputError
from data_tfrecord.storage import spreadsheet

TEXTS = ["007", "=1+1", "12.50", "-5.00", "'007", "'90s", "#N/A", "Café €5", 'a "b",\nc', "\x07\r", "_x000D_"]


@pytest.mark.parametrize("text", ["=1+1", " @SUM(A1)", "+49 30", "-1+1", "007", "4006381333931", "12E3"])
def test_csv_escapes_formulas_and_numbers_that_would_lose_digits(text):
    assert spreadsheet.escape_csv_cell(text) == f"'{text}"


@pytest.mark.parametrize("text", ["", "0", "0.50", "12.50", "-5.00", "14/03/2024", "'90s", "a=b"])
def test_csv_does_not_escape_other_text(text):
    assert spreadsheet.escape_csv_cell(text) == spreadsheet.unescape_csv_cell(text) == text


@settings(deadline=None)
@given(st.text("'=-0 7.e\n", max_size=6))
def test_csv_escaping_is_reversible(text):
    assert spreadsheet.unescape_csv_cell(spreadsheet.escape_csv_cell(text)) == text


@pytest.mark.parametrize(("name", "delimiter"), [("table.csv", ","), ("table.TSV", "\t")])
def test_csv_round_trip_preserves_text(tmp_path, name, delimiter):
    path = tmp_path / name
    spreadsheet.write_spreadsheet(path, ["=text", "score"], ([text, 0.5] for text in TEXTS))
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    with path.open(encoding="utf-8-sig", newline="") as file:
        _, *rows = csv.reader(file, delimiter=delimiter)
    assert [spreadsheet.unescape_csv_cell(text) for text, _ in rows] == TEXTS
    assert spreadsheet.read_header(path) == ["=text", "score"]
    assert list(tmp_path.iterdir()) == [path]


def test_ascii_csv_has_quoted_strings_and_no_byte_order_mark(tmp_path):
    spreadsheet.write_spreadsheet(tmp_path / "table.csv", ["a", "b", "c", "d"], [["12.50", "007", 0.5, None]])
    assert (tmp_path / "table.csv").read_bytes() == b'a,b,c,d\r\n"12.50","\'007",0.5,\r\n'


def test_xlsx_stores_strings_in_text_cells(tmp_path):
    path = tmp_path / "table.xlsx"
    spreadsheet.write_spreadsheet(path, ["text", "score"], ([text, 0.5] for text in TEXTS))
    _, *rows = openpyxl.load_workbook(path).active.rows
    assert [spreadsheet.unescape_xlsx_cell(text.value) for text, _ in rows] == TEXTS
    assert {(text.data_type, text.number_format, score.value) for text, score in rows} == {("s", "@", 0.5)}
    with zipfile.ZipFile(path) as archive:
        assert b"<f>" not in archive.read("xl/worksheets/sheet1.xml")
    assert spreadsheet.read_header(path) == ["text", "score"]


def test_xlsx_rejects_a_cell_that_would_be_truncated(tmp_path):
    with pytest.raises(InputError, match="at most 32,767 characters"):
        spreadsheet.write_spreadsheet(tmp_path / "table.xlsx", ["text"], [["x" * 40_000]])
    assert not list(tmp_path.iterdir())


def test_read_header_of_a_corrupt_workbook_is_empty(tmp_path):
    (tmp_path / "table.xlsx").write_text("a,b\n")
    assert spreadsheet.read_header(tmp_path / "table.xlsx") == []
