"""Interprets the header of a table: which columns hold example keys, answers and document fields."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from data_tfrecord import fields
from data_tfrecord.errors import InputError
from data_tfrecord.readers import native_format
from data_tfrecord.readers.tables.table import IMAGE_COLUMN_ALIASES, Table

_ANSWER_COLUMN = re.compile(r"answers?[ _.]?\d*")
_INDEX_COLUMN = re.compile(r"|unnamed:_\d+")  # pandas writes its index without a title


@dataclass(frozen=True)
class Columns:
    """The column indices of a table.

    Attributes:
        keys: The column of each key of the example format, except the answers.
        answers: The answer columns, each with whether its cells are always lists.
        fields: The column of each field. Empty unless the table has one row per document.
        unknown: The remaining titled columns.
    """

    keys: dict[str, int]
    answers: dict[int, bool]
    fields: dict[str, int]
    unknown: dict[str, int]


def parse_columns(table: Table) -> Columns:
    """Classify the columns. A table without question and answer columns has one column per field."""
    titles = table.header.cells
    names = [fields.normalize_key(title) for title in titles]
    if "image" not in names and (
        alias := next((name for name in IMAGE_COLUMN_ALIASES if name in names), None)
    ):
        names[names.index(alias)] = "image"
    answers = {index: name == "answers" for index, name in enumerate(names) if _ANSWER_COLUMN.fullmatch(name)}
    indices = [
        index
        for index, name in enumerate(names)
        if index not in answers and not _INDEX_COLUMN.fullmatch(name)
    ]
    keys = {names[index]: index for index in indices if names[index] in native_format.KEYS}
    other_columns = {titles[index]: index for index in indices if names[index] not in keys}
    if answers or keys.keys() & {"question", "fields"}:
        validate_unique_titles(names[index] for index in indices if names[index] in keys)
        expected_keys = tuple(
            key for key in native_format.KEYS if not (answers and _ANSWER_COLUMN.fullmatch(key))
        )
        # Raises `InputError` for a misspelled title.
        fields.select_known_fields({names[index]: index for index in indices}, expected_keys)
        return Columns(keys, answers, {}, other_columns)
    validate_unique_titles(names[index] for index in indices)
    _validate_field_columns(table, other_columns)
    if (
        other_columns
        and not keys.keys() & {"ocr", "objects"}
        and (size_keys := keys.keys() & {"width", "height"})
    ):
        name = min(size_keys)
        raise InputError(
            f"the column {name!r} is ambiguous: remove it if it is the size of the image, "
            f"or rename it, for example to 'item_{name}', if it is a field"
        )
    return Columns(keys, {}, other_columns, {})


def validate_unique_titles(titles: Iterable[str]) -> None:
    """Raise `InputError` if a column title is repeated."""
    for title, count in Counter(titles).items():
        if count > 1:
            raise InputError(f"the column {title!r} is duplicated")


def _validate_field_columns(table: Table, field_columns: dict[str, int]) -> None:
    for index, title in enumerate(table.header.cells):
        cells = [row.cells[index] for row in table.rows if not row.is_blank(index)]
        if title in field_columns and 2 * sum(cell.endswith("?") for cell in cells) > len(cells):
            raise InputError(
                f"the column {title!r} contains questions: name the columns 'question' and 'answer'"
            )
        if not title and cells and index > 0:
            raise InputError(
                f"column {index + 1} has values and no title: give it a field name, or remove it"
            )
