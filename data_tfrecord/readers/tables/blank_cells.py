"""Determines whether a blank label cell means "unlabelled" or "not on this page"."""

from collections.abc import Sequence
from pathlib import Path

from data_tfrecord.errors import InputError
from data_tfrecord.readers.options import BlankCellPolicy, ReadOptions
from data_tfrecord.readers.tables.columns import Columns
from data_tfrecord.readers.tables.table import TableRow

_MIN_UNFINISHED_ROWS = 3


def resolve_answer_policy(
    rows: Sequence[TableRow], columns: Columns, options: ReadOptions, path: Path
) -> BlankCellPolicy:
    """Return the meaning of a blank answer in a table with one row per question.

    Raises:
        InputError: If some questions have answers and others do not, and `options.blank_cells` is None.
    """
    if options.blank_cells:
        return options.blank_cells
    if "question" in columns.keys:
        rows = [row for row in rows if not row.is_blank(columns.keys["question"])]
    blank_rows = [row for row in rows if all(map(row.is_blank, columns.answers))]
    if 0 < len(blank_rows) < len(rows) and not options.ignores_labels:
        raise _build_ambiguity_error(
            path, blank_rows, f"the answer is blank in {len(blank_rows):,} of {len(rows):,} rows"
        )
    return "unlabelled"


def resolve_field_policies(
    rows: Sequence[TableRow], columns: Columns, options: ReadOptions, path: Path
) -> dict[str, BlankCellPolicy]:
    """Return, for each field, the meaning of a blank cell in a row that has a value for another field.

    By default it means "not on this page", and an entirely blank column is unlabelled.

    Raises:
        InputError: If a column appears incomplete, and `options.blank_cells` is None.
    """
    if options.blank_cells or options.ignores_labels:
        return dict.fromkeys(columns.fields, options.blank_cells or "unlabelled")
    labelled_rows = [row for row in rows if not all(map(row.is_blank, columns.fields.values()))]
    return {
        name: resolve_column_policy(labelled_rows, name, index, path)
        for name, index in columns.fields.items()
    }


def resolve_column_policy(
    labelled_rows: Sequence[TableRow], name: str, index: int, path: Path
) -> BlankCellPolicy:
    """Return the default meaning of a blank cell in the column `name` at `index`.

    Raises:
        InputError: If the column looks unfinished.
    """
    filled_indices = [row_index for row_index, row in enumerate(labelled_rows) if not row.is_blank(index)]
    if not filled_indices:
        return "unlabelled"
    trailing_rows = labelled_rows[filled_indices[-1] + 1 :]
    has_gaps = len(filled_indices) + len(trailing_rows) < len(labelled_rows)
    if len(trailing_rows) >= _MIN_UNFINISHED_ROWS and (
        not has_gaps or 2 * len(trailing_rows) >= len(labelled_rows)
    ):
        cause = f"the column {name!r} is blank in the last {len(trailing_rows):,} labelled rows"
        raise _build_ambiguity_error(path, trailing_rows, cause)
    return "absent"


def _build_ambiguity_error(path: Path, blank_rows: Sequence[TableRow], cause: str) -> InputError:
    return InputError(
        f"{path}:{blank_rows[0].line_number}: {cause}; pass `--blank-cells unlabelled` to skip them, "
        "or `--blank-cells absent` if the value is not on the page"
    )
