"""Parses a mapping in the example format of docs/formats.md into an `Example`."""

import difflib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from data_tfrecord import limits, unknown_keys
from data_tfrecord.boxes import compute_bounding_box, validate_box_scale
from data_tfrecord.dependency_parse import USER_PARSER, DependencyParse
from data_tfrecord.errors import InputError, convert_parse_errors, format_value, prefix_errors
from data_tfrecord.example import (
    OBJECT_FEATURES,
    OCR_FEATURES,
    Example,
    FloatArray,
    Regions,
    compute_layout_digest,
    has_text,
)

KEYS = (
    *("question_id", "question", "answers", "answer", "candidates"),
    *("image_id", "image", "width", "height", "ocr", "objects", "ocr_source", "feature_source"),
    *("parse", "parser", "answer_type", "group_id"),
)


def from_mapping(
    row: object, *, default_id: int = 0, source_location: str = "example", validate_scale: bool = True
) -> Example:
    """Parse one example.

    Args:
        row: A mapping in the example format of docs/formats.md. Files that it names are not opened.
        default_id: The `question_id` of a row that has none.
        source_location: The prefix of error messages.
        validate_scale: Whether to reject boxes that do not fit `width` and `height`.

    Raises:
        InputError: If a value is invalid, or if labels, words or boxes are under an unknown key.
    """
    with prefix_errors(source_location):
        fields = select_known_fields(row, KEYS)
        unknown_keys.validate_row(select_unknown_fields(row, KEYS), fields)
        if "answers" in fields and "answer" in fields:
            raise InputError("set 'answers' or 'answer', not both")
        if "image" in fields and "ocr" not in fields:
            raise InputError("'image' without 'ocr': set 'ocr' to the words that were read from the image")
        ocr = _parse_regions(fields, "ocr", "text", OCR_FEATURES)
        objects = _parse_regions(fields, "objects", "label", OBJECT_FEATURES)
        image_id = fields.get("image_id", fields.get("image"))
        if image_id is None:
            image_id = compute_layout_digest(ocr, objects)
        answers = parse_texts(fields.get("answers", fields.get("answer", [])), "answers")
        question = parse_text(fields.get("question", ""), "question")
        # A single empty answer means "not on this page". The Hub's unlabelled test sets have ten.
        is_labelled = has_text(answers) or (len(answers) == 1 and question.strip())
        example = Example(
            question=question,
            answers=answers if is_labelled else (),
            question_id=parse_id(fields.get("question_id", default_id)),
            image_id=parse_text(image_id, "image_id"),
            width=_parse_pixels(fields.get("width", 0), "width"),
            height=_parse_pixels(fields.get("height", 0), "height"),
            ocr=ocr,
            objects=objects,
            candidates=parse_texts(fields.get("candidates", []), "candidates"),
            ocr_source=parse_text(fields.get("ocr_source", ""), "ocr_source"),
            feature_source=parse_text(fields.get("feature_source", ""), "feature_source"),
            parse=_parse_dependencies(fields) if "parse" in fields else DependencyParse(),
            answer_type=parse_text(fields.get("answer_type", ""), "answer_type"),
            group_id=parse_text(fields.get("group_id", ""), "group_id"),
            source_location=source_location,
        )
        if validate_scale:
            for name, regions in (("ocr", ocr), ("objects", objects)):
                with prefix_errors(name):
                    validate_box_scale(regions.boxes, example.width, example.height)
        return example


def select_known_fields(row: object, keys: tuple[str, ...]) -> dict[str, Any]:
    """Return the non-null values of `row` whose normalized keys are in `keys`."""
    if not isinstance(row, Mapping):
        raise InputError(f"expected a JSON object, got {format_value(row)}")
    names = _match_keys(tuple(row), keys)
    return {name: row[key] for key, name in names.items() if row[key] is not None}


def select_unknown_fields(row: Any, keys: tuple[str, ...]) -> dict[str, Any]:
    """Return the non-null values of the mapping `row` that `select_known_fields` omits."""
    names = _match_keys(tuple(row), keys)
    return {key: value for key, value in row.items() if key not in names and value is not None}


def normalize_key(key: str) -> str:
    """Convert a key or a column title to lower-case snake_case."""
    return "_".join(key.lower().replace("-", " ").split())


@lru_cache(maxsize=1024)
def _match_keys(row_keys: tuple[str, ...], keys: tuple[str, ...]) -> dict[str, str]:
    names = {key: normalize_key(str(key)) for key in row_keys}
    known_names = {key: name for key, name in names.items() if name in keys}
    if len(set(known_names.values())) < len(known_names):
        raise InputError(f"a key is duplicated, in different spellings: {', '.join(known_names)}")
    # A row with a question cannot have `fields`, so its key `field` is metadata and not a misspelling.
    present_names = {*known_names.values(), *(["fields"] if "question" in known_names.values() else [])}
    for key in sorted(names.keys() - known_names.keys()):
        similar_keys = difflib.get_close_matches(names[key], keys, n=1, cutoff=0.8)
        similar_keys = similar_keys or [name for name in keys if sorted(name) == sorted(names[key])]
        if similar_keys and similar_keys[0] not in present_names:
            raise InputError(f"unknown key {key!r}: did you mean {similar_keys[0]!r}?")
    return known_names


def parse_text(value: object, name: str) -> str:
    """Return a string or an integer as text. A float is rejected, because JSON parses 12.50 as 12.5."""
    if isinstance(value, str) or type(value) is int:
        return str(value)
    raise InputError(f"{name}: expected text in quotes, got {format_value(value)}")


def parse_id(value: object) -> int | str:
    """Return a `question_id`: an integer or a string."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, int | str) and not isinstance(value, bool):
        return value
    raise InputError(f"question_id: expected an integer or text, got {format_value(value)}")


def parse_texts(value: object, name: str) -> tuple[str, ...]:
    """Return a list of texts, or a single text, as a tuple."""
    return tuple(parse_text(item, name) for item in (value if isinstance(value, list | tuple) else [value]))


def _parse_pixels(value: Any, name: str) -> int:
    number = _parse_numbers(value, name)
    if number.ndim or not 0 <= number < np.inf:
        raise InputError(f"{name}: expected a number of pixels, got {format_value(value)}")
    return round(float(number))


def _parse_numbers(value: Any, name: str) -> FloatArray:
    try:
        with np.errstate(over="ignore"):
            return np.asarray(value, np.float32)
    except TypeError, ValueError, OverflowError:
        raise InputError(f"{name}: expected numbers, got {format_value(value)}") from None


def parse_box(value: Any) -> FloatArray:
    """Return the `(4,)` box for x1, y1, x2, y2, or the bounding box of a polygon."""
    numbers = _parse_numbers(value, "box")
    if numbers.shape in ((4,), (2, 2)):
        return numbers.reshape(4)
    if numbers.size >= 6 and numbers.size % 2 == 0 and numbers.shape[1:] in ((), (2,)):
        return compute_bounding_box(numbers)
    raise InputError(f"box: expected [x1, y1, x2, y2] or a polygon, got {format_value(value)}")


def _parse_regions(
    fields: Mapping[str, Any], name: str, text_key: str, feature_keys: tuple[str, ...]
) -> Regions:
    entries = fields.get(name, [])
    if not isinstance(entries, list | tuple):
        raise InputError(f"{name}: expected a list, got {format_value(entries)}")
    limit = limits.MAX_WORDS if name == "ocr" else limits.MAX_OBJECTS
    if len(entries) > limit:
        raise InputError(f"{name}: {len(entries):,} entries: the limit is {limit:,}")
    entry_keys = (text_key, "box", *feature_keys, *(() if name == "ocr" else ("attributes",)))
    texts, boxes = [], np.zeros((len(entries), 4), np.float32)
    features: dict[str, list[FloatArray]] = {}
    for index, entry in enumerate(entries):
        with prefix_errors(f"{name}[{index}]"):
            entry = {text_key: entry} if isinstance(entry, str) else entry
            values = select_known_fields(entry, entry_keys)
            if "box" not in values:
                unknown_keys.validate_boxless_entry(select_unknown_fields(entry, entry_keys))
            # An object from a detector may have no label, but a word must have a text.
            if text_key not in values and (name == "ocr" or "appearance" not in values):
                raise InputError(f"{text_key!r} is missing")
            attributes = [
                "_".join(attribute.split())
                for attribute in parse_texts(values.get("attributes", []), "attributes")
            ]
            texts.append(" ".join([*attributes, parse_text(values.get(text_key, ""), text_key)]))
            if "box" in values:
                boxes[index] = parse_box(values["box"])
            for key in values.keys() & feature_keys:
                features.setdefault(key, []).append(np.atleast_1d(_parse_numbers(values[key], key)))
    for key, rows in features.items():
        if len(rows) != len(texts) or len({row.shape for row in rows}) > 1:
            raise InputError(f"{name}: every entry needs {key!r}, of one length, or none may have it")
    return Regions(tuple(texts), boxes, {key: np.stack(rows) for key, rows in features.items()})


def _parse_dependencies(fields: Mapping[str, Any]) -> DependencyParse:
    def parse_token(entry: object) -> tuple[str, int, str]:
        values = select_known_fields(entry, ("word", "head", "relation"))
        if type(values["head"]) is not int:
            raise InputError(f"head: expected an integer, got {format_value(values['head'])}")
        return parse_text(values["word"], "word"), values["head"], parse_text(values["relation"], "relation")

    with prefix_errors("parse"), convert_parse_errors("a list of {word, head, relation}"):
        return DependencyParse.from_tokens(
            map(parse_token, fields["parse"]), parse_text(fields.get("parser", USER_PARSER), "parser")
        )
