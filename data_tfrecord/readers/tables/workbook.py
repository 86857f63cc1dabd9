"""Reads an Excel workbook into a `Table` of the texts that its cells display."""

import datetime
import re
import warnings
from decimal import Decimal
from pathlib import Path
from typing import Any

from data_tfrecord.errors import InputError, prefix_errors
from data_tfrecord.readers.tables.table import (
    MAX_ROWS_ABOVE_HEADER,
    MISSING_HEADER_MESSAGE,
    Table,
    TableRow,
    score_header,
)
from data_tfrecord.storage.spreadsheet import unescape_xlsx_cell

_FIXED_POINT_FORMAT = re.compile(r"(?P<grouping>#,##)?(?P<digits>0+)(?:\.(?P<decimals>0+))?")
_DATE_TOKEN = re.compile(r"d+|m+|y+")
_NUMERIC_DATE_FORMAT = re.compile(r"(?:(?:dd?|mm?|yy|yyyy)(?:[ ./-]|$)){2,3}")
_SYSTEM_DATE_FORMAT = "mm-dd-yy"  # built-in format 14, which Excel displays in the locale of the computer


def read_table(path: Path) -> Table:
    """Read the one visible sheet of `path` that has a header row."""
    candidates = []
    for title, rows in _load_sheets(path, data_only=True).items():
        scores = [
            score_header([cell.value if isinstance(cell.value, str) else "" for cell in row])
            for row in rows[:MAX_ROWS_ABOVE_HEADER]
        ]
        if any(map(any, scores)):
            candidates.append((title, rows, scores.index(max(scores))))
    if not candidates:
        raise InputError(f"{path}: {MISSING_HEADER_MESSAGE}")
    if len(candidates) > 1:
        titles = ", ".join(repr(title) for title, _, _ in candidates)
        raise InputError(f"{path}: the sheets {titles} each hold a table; save each in its own file")
    title, rows, header_index = candidates[0]
    formula_rows = _load_sheets(path, data_only=False)[title]
    header, *body = (
        _format_row(rows[index], formula_rows[index], index + 1) for index in range(header_index, len(rows))
    )
    return Table(header, body)


def _load_sheets(path: Path, *, data_only: bool) -> dict[str, list[tuple[Any, ...]]]:
    import openpyxl  # slow to import

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            sheets = {}
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=data_only).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # a wrong stored range would truncate the rows
                    sheets[sheet.title] = list(sheet.iter_rows())
            return sheets
    except OSError:
        raise
    except Exception as error:  # a corrupt archive can make openpyxl raise nearly any exception
        raise InputError(f"{path}: not a valid .xlsx workbook: {error}".splitlines()[0]) from None


def _format_row(cells: tuple[Any, ...], formula_cells: tuple[Any, ...], line_number: int) -> TableRow:
    texts, errors = [], {}
    for index, (cell, formula_cell) in enumerate(zip(cells, formula_cells, strict=True)):
        try:
            with prefix_errors(f"cell {getattr(cell, 'coordinate', '')}"):
                texts.append(_format_cell(cell, is_formula=formula_cell.data_type == "f").strip())
        except InputError as error:
            texts.append(str(formula_cell.value))
            errors[index] = str(error)
    return TableRow(line_number, texts, errors)


def _format_cell(cell: Any, *, is_formula: bool) -> str:
    value = cell.value
    if cell.data_type == "e" or (value is None and is_formula and cell.data_type != "str"):
        raise InputError("its formula has no valid result; replace the formula with text")
    if value is None or isinstance(value, str):
        return unescape_xlsx_cell(value or "")
    if isinstance(value, bool):
        return str(value).upper()
    number_format = re.sub(r"\\|;@$", "", cell.number_format).lower()
    if isinstance(value, int | float):
        text = _format_number(value, number_format)
    else:
        text = _format_date(value, number_format)
    if text is None:
        raise InputError(
            f"the text of the value {value} in the format {cell.number_format!r} depends on the locale; "
            "format the column as Text and type the value as it is printed, or save the table as CSV"
        )
    return text


def _format_number(value: float, number_format: str) -> str | None:
    if number_format in ("general", "@"):
        return format(Decimal(f"{value:.15g}"), "f")  # Excel keeps 15 significant digits
    if match := _FIXED_POINT_FORMAT.fullmatch(number_format):
        decimal_count = len(match["decimals"] or "")
        width = len(match["digits"]) + (decimal_count and decimal_count + 1)
        return f"{value:0{width}{',' if match['grouping'] else ''}.{decimal_count}f}"
    return None


def _format_date(value: object, number_format: str) -> str | None:
    is_explicit = number_format != _SYSTEM_DATE_FORMAT and _NUMERIC_DATE_FORMAT.fullmatch(number_format)
    if not (is_explicit and isinstance(value, datetime.date)):
        return None
    parts = {"d": value.day, "m": value.month, "y": value.year}

    def format_token(match: re.Match[str]) -> str:
        number = value.year % 100 if match[0] == "yy" else parts[match[0][0]]
        return str(number).zfill(len(match[0]))

    return _DATE_TOKEN.sub(format_token, number_format)
