"""Splits CSV and tab-separated text into a `Table`."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from data_tfrecord.errors import InputError
from data_tfrecord.readers import image_files
from data_tfrecord.readers.tables.table import (
    MAX_ROWS_ABOVE_HEADER,
    MISSING_HEADER_MESSAGE,
    Table,
    TableRow,
    score_header,
)
from data_tfrecord.storage.text_files import decode_text

_DELIMITERS = ",;\t|"
_MAX_HEADER_LENGTH = 10_000
_MAX_CELL_LENGTH = 1 << 30  # the csv module's default of 128 KiB is less than a page of words with boxes
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')
_BYTE_ORDER_MARK = "\N{ZERO WIDTH NO-BREAK SPACE}"


def read_table(path: Path) -> Table:
    """Read a delimited text file, detecting its delimiter and its header row."""
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_LENGTH))
    text = decode_text(path.read_bytes(), path)
    # Concatenated files have a byte-order mark before each header.
    lines = [line.removeprefix(_BYTE_ORDER_MARK) for line in io.StringIO(text, newline="")]
    header, delimiter = _find_header(lines, path)
    try:
        return Table(header, list(_parse_quoted_rows(lines, header, delimiter, path)))
    except InputError:
        # Many programs write tab-separated text without quoting, so a quote there may be an inch mark.
        if delimiter == "\t" and (rows := _split_tab_rows(lines, header)):
            return Table(header, rows)
        raise


def _find_header(lines: Sequence[str], path: Path) -> tuple[TableRow, str]:
    candidates = [
        (TableRow(line_number, [cell.strip() for cell in cells]), delimiter)
        for line_number, line in enumerate(lines[:MAX_ROWS_ABOVE_HEADER], 1)
        for delimiter in _DELIMITERS
        for cells in csv.reader([line[:_MAX_HEADER_LENGTH]], delimiter=delimiter, skipinitialspace=True)
    ]
    top_candidate = max(candidates, key=lambda candidate: score_header(candidate[0].cells), default=None)
    if top_candidate is None or not any(score_header(top_candidate[0].cells)):
        raise InputError(f"{path}: {MISSING_HEADER_MESSAGE}")
    return top_candidate


def _parse_quoted_rows(
    lines: Sequence[str], header: TableRow, delimiter: str, path: Path
) -> Iterator[TableRow]:
    reader = csv.reader(lines[header.line_number :], delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = header.line_number + 1
    try:
        for cells in reader:
            if any(_contains_row(cell, delimiter) for cell in cells):
                raise csv.Error("a quoted cell contains the next row")
            yield TableRow(line_number, [cell.strip() for cell in cells])
            line_number = header.line_number + 1 + reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}:{line_number}: invalid CSV: {error}; check the quotes") from None


def _contains_row(cell: str, delimiter: str) -> bool:
    """Return whether a multi-line cell results from two unrelated quote characters on different rows."""
    lines = cell.splitlines()
    if len(lines) < 2 or delimiter not in cell:
        return False
    parts = (part for line in lines for part in line.split(delimiter))
    return delimiter == "\t" or any(map(image_files.is_image_name, parts))


def _split_tab_rows(lines: Sequence[str], header: TableRow) -> list[TableRow] | None:
    """Return one row per line, or None if a line has another number of cells than the header."""
    rows = [
        TableRow(line_number, [_unquote_cell(cell.strip()) for cell in line.split("\t")])
        for line_number, line in enumerate(lines[header.line_number :], header.line_number + 1)
        if line.strip()
    ]
    return rows if all(len(row.cells) == len(header.cells) for row in rows) else None


def _unquote_cell(cell: str) -> str:
    match = _QUOTED_CELL.fullmatch(cell)
    return match[1].replace('""', '"').strip() if match else cell
