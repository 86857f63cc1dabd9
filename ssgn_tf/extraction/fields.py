"""The fields to extract, and the columns and rows of the output."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from data_tfrecord.documents import get_field_question
from data_tfrecord.errors import InputError
from data_tfrecord.readers.extraction_output import is_metadata
from ssgn_tf.pipeline import Prediction
from ssgn_tf.pipeline.row_files import Row

_CONFIDENCE_DECIMALS = 4
_VALUE_SUFFIXES = ("", "_confidence")
_EVIDENCE_SUFFIXES = ("_page", "_boxes")


def parse_fields(specifications: Iterable[str]) -> dict[str, str]:
    """Parse `NAME` and `NAME=QUESTION` strings to the question of each field name.

    Raises:
        InputError: If a name or a question is blank, or if a name is repeated or reserved.
    """
    fields = []
    for specification in specifications:
        name, separator, question = map(str.strip, specification.partition("="))
        if not name.replace("_", " ").strip() or (separator and not question):
            raise InputError(f"--field must be NAME or NAME=QUESTION. Received: {specification!r}")
        fields.append((name, question or get_field_question(name)))
    validate_field_names([name for name, _ in fields])
    return dict(fields)


def validate_field_names(names: Collection[str]) -> None:
    """Raise `InputError` if a name would collide with another column of the output."""
    name_counts = Counter(name.casefold() for name in names)
    for name in names:
        if name_counts[name.casefold()] > 1:
            raise InputError(f"the field {name!r} is repeated")
        if is_metadata(name.casefold(), name_counts):
            raise InputError(
                f"the field name {name!r} is reserved for another column; "
                f"rename it with --field 'NAME={get_field_question(name)}'"
            )


def get_columns(field_names: Iterable[str], include_evidence: bool) -> list[str]:
    """Return the output's columns. `include_evidence` adds each value's page and boxes."""
    suffixes = _VALUE_SUFFIXES + (_EVIDENCE_SUFFIXES if include_evidence else ())
    return ["file", *(name + suffix for name in field_names for suffix in suffixes), "needs_review", "error"]


def build_row(filename: str, predictions: Mapping[str, Prediction], review_threshold: float) -> Row:
    """Build the row of a file from the prediction for each field name."""
    row: dict[str, Any] = {"file": filename, "needs_review": False}
    errors: dict[str, list[str]] = {}
    for name, prediction in predictions.items():
        if prediction.error:
            row |= _build_failed_cells([name])
            errors.setdefault(prediction.error, []).append(name)
            continue
        confidence = round(prediction.confidence, _CONFIDENCE_DECIMALS)
        row[name], row[f"{name}_confidence"] = prediction.answer, confidence
        row[f"{name}_page"], row[f"{name}_boxes"] = prediction.page, [word.box for word in prediction.words]
        may_be_unread = not prediction.answer and prediction.unread_region_count > 0
        row["needs_review"] |= confidence < review_threshold or prediction.truncated or may_be_unread
    error = "; ".join(f"{', '.join(names)}: {message}" for message, names in errors.items())
    return row | {"error": error}


def build_error_row(filename: str, field_names: Sequence[str], error: str) -> Row:
    """Build the row of a file that could not be read."""
    return {"file": filename, **_build_failed_cells(field_names), "error": error}


def _build_failed_cells(field_names: Iterable[str]) -> dict[str, Any]:
    columns = (name + suffix for name in field_names for suffix in _VALUE_SUFFIXES + _EVIDENCE_SUFFIXES)
    return {**dict.fromkeys(columns), "needs_review": True}
