"""Parses NLVR (Suhr et al. 2017): a sentence, three boxes of shapes, and whether the sentence is true."""

from collections.abc import Mapping
from typing import Any

from data_tfrecord.errors import convert_parse_errors, prefix_errors
from data_tfrecord.fields import from_mapping
from data_tfrecord.raw_example import RawExample

_BOX_SIZE, _BOX_STRIDE = 100, 150  # in pixels, as in the dataset's images
_COLOR_NAMES = {"#0099ff": "blue"}
_SIZE_NAMES = {10: "small", 20: "medium", 30: "large"}


def matches_format(row: object) -> bool:
    """Return whether `row` is an NLVR example."""
    return isinstance(row, Mapping) and "structured_rep" in row


def parse_row(row: Any, default_id: int, location: str) -> RawExample:
    """Parse one example. Each of the three boxes is an object too, which contains its shapes."""
    with prefix_errors(location), convert_parse_errors("an NLVR example"):
        objects = []
        for box_index, shapes in enumerate(row["structured_rep"]):
            left = box_index * _BOX_STRIDE
            objects.append({"label": "box", "box": [left, 0, left + _BOX_SIZE, _BOX_SIZE]})
            for shape in shapes:
                x, y, size = left + shape["x_loc"], shape["y_loc"], shape["size"]
                attributes = [_SIZE_NAMES[size], _COLOR_NAMES.get(shape["color"], shape["color"].lower())]
                box = [x, y, x + size, y + size]
                objects.append({"label": shape["type"], "attributes": attributes, "box": box})
        identifier, label = row.get("identifier"), row.get("label")
        values = {
            "question": row["sentence"],
            "answer": None if label is None else str(label).lower(),
            "question_id": identifier,
            "image_id": identifier or location,
            "group_id": identifier and identifier.partition("-")[0],
            "width": len(row["structured_rep"]) * _BOX_STRIDE - (_BOX_STRIDE - _BOX_SIZE),
            "height": _BOX_SIZE,
            "objects": objects,
        }
    return RawExample(from_mapping(values, default_id=default_id, source_location=location))
