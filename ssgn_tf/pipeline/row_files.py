"""Writes rows as JSON, JSON Lines, CSV, TSV or XLSX, according to the file's suffix."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from data_tfrecord.storage import atomic
from data_tfrecord.storage.spreadsheet import SPREADSHEET_SUFFIXES, write_spreadsheet

JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")

type Row = Mapping[str, Any]


def is_spreadsheet(path: Path) -> bool:
    """Return whether the suffix of `path` selects CSV, TSV or XLSX."""
    return path.suffix.lower() in SPREADSHEET_SUFFIXES


def is_json_lines(path: Path) -> bool:
    """Return whether the suffix of `path` selects JSON Lines."""
    return path.suffix.lower() in JSON_LINES_SUFFIXES


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """Write `columns` of each row atomically, holding one row in memory. Any other suffix is a JSON list."""
    if is_spreadsheet(path):
        write_spreadsheet(path, columns, ([row[column] for column in columns] for row in rows))
        return
    objects = ({column: row[column] for column in columns} for row in rows)
    # `backslashreplace` writes the lone surrogates of an undecodable file name as JSON escapes.
    with (
        atomic.write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        if is_json_lines(path):
            file.writelines(json.dumps(values, ensure_ascii=False) + "\n" for values in objects)
            return
        file.write("[")
        file.writelines(
            ("," if index else "") + "\n" + json.dumps(values) for index, values in enumerate(objects)
        )
        file.write("\n]\n")
