"""Parses the keys that TextVQA, ST-VQA, their parquet copies and MMF's imdb have in common."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from data_tfrecord import boxes
from data_tfrecord.errors import InputError, convert_parse_errors, prefix_errors
from data_tfrecord.example import Example, FloatArray, Regions
from data_tfrecord.fields import from_mapping, parse_text
from data_tfrecord.raw_example import RawExample, RowResult, try_parse_row

ROSETTA = "rosetta"


def read_entry(
    entry: Any, default_id: int, location: str, add_layout: Callable[[Example, Any], RawExample]
) -> RowResult:
    """Parse the question of `entry`, then pass it and `entry` to the benchmark's own `add_layout`."""
    question_id = entry.get("question_id") if isinstance(entry, Mapping) else None
    return try_parse_row(
        question_id if isinstance(question_id, int | str) else default_id,
        lambda: add_layout(_parse_question(entry, default_id, location), entry),
    )


def _parse_question(row: Mapping[str, Any], default_id: int, location: str) -> Example:
    """Parse everything except the words. TextVQA's image classes become objects without boxes."""
    with prefix_errors(location), convert_parse_errors("a question"):
        answers = list(get_first_value(row, "answers", "valid_answers", "all_answers", default=[]))
        values = {
            "question": get_first_value(row, "question", "question_str"),
            "answers": answers[:-1] if answers[-1:] == ["<copy>"] else answers,
            "question_id": row.get("question_id"),
            # ST-VQA combines six datasets whose file names collide, so its image id is the full path.
            "image_id": get_first_value(row, "file_path", "image_id", "image_path"),
            "width": row.get("image_width"),
            "height": row.get("image_height"),
            "objects": list(get_first_value(row, "image_classes", default=[])),
            "candidates": list(get_first_value(row, "dictionary", default=[])),
        }
    return from_mapping(values, default_id=default_id, source_location=location)


def add_rosetta_words(example: Example, row: Mapping[str, Any]) -> Example:
    """Return `example` with the Rosetta words of `row`."""
    with prefix_errors(example.source_location), convert_parse_errors("Rosetta's OCR"):
        return replace(example, ocr=parse_rosetta_words(row, example), ocr_source=ROSETTA)


def parse_rosetta_words(row: Mapping[str, Any], example: Example) -> Regions:
    """Return the words of `row`, with boxes in pixels of `example`'s image if the row has any."""
    info = row.get("ocr_info")
    tokens = [entry["word"] for entry in info] if info and "ocr_tokens" not in row else row["ocr_tokens"]
    if row.get("ocr_normalized_boxes") is not None:
        return build_word_regions(tokens, convert_to_pixels(row["ocr_normalized_boxes"], example))
    return build_word_regions(tokens, None if info is None else parse_info_boxes(info, example))


def build_word_regions(tokens: Any, pixel_boxes: FloatArray | None) -> Regions:
    """Combine `n` tokens with `pixel_boxes` of shape `(n, 4)`, or with no boxes."""
    texts = tuple(parse_text(token, "ocr_tokens") for token in tokens)
    return Regions(texts, np.zeros((len(texts), 4), np.float32) if pixel_boxes is None else pixel_boxes)


def parse_info_boxes(info: Any, example: Example) -> FloatArray:
    """Return the `(n, 4)` pixel boxes of an `ocr_info` list. Rotation angles are ignored, as in MMF."""
    fractions = []
    for entry in info:
        box = {key.replace("_", "").lower(): value for key, value in entry["bounding_box"].items()}
        left, top = box["topleftx"], box["toplefty"]
        if "width" in box:
            fractions.append([left, top, left + box["width"], top + box["height"]])
        else:
            fractions.append([left, top, box["bottomrightx"], box["bottomrighty"]])
    return convert_to_pixels(fractions, example)


def convert_to_pixels(fractions: Any, example: Example) -> FloatArray:
    """Convert `(n, 4)` boxes from fractions to pixels of `example`'s image."""
    if len(fractions) and not (example.width and example.height):
        raise InputError("boxes need the image's size: 'image_width' or 'image_height' is missing")
    return boxes.rescale_boxes(fractions, (1, 1), (example.width, example.height))


def get_first_value(row: Mapping[str, Any], *keys: str, default: Any = None) -> Any:
    """Return the first non-null value of `row` under `keys`, or `default`."""
    return next((row[key] for key in keys if row.get(key) is not None), default)
