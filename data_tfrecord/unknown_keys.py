"""Detects labels, words and boxes under unknown keys, which would otherwise be dropped silently.

An unknown key is an error only if the key that should hold its content is missing. Other metadata is ignored.
"""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from data_tfrecord.errors import InputError

# These patterns match keys in lower case without separators, so camelCase and snake_case both match.
_LABEL_KEY = re.compile(
    r"labels?|targets?|gt(parses?)?|groundtruths?|truth|gold|expected|responses?|entities|annotations?|values?"
    r"|fields|ans|(?!answer(type|id|able|start|end)).*answer.*"
)
_WORD_KEY = re.compile(
    r"(ocr|image)?(words?|tokens?|texts?|lines)|ocr(info|results?|data|file|path|json)|context"
)
_EXTRA_ANSWER_KEY = re.compile(r"answers?\d+")
_OBJECT_KEY = re.compile(r"detections|detectedobjects|obj(s|(ect)?(labels|b?boxes))")
_BOX_KEY = re.compile(r".*(box|boxes)|poly(gon)?s?|quads?|vertices|points|coord(inate)?s|geometry|rect")
_COORDINATE_KEY = re.compile(r"[xy](min|max|\d)?|left|top")
_METADATA_KEY = re.compile(
    r"(.*(id|url|source|path)|split|set(name)?|dataset|licen[cs]e|name|file(name)?|notes?)"
)


def validate_row(unknown_values: Mapping[str, Any], known_values: Mapping[str, Any]) -> None:
    """Raise `InputError` if a row's `unknown_values` contain content that its `known_values` lack."""
    has_labels = bool(known_values.keys() & {"answers", "answer", "fields"})
    for key, value in unknown_values.items():
        name = _compact_key(key)
        if not known_values.get("ocr") and _contains_words(name, value):
            raise InputError(
                f"unknown key {key!r} contains words: put them under 'ocr', as a list of {{text, box}}"
            )
        if (
            _contains_box_list(name, value)
            and not has_boxes(known_values.get("ocr"))
            and not isinstance(known_values.get("ocr"), str)
        ):
            raise InputError(
                f"unknown key {key!r} contains boxes: put each under 'box' in its entry of 'ocr'"
            )
        if (
            _OBJECT_KEY.fullmatch(name)
            and _get_first_item(value) is not None
            and not has_boxes(known_values.get("objects"))
        ):
            raise InputError(
                f"unknown key {key!r} contains objects: put them under 'objects', as a list of {{label, box}}"
            )
        if (_EXTRA_ANSWER_KEY if has_labels else _LABEL_KEY).fullmatch(name) and not _is_empty(value):
            raise InputError(
                f"unknown key {key!r} contains labels: put them under 'answers', "
                "or under 'fields' in a file that `read_examples` reads"
            )


def validate_questionless_row(unknown_values: Mapping[str, Any]) -> None:
    """Raise `InputError` if a row without `question` and `fields` has texts that could be field values."""
    for key, value in unknown_values.items():
        if isinstance(value, str | Mapping) and value and not _METADATA_KEY.fullmatch(_compact_key(key)):
            raise InputError(
                f"unknown key {key!r} in a row with neither 'question' nor 'fields': "
                "put field values under 'fields', or remove the key"
            )


def validate_boxless_entry(unknown_values: Mapping[str, Any]) -> None:
    """Raise `InputError` if a word or an object without `box` has coordinates among its `unknown_values`."""
    for key, value in unknown_values.items():
        name = _compact_key(key)
        if _BOX_KEY.fullmatch(name) or _COORDINATE_KEY.fullmatch(name) or _is_box(value):
            raise InputError(
                f"unknown key {key!r} contains a box: put it under 'box', as [x1, y1, x2, y2] in pixels"
            )


def has_boxes(entries: object) -> bool:
    """Return whether `entries` is a list of words or objects of which at least one has a `box`."""
    return isinstance(entries, list | tuple) and any(
        isinstance(entry, Mapping) and "box" in map(_compact_key, entry) for entry in entries
    )


def _compact_key(key: object) -> str:
    return re.sub(r"[\W_]", "", str(key).lower())


def _is_empty(value: object) -> bool:
    return isinstance(value, str | list | tuple | Mapping) and not value


def _get_first_item(value: object) -> object:
    return value[0] if isinstance(value, list | tuple | np.ndarray) and len(value) else None


def _contains_words(name: str, value: object) -> bool:
    if _WORD_KEY.fullmatch(name):
        return not _is_empty(value) and not isinstance(value, Real)
    entry = _get_first_item(value)
    return isinstance(entry, Mapping) and bool(
        {"text", "word", "transcription"} & set(map(_compact_key, entry))
    )


def _contains_box_list(name: str, value: object) -> bool:
    first_item = _get_first_item(value)
    return _is_box(first_item) or bool(_BOX_KEY.fullmatch(name) and isinstance(first_item, Mapping))


def _is_box(value: object) -> bool:
    if isinstance(value, Mapping):
        return any(_COORDINATE_KEY.fullmatch(_compact_key(key)) for key in value)
    if not isinstance(value, list | tuple | np.ndarray) or len(value) not in (4, 8):
        return False
    return isinstance(value[0], Real) or isinstance(_get_first_item(value[0]), Real)
