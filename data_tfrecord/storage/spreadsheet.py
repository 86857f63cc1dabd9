"""CSV, TSV and XLSX output in which a spreadsheet application treats strings as text."""

import codecs
import csv
import re
import shutil
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

from data_tfrecord.errors import InputError
from data_tfrecord.storage import atomic

type Cell = str | float | bool | None

SPREADSHEET_SUFFIXES = (".csv", ".tsv", ".xlsx")
MAX_XLSX_ROWS = 1_048_576
MAX_XLSX_CELL_LENGTH = 32_767
_MAX_HEADER_LENGTH = 1 << 16
_MIN_COLUMN_WIDTH = 16
_TEXT_FORMAT = "@"

# Leading apostrophes are part of the pattern, which makes the escaping reversible.
_UNSAFE_CSV_CELL = re.compile(
    r"""'*\s*(?:
        (?!-\d[\d.,]*\Z)[=+\-@]       # a formula, but not a negative number
        | -?0\d+\s*\Z                 # leading zeros, which would be dropped
        | -?\d{12,}\s*\Z              # a long number, which would be rounded
        | -?[\d.]+[eE][+-]?\d+\s*\Z   # a code that would be read as scientific notation
    )""",
    re.VERBOSE,
)
# XLSX encodes the characters that XML does not preserve as _xHHHH_ (ECMA-376, ST_Xstring).
_UNSAFE_XLSX_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_XLSX_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|FFF[EF]|005F)_")


def write_spreadsheet(path: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Write a table atomically, holding one row in memory at a time.

    In XLSX, every string is a text cell. CSV has no cell types, so strings are quoted and passed through
    `escape_csv_cell`. Excel still displays a quoted `12.50` as the number 12.5, and reformats dates.

    Args:
        path: The output file. The suffix `.xlsx` selects a workbook, `.tsv` tab-separated values, and any
            other suffix CSV.
        header: The column names.
        rows: The cells of each row. None is an empty cell.

    Raises:
        InputError: If the table exceeds `MAX_XLSX_ROWS` or `MAX_XLSX_CELL_LENGTH` in a workbook.
    """
    write_rows = _write_xlsx if path.suffix.lower() == ".xlsx" else _write_csv
    with atomic.write_atomically(path) as temporary_path:
        write_rows(temporary_path, header, rows)


def read_header(path: Path) -> list[str]:
    """Return the column names of a file from `write_spreadsheet`, or an empty list if it is unreadable."""
    if path.suffix.lower() != ".xlsx":
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            cells = next(csv.reader([file.readline(_MAX_HEADER_LENGTH)], delimiter=_get_delimiter(path)))
        return list(map(unescape_csv_cell, cells))
    import openpyxl

    try:
        with closing(openpyxl.load_workbook(path, read_only=True)) as workbook:
            if len(workbook.sheetnames) != 1:
                return []
            return [unescape_xlsx_cell(str(value)) for value in next(workbook.active.values, ())]
    except zipfile.BadZipFile, KeyError, OSError, SyntaxError:
        return []


def escape_csv_cell(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `text` (`=1+1`) or drop digits from it (`007`)."""
    return f"'{text}" if _UNSAFE_CSV_CELL.match(text) else text


def unescape_csv_cell(text: str) -> str:
    """Invert `escape_csv_cell`. Any other leading apostrophe, as in `'90s`, is preserved."""
    return text[1:] if text.startswith("'") and _UNSAFE_CSV_CELL.match(text) else text


def unescape_xlsx_cell(text: str) -> str:
    """Decode the `_xHHHH_` escapes of control characters in a string that openpyxl has read."""
    return _XLSX_ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)


def _get_delimiter(path: Path) -> str:
    return "\t" if path.suffix.lower() == ".tsv" else ","


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    is_ascii = all(map(str.isascii, header))
    delimiter = _get_delimiter(path)
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerow(map(escape_csv_cell, header))
        writer = csv.writer(file, delimiter=delimiter, quoting=csv.QUOTE_STRINGS)
        for row in rows:
            is_ascii &= all(cell.isascii() for cell in row if isinstance(cell, str))
            writer.writerow(escape_csv_cell(cell) if isinstance(cell, str) else cell for cell in row)
    if not is_ascii:  # Without a byte-order mark, Excel decodes the file with the system's code page.
        unmarked_path = path.rename(path.with_name(f"{path.name}.unmarked"))
        with unmarked_path.open("rb") as source, path.open("wb") as target:
            target.write(codecs.BOM_UTF8)
            shutil.copyfileobj(source, target)


def _write_xlsx(path: Path, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter

    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    sheet.freeze_panes = "A2"
    for column_number, name in enumerate(header, 1):
        column = sheet.column_dimensions[get_column_letter(column_number)]
        column.width = max(_MIN_COLUMN_WIDTH, len(name) + 2)
        column.number_format = _TEXT_FORMAT  # Values typed into empty cells are text too.

    def create_cell(value: Cell) -> object:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(sheet, _escape_xlsx_cell(value))
        cell.data_type, cell.number_format = "s", _TEXT_FORMAT  # openpyxl infers a formula from "=".
        return cell

    try:
        for row_number, row in enumerate(chain([header], rows), 1):
            if row_number > MAX_XLSX_ROWS:
                raise InputError(f"{path.name}: a workbook holds at most {MAX_XLSX_ROWS:,} rows; use .csv")
            sheet.append([create_cell(value) for value in row])
    finally:
        workbook.save(path)  # Also on failure, because only `save` deletes openpyxl's temporary file.


def _escape_xlsx_cell(text: str) -> str:
    text = text.encode(errors="backslashreplace").decode()  # A file name can contain lone surrogates.
    escaped = _UNSAFE_XLSX_CHARACTER.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
    if len(escaped) > MAX_XLSX_CELL_LENGTH:
        raise InputError(
            f"a workbook cell holds at most {MAX_XLSX_CELL_LENGTH:,} characters; use .csv. "
            f"Received: {len(escaped):,} characters, starting with {text[:40]!r}"
        )
    return escaped
