"""A table of text cells, and the detection of its header row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from data_tfrecord import fields
from data_tfrecord.errors import InputError
from data_tfrecord.readers import native_format

MAX_ROWS_ABOVE_HEADER = 50
IMAGE_COLUMN_ALIASES = ("file", "filename", "file_name", "image_path")
MISSING_HEADER_MESSAGE = (
    "no header row; expected the columns image, question and answer, or image and one per field"
)
_KNOWN_COLUMNS = frozenset((*native_format.KEYS, *IMAGE_COLUMN_ALIASES))


@dataclass(frozen=True)
class TableRow:
    """One row of a table.

    Attributes:
        line_number: The 1-based line on which the row starts.
        cells: The texts of the cells, without surrounding whitespace.
        cell_errors: By column index, why a cell's text is unknown. It matters only if the column is used.
    """

    line_number: int
    cells: list[str]
    cell_errors: Mapping[int, str] = field(default_factory=dict)

    def get_cell(self, index: int) -> str:
        """Return the text in column `index`, which is empty past the end of the row."""
        if index in self.cell_errors:
            raise InputError(self.cell_errors[index])
        return self.cells[index] if index < len(self.cells) else ""

    def is_blank(self, index: int) -> bool:
        """Return whether the cell in column `index` is empty or past the end of the row."""
        return not any(self.cells[index : index + 1])


@dataclass(frozen=True)
class Table:
    """A header and the rows below it."""

    header: TableRow
    rows: list[TableRow]


def score_header(cells: Sequence[str]) -> tuple[int, int]:
    """Return the number of known column names and of non-blank cells; `(0, 0)` if no name is known.

    The header is the first row with the highest score.
    """
    known_count = len(_KNOWN_COLUMNS.intersection(map(fields.normalize_key, cells)))
    return (known_count, sum(map(bool, cells))) if known_count else (0, 0)
