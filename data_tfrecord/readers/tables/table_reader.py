"""Reads a table with one row per question, or with one row per document and one column per field."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from data_tfrecord import fields
from data_tfrecord.errors import ExampleError, InputError, prefix_errors
from data_tfrecord.raw_example import RowResult
from data_tfrecord.readers import extraction_output, native_format
from data_tfrecord.readers.options import BlankCellPolicy, ReadOptions
from data_tfrecord.readers.tables import blank_cells, delimited_text, workbook
from data_tfrecord.readers.tables.columns import Columns, parse_columns, validate_unique_titles
from data_tfrecord.readers.tables.list_cells import is_text_list, parse_list
from data_tfrecord.readers.tables.table import Table, TableRow
from data_tfrecord.storage.spreadsheet import unescape_csv_cell
from data_tfrecord.storage.text_files import parse_json

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_LIST_KEYS = ("ocr", "objects", "candidates", "parse")
_INTEGER_ID = re.compile(r"(0|[1-9]\d{0,17})(\.0)?")

type RowConverter = Callable[[TableRow], dict[str, Any]]


def read_rows(path: Path, options: ReadOptions) -> Iterator[RowResult]:
    """Yield one result per data row. Titles, empty rows and repeated headers do not affect default ids."""
    table = _read_table(path)
    header = table.header.cells
    table = replace(table, rows=[row for row in table.rows if any(row.cells) and row.cells != header])
    convert_row = _create_row_converter(table, options, path)
    for row_number, row in enumerate(table.rows, 1):
        location = f"{path}:{row.line_number}"
        try:
            if any(row.cells[len(header) :]):
                raise InputError(
                    "more cells than the header has; put text that contains the delimiter in quotes"
                )
            values = convert_row(row)
        except InputError as error:
            yield ExampleError(f"{location}: {error}", options.id_offset + row_number)
        else:
            yield native_format.read_row(values, path.parent, options, row_number, location)


def _read_table(path: Path) -> Table:
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        return workbook.read_table(path)
    table = delimited_text.read_table(path)
    if not extraction_output.matches_format(table.header.cells):
        return table
    header, *rows = (
        replace(row, cells=[unescape_csv_cell(cell).strip() for cell in row.cells])
        for row in (table.header, *table.rows)
    )
    return Table(header, rows)


def _create_row_converter(table: Table, options: ReadOptions, path: Path) -> RowConverter:
    titles = table.header.cells
    header_location = f"{path}:{table.header.line_number}"
    if extraction_output.matches_format(titles):
        with prefix_errors(header_location):
            validate_unique_titles(filter(None, titles))
        return partial(_convert_extraction_row, _list_labelled_titles(table, options, path), options)
    with prefix_errors(header_location):
        columns = parse_columns(table)
        if "layout" in options.required_fields and not columns.keys.keys() & {"image", "ocr", "objects"}:
            raise InputError("the column 'image' is missing")
    if columns.fields:
        policies = blank_cells.resolve_field_policies(table.rows, columns, options, path)
        return partial(_convert_document_row, columns, policies, options)
    policy = blank_cells.resolve_answer_policy(table.rows, columns, options, path)
    return partial(_convert_question_row, columns, policy)


def _list_labelled_titles(table: Table, options: ReadOptions, path: Path) -> list[str]:
    """Return the titles of an extraction, with an empty one for each added column that has no value."""
    titles = table.header.cells
    if options.blank_cells or options.ignores_labels:
        return titles
    return [
        ""
        if extraction_output.is_added_field(title, titles)
        and blank_cells.resolve_column_policy(table.rows, title, index, path) == "unlabelled"
        else title
        for index, title in enumerate(titles)
    ]


def _convert_extraction_row(titles: list[str], options: ReadOptions, row: TableRow) -> dict[str, Any]:
    values = {}
    for index, title in enumerate(titles):
        if title:
            is_unused = index in row.cell_errors and extraction_output.is_metadata(title, titles)
            values[title] = row.cells[index] if is_unused else row.get_cell(index)
    return extraction_output.convert_to_document(values, options.blank_cells)


def _convert_document_row(
    columns: Columns, policies: dict[str, BlankCellPolicy], options: ReadOptions, row: TableRow
) -> dict[str, Any]:
    labels = {name: _parse_answers(row.get_cell(index), name) for name, index in columns.fields.items()}
    if any(labels.values()) or options.blank_cells == "absent":
        labels |= {
            name: [""] for name, answers in labels.items() if not answers and policies[name] == "absent"
        }
    return _convert_keys(columns, row) | {"fields": labels}


def _convert_question_row(columns: Columns, policy: BlankCellPolicy, row: TableRow) -> dict[str, Any]:
    unknown_values = {
        title: row.cells[index] for title, index in columns.unknown.items() if not row.is_blank(index)
    }
    values = unknown_values | _convert_keys(columns, row)
    if columns.answers:
        answers = [
            answer
            for index, is_list_column in columns.answers.items()
            for answer in _parse_answers(row.get_cell(index), "answers", is_list_column=is_list_column)
        ]
        is_absent = policy == "absent" and all(map(row.is_blank, columns.answers))
        values["answers"] = [""] if is_absent else answers
    return values


def _convert_keys(columns: Columns, row: TableRow) -> dict[str, Any]:
    values = {
        key: _parse_cell(cell, key) for key, index in columns.keys.items() if (cell := row.get_cell(index))
    }
    if columns.keys.keys() & {"image", "ocr"} and not values.keys() & {"image", "ocr"}:
        raise InputError("'image' is missing")
    return values


def _parse_cell(cell: str, key: str) -> Any:
    if key in _LIST_KEYS and cell.startswith("["):
        return parse_list(cell, key)
    if key == "fields":
        return parse_json(cell.encode(), key)
    if key == "question_id" and _INTEGER_ID.fullmatch(cell):
        return int(cell.removesuffix(".0"))
    return _replace_no_break_spaces(cell) if key == "question" else cell


def _parse_answers(cell: str, column: str, *, is_list_column: bool = False) -> list[str]:
    cell = _replace_no_break_spaces(cell)
    if is_text_list(cell) or (is_list_column and cell.startswith("[")):
        return list(fields.parse_texts(parse_list(cell, column), column))
    return [cell] if cell else []


def _replace_no_break_spaces(cell: str) -> str:
    return cell.replace("\N{NO-BREAK SPACE}", " ")  # text pasted into a spreadsheet often has them
