"""The raw batch: strings, boxes and counts, padded to the longest example.

It is the input of the `serving_default` signature, and the result of parsing serialized examples.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from data_tfrecord import limits
from data_tfrecord.example import Example
from data_tfrecord.storage import proto

Batch = dict[str, tf.Tensor]

type _RowSpecs = dict[str, tuple[list[int | None], tf.DType]]

_TEXT_SPECS: _RowSpecs = {
    "question": ([], tf.string),
    "ocr_text": ([None], tf.string),
    "ocr_boxes": ([None, 4], tf.float32),
    "ocr_count": ([], tf.int32),
}
_PARSE_SPECS: _RowSpecs = {
    "question_words": ([None], tf.string),
    "question_heads": ([None], tf.int32),
    "question_relations": ([None], tf.string),
    "question_count": ([], tf.int32),
}
_SCENE_SPECS: _RowSpecs = {
    "image_size": ([2], tf.int32),
    "object_labels": ([None], tf.string),
    "object_boxes": ([None, 4], tf.float32),
    "object_count": ([], tf.int32),
}
_COUNT_KEYS = {
    "ocr_text": "ocr_count",
    "object_labels": "object_count",
    "candidates": "candidate_count",
    "answers": "answer_count",
}
_BYTES_PER_FLOAT = 4
# Bounds the memory that an oversized row costs. Its counts are not truncated, so validation rejects it.
_MAX_PADDED_LENGTH = limits.MAX_WORDS + 1


def get_batch_spec(feature_dims: Mapping[str, int], *, parsed: bool = False) -> dict[str, tf.TensorSpec]:
    """Return the input specs of `serving_default`.

    Args:
        feature_dims: The dimension of each stored feature tensor that the model reads.
        parsed: Whether the model reads a dependency parse instead of the question's text and the OCR.
    """
    row_specs = (_PARSE_SPECS if parsed else _TEXT_SPECS) | _SCENE_SPECS
    row_specs |= {name: ([None, dim], tf.float32) for name, dim in feature_dims.items()}
    return {name: tf.TensorSpec([None, *shape], dtype, name) for name, (shape, dtype) in row_specs.items()}


def parse_batch(serialized: tf.Tensor, feature_dims: Mapping[str, int], feature_source: str = "") -> Batch:
    """Parse serialized examples into padded tensors. A row can omit all of its boxes.

    Args:
        serialized: `tf.train.Example`s of shape `(batch_size,)`.
        feature_dims: The dimension of each stored feature tensor to parse.
        feature_source: The extractor of the model's training features. Rows from any other are invalid.

    Returns:
        The tensors of `get_batch_spec`; `answers` and `candidates` `(batch_size, max_count)` with their
        counts; and `error` `(batch_size,)`, which is empty for a valid row.
    """
    dtypes = dict.fromkeys(["question", "feature_source", *_COUNT_KEYS, *feature_dims], tf.string)
    dtypes |= {"image_size": tf.int64, "ocr_boxes": tf.float32, "object_boxes": tf.float32}
    ragged = _parse_ragged(serialized, dtypes)
    lengths = {key: values.row_lengths() for key, values in ragged.items()}
    batch = {
        "question": _get_first_values(ragged["question"]),
        "image_size": tf.saturate_cast(ragged["image_size"].to_tensor(shape=[None, 2]), tf.int32),
    }
    error_masks = {"question must be one string": lengths["question"] > 1}
    if feature_source and any(key.endswith("_appearance") for key in feature_dims):
        message = f"the features come from another extractor than the model's ({feature_source})"
        error_masks[message] = _has_other_source(ragged["feature_source"], feature_source)
    for key, count_key in _COUNT_KEYS.items():
        batch[key] = _pad_rows(ragged[key], _compute_padded_length(lengths[key]))
        batch[count_key] = lengths[key]
    for node_type, text_key in (("ocr", "ocr_text"), ("object", "object_labels")):
        counts, max_count, key = lengths[text_key], tf.shape(batch[text_key])[1], f"{node_type}_boxes"
        batch[key] = tf.reshape(_pad_rows(ragged[key], 4 * max_count), [-1, max_count, 4])
        error_masks[f"{key} must hold 4 numbers per entry"] = (lengths[key] > 0) & (
            lengths[key] != 4 * counts
        )
        for key, dim in feature_dims.items():
            if key.startswith(node_type):
                batch[key], byte_counts = _decode_features(ragged[key], max_count, dim)
                valid_counts = tf.reduce_sum(tf.cast(byte_counts == _BYTES_PER_FLOAT * dim, tf.int32), 1)
                message = f"the model needs {key}: one row of {dim} floats per entry"
                error_masks[message] = (valid_counts != counts) | (lengths[key] != counts)
    return batch | {"error": select_first_error(error_masks)}


def parse_questions(serialized: tf.Tensor, parser: str = "") -> Batch:
    """Parse the dependency parses of serialized examples.

    Args:
        serialized: `tf.train.Example`s of shape `(batch_size,)`.
        parser: The parser of the model's training data. Rows from any other are invalid.

    Returns:
        `question_words`, `question_heads` and `question_relations` `(batch_size, max_count)`, and
        `question_count` and `error` `(batch_size,)`.
    """
    dtypes = dict.fromkeys(["question_words", "question_relations", "parser"], tf.string)
    ragged = _parse_ragged(serialized, dtypes | {"question_heads": tf.int64})
    parsers = ragged.pop("parser")
    counts = ragged["question_words"].row_lengths()
    has_length_mismatch = tf.reduce_any([values.row_lengths() != counts for values in ragged.values()], 0)
    error_masks = {"each of question_words needs a head and a relation": has_length_mismatch}
    if parser:
        message = f"the parse comes from another parser than the model's ({parser})"
        error_masks[message] = _has_other_source(parsers, parser)
    batch = {key: _pad_rows(values, _compute_padded_length(counts)) for key, values in ragged.items()}
    heads = tf.saturate_cast(batch["question_heads"], tf.int32)
    return batch | {
        "question_heads": heads,
        "question_count": counts,
        "error": select_first_error(error_masks),
    }


def compute_group_indices(serialized: tf.Tensor, key: str = "group_id") -> tf.Tensor:
    """Return each row's group index `(batch_size,)`, in order of first occurrence.

    Rows with the same string feature `key` form a group. A row without it forms its own group.
    """
    group_ids = _get_first_values(_parse_ragged(serialized, {key: tf.string})[key])
    row_ids = tf.as_string(tf.range(tf.size(group_ids)))
    return tf.unique(tf.where(group_ids == "", row_ids, " " + group_ids)).idx


def select_first_error(error_masks: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """Select an error message for each row.

    Args:
        error_masks: Maps each message, in order of priority, to a bool tensor `(batch_size,)`.

    Returns:
        A string tensor `(batch_size,)`: the first message whose mask is True, or the empty string.
    """
    masks = tf.pad(tf.stack(list(error_masks.values()), 1), [[0, 0], [0, 1]], constant_values=True)
    message_indices = tf.where(masks, tf.range(len(error_masks) + 1), len(error_masks))
    return tf.gather([*error_masks, ""], tf.reduce_min(message_indices, 1))


def to_arrays(
    examples: Sequence[Example], feature_dims: Mapping[str, int], *, parsed: bool = False
) -> dict[str, Any]:
    """Convert `examples` to the NumPy inputs of `serving_default`. See `get_batch_spec` for the arguments."""
    serialized = tf.constant([proto.serialize(example) for example in examples])
    batch = parse_batch(serialized, feature_dims) | (parse_questions(serialized) if parsed else {})
    return {name: batch[name].numpy() for name in get_batch_spec(feature_dims, parsed=parsed)}


def _parse_ragged(serialized: tf.Tensor, dtypes: Mapping[str, tf.DType]) -> dict[str, tf.RaggedTensor]:
    features = {key: tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int32) for key, dtype in dtypes.items()}
    return tf.io.parse_example(serialized, features)


def _get_first_values(values: tf.RaggedTensor) -> tf.Tensor:
    return values.to_tensor(shape=[None, 1])[:, 0]


def _has_other_source(sources: tf.RaggedTensor, expected_source: str) -> tf.Tensor:
    source = _get_first_values(sources)
    return tf.not_equal(source, "") & tf.not_equal(source, expected_source)


def _decode_features(rows: tf.RaggedTensor, max_count: tf.Tensor, dim: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the features `(batch_size, max_count, dim)` and the byte count of each encoded row.

    The rows are padded before they are decoded, so that the batch's largest tensor is allocated only once.
    """
    encoded_rows = _pad_rows(rows, max_count)
    features = tf.io.decode_raw(encoded_rows, tf.float32, fixed_length=_BYTES_PER_FLOAT * dim)
    features.set_shape([None, None, dim])
    return features, tf.strings.length(encoded_rows)


def _compute_padded_length(counts: tf.Tensor) -> tf.Tensor:
    return tf.minimum(tf.maximum(tf.reduce_max(counts), 1), _MAX_PADDED_LENGTH)


def _pad_rows(values: tf.RaggedTensor, length: tf.Tensor) -> tf.Tensor:
    return values.to_tensor(shape=tf.stack([values.nrows(), length]))
