"""Reads JSON Lines: one example or document per line."""

import codecs
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from data_tfrecord.errors import ExampleError, InputError
from data_tfrecord.raw_example import RowResult
from data_tfrecord.readers import native_format
from data_tfrecord.readers.options import ReadOptions
from data_tfrecord.storage.text_files import decode_text, parse_json


def read_rows(path: Path, options: ReadOptions) -> Iterator[RowResult]:
    """Yield one result per non-blank line. The default id of a row is its line number."""
    for line_number, line in _read_lines(path):
        location = f"{path}:{line_number}"
        try:
            row = parse_json(line, location)
        except InputError as error:
            yield ExampleError(str(error), options.id_offset + line_number)
        else:
            yield native_format.read_row(row, path.parent, options, line_number, location)


def is_json_lines(path: Path) -> bool:
    """Return whether the first line of a file is a complete JSON object and more lines follow."""
    lines = [line.strip() for _, line in islice(_read_lines(path), 2)]
    return len(lines) == 2 and lines[0].startswith(b"{") and lines[0].endswith(b"}")


def starts_with(path: Path, prefix: bytes) -> bool:
    """Return whether the first non-blank line starts with `prefix`. False for a pipe, which is not read."""
    return path.is_file() and any(
        line.lstrip().startswith(prefix) for _, line in islice(_read_lines(path), 1)
    )


def _read_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    with path.open("rb") as file:
        is_utf16 = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell writes
        lines = decode_text(file.read(), path).encode().splitlines() if is_utf16 else file
        for line_number, line in enumerate(lines, 1):
            if content := line.removeprefix(codecs.BOM_UTF8).rstrip():
                yield line_number, content
