"""Conversion between `Example` and `tf.train.Example`. docs/formats.md lists the keys."""

import json
from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from data_tfrecord.dependency_parse import DependencyParse
from data_tfrecord.example import OBJECT_FEATURES, OCR_FEATURES, Example, Regions

_SCORING_KEYS = ("answer_type", "group_id", "benchmark")
PAGE_METADATA_KEYS = ("page", "rotation", "unread_region_count")


def serialize(example: Example) -> bytes:
    """Serialize `example` deterministically, as the `serve_examples` signature expects it."""
    return to_message(example).SerializeToString(deterministic=True)


def to_message(example: Example) -> tf.train.Example:
    """Convert `example` to a message. Each feature row is stored as little-endian float32 bytes."""
    message = to_question_message(example)
    feature = message.features.feature
    _append_texts(feature["image_id"], [example.image_id])
    _append_texts(feature["ocr_source"], [example.ocr_source])
    _append_texts(feature["feature_source"], [example.feature_source])
    feature["image_size"].int64_list.value.extend([example.width, example.height])
    _append_texts(feature["ocr_text"], example.ocr.texts)
    feature["ocr_boxes"].float_list.value.extend(example.ocr.boxes.ravel().tolist())
    _append_texts(feature["object_labels"], example.objects.texts)
    feature["object_boxes"].float_list.value.extend(example.objects.boxes.ravel().tolist())
    for name, rows in example.features.items():
        feature[name].bytes_list.value.extend(row.tobytes() for row in rows.astype("<f4", copy=False))
    return message


def to_record_message(example: Example) -> tf.train.Example:
    """Return `to_message(example)` with the non-zero `PAGE_METADATA_KEYS`, which no model reads.

    `serialize` omits them, because the digest of a run's data covers its bytes.
    """
    message = to_message(example)
    for key in PAGE_METADATA_KEYS:
        if value := getattr(example, key):
            message.features.feature[key].int64_list.value.append(value)
    return message


def to_question_message(example: Example) -> tf.train.Example:
    """Convert only the fields of `example` that differ between the questions about an image."""
    message = tf.train.Example()
    feature = message.features.feature
    _append_texts(feature["question_id"], [json.dumps(example.question_id)])
    _append_texts(feature["question"], [example.question])
    _append_texts(feature["answers"], example.answers)
    _append_texts(feature["candidates"], example.candidates)
    _append_texts(feature["question_words"], example.parse.words)
    feature["question_heads"].int64_list.value.extend(example.parse.heads)
    _append_texts(feature["question_relations"], example.parse.relations)
    _append_texts(feature["parser"], [example.parse.parser])
    for key in _SCORING_KEYS:
        _append_texts(feature[key], [getattr(example, key)])
    # Omitted when empty, because the digest of a run's data covers these bytes.
    if example.field_name:
        _append_texts(feature["field_name"], [example.field_name])
    return message


def from_message(message: tf.train.Example, source_location: str) -> Example:
    """Invert `to_record_message`. `source_location` identifies the record in error messages."""
    feature = message.features.feature

    def get_texts(key: str) -> tuple[str, ...]:
        return tuple(value.decode() for value in feature[key].bytes_list.value)

    def get_text(key: str) -> str:
        return "".join(get_texts(key))

    def get_regions(node_type: str, text_key: str, feature_names: tuple[str, ...]) -> Regions:
        encoded_features = {name: feature[f"{node_type}_{name}"].bytes_list.value for name in feature_names}
        return Regions(
            get_texts(text_key),
            np.array(feature[f"{node_type}_boxes"].float_list.value, np.float32).reshape(-1, 4),
            {
                name: np.frombuffer(b"".join(rows), "<f4").reshape(len(rows), -1)
                for name, rows in encoded_features.items()
                if rows
            },
        )

    width, height = feature["image_size"].int64_list.value
    heads = tuple(feature["question_heads"].int64_list.value)
    answer_type, group_id, benchmark = map(get_text, _SCORING_KEYS)
    page, rotation, unread_region_count = (
        next(iter(feature[key].int64_list.value), 0) for key in PAGE_METADATA_KEYS
    )
    return Example(
        question=get_text("question"),
        answers=get_texts("answers"),
        question_id=json.loads(get_text("question_id")),
        image_id=get_text("image_id"),
        width=width,
        height=height,
        ocr=get_regions("ocr", "ocr_text", OCR_FEATURES),
        objects=get_regions("object", "object_labels", OBJECT_FEATURES),
        candidates=get_texts("candidates"),
        ocr_source=get_text("ocr_source"),
        feature_source=get_text("feature_source"),
        parse=DependencyParse(
            get_texts("question_words"), heads, get_texts("question_relations"), get_text("parser")
        ),
        answer_type=answer_type,
        group_id=group_id,
        benchmark=benchmark,
        field_name=get_text("field_name"),
        source_location=source_location,
        page=page,
        rotation=rotation,
        unread_region_count=unread_region_count,
    )


def _append_texts(feature: tf.train.Feature, texts: Iterable[str]) -> None:
    feature.bytes_list.value.extend(text.encode() for text in texts)
