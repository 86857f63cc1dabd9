"""Reading a predictions file and scoring it against labelled examples."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from data_tfrecord.errors import InputError, prefix_errors
from data_tfrecord.example import Example
from data_tfrecord.fields import parse_id, parse_text, select_known_fields
from data_tfrecord.readers import jsonl
from data_tfrecord.storage.spreadsheet import SPREADSHEET_SUFFIXES, unescape_csv_cell
from data_tfrecord.storage.text_files import parse_json
from ssgn_tf.metrics.evaluation import ScoredPrediction, score_prediction

_KEYS = ("question_id", "answer")


def read_predictions(path: Path) -> dict[str, str]:
    """Read a predictions file in any format that `ssgn predict` writes.

    Args:
        path: A JSON list, JSON Lines, CSV, TSV or XLSX file whose rows have `question_id` and `answer`.

    Returns:
        A mapping from `str(question_id)` to the answer.
    """
    read_rows = _read_table_rows if path.suffix.lower() in SPREADSHEET_SUFFIXES else _read_json_rows
    predictions = {}
    for location, row in read_rows(path):
        with prefix_errors(location):
            fields = select_known_fields(row, _KEYS)
            if missing_keys := set(_KEYS) - fields.keys():
                raise InputError(f"{min(missing_keys)!r} is missing")
            question_id = str(parse_id(fields["question_id"]))
            if question_id in predictions:
                raise InputError(f"question_id {question_id} is repeated")
            predictions[question_id] = parse_text(fields["answer"], "answer")
    return predictions


def _read_json_rows(path: Path) -> Iterator[tuple[str, object]]:
    if path.suffix.lower() in (".jsonl", ".ndjson") and not jsonl.starts_with(path, b"["):
        for line_number, line in enumerate(path.read_bytes().splitlines(), 1):
            if line.strip():
                yield f"{path}:{line_number}", parse_json(line, f"{path}:{line_number}")
        return
    rows = parse_json(path.read_bytes(), path)
    if not isinstance(rows, list):
        raise InputError(f"{path}: expected a JSON list of {{question_id, answer}}")
    for item_number, row in enumerate(rows, 1):
        yield f"{path}: item {item_number}", row


def _read_table_rows(path: Path) -> Iterator[tuple[str, object]]:
    from data_tfrecord.readers.tables import delimited_text, workbook  # openpyxl is slow to import.

    is_workbook = path.suffix.lower() == ".xlsx"
    table = workbook.read_table(path) if is_workbook else delimited_text.read_table(path)
    column_indices = select_known_fields(
        {title: index for index, title in enumerate(table.header.cells)}, _KEYS
    )
    for row in table.rows:
        location = f"{path}:{row.line_number}"
        with prefix_errors(location):
            cells = {key: row.get_cell(index) for key, index in column_indices.items()}
        if any(row.cells):
            yield (
                location,
                {key: cell if is_workbook else unescape_csv_cell(cell) for key, cell in cells.items()},
            )


def score_predictions(
    predictions: Mapping[str, str], examples: Iterable[Example]
) -> Iterator[tuple[str, ScoredPrediction]]:
    """Yield the question id and the scored prediction of each example.

    Raises:
        InputError: If the question ids of `predictions` and `examples` differ.
    """
    unmatched_predictions = dict(predictions)
    for example in examples:
        question_id = str(example.question_id)
        if question_id not in unmatched_predictions:
            raise InputError(f"{example.source_location}: question_id {question_id} has no prediction")
        yield question_id, score_prediction(unmatched_predictions.pop(question_id), example)
    if unmatched_predictions:
        raise InputError(
            f"{len(unmatched_predictions):,} predictions match no question, "
            f"such as question_id {next(iter(unmatched_predictions))}"
        )
