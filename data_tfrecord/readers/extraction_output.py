"""Reads the output of `ssgn extract`, usually after a reviewer corrected it, as labelled documents."""

from collections.abc import Collection, Mapping
from typing import Any

from data_tfrecord.readers.options import BlankCellPolicy

RESERVED_FIELD_NAMES = ("file", "needs_review", "error")
"""Columns of the output that cannot be field names."""

_CONFIDENCE_SUFFIX = "_confidence"
_EVIDENCE_SUFFIXES = ("_page", "_boxes")
_EXAMPLE_KEYS = ("page", "image_id", "question_id", "group_id", "ocr")  # columns that a reviewer may add


def matches_format(keys: Collection[str]) -> bool:
    """Return whether a row or a header with these `keys` was written by `ssgn extract`."""
    if any(key in keys and key + _CONFIDENCE_SUFFIX not in keys for key in ("question", "fields")):
        return False
    return "file" in keys and (
        "needs_review" in keys or any(key + _CONFIDENCE_SUFFIX in keys for key in keys)
    )


def convert_to_document(row: Mapping[str, Any], blank_cells: BlankCellPolicy | None) -> dict[str, Any]:
    """Convert an output row to a row with `image` and `fields`.

    A blank value means "not on this page", unless `blank_cells` is "unlabelled". In a row that has an
    `error`, a blank value is unlabelled.
    """
    document, values = {"image": row["file"] or None}, {}
    for key, value in row.items():
        if key + _CONFIDENCE_SUFFIX in row:
            values[key] = value
        elif key in _EXAMPLE_KEYS:
            document[key] = None if value == "" else value
        elif not is_metadata(key, row):
            values[key] = value
    labels = {name: value for name, value in values.items() if value not in ("", None)}
    is_unlabelled = blank_cells == "unlabelled" or row.get("error")
    return document | {"fields": dict.fromkeys(values, None if is_unlabelled else "") | labels}


def is_added_field(key: str, keys: Collection[str]) -> bool:
    """Return whether `key` is a field that the reviewer added, and that the model did not fill in."""
    return not (key + _CONFIDENCE_SUFFIX in keys or key in _EXAMPLE_KEYS or is_metadata(key, keys))


def is_metadata(key: str, keys: Collection[str]) -> bool:
    """Return whether `key`, in a row with these `keys`, holds something other than a field value."""
    is_evidence = key.endswith(_EVIDENCE_SUFFIXES) and key.rpartition("_")[0] in keys
    return is_evidence or key in RESERVED_FIELD_NAMES or key.endswith(_CONFIDENCE_SUFFIX)
