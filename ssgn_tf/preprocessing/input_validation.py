"""Validate a raw batch in the graph. An invalid row gets an `error`, and the others are still answered."""

from collections.abc import Mapping

import tensorflow as tf

from data_tfrecord import limits
from data_tfrecord.batch import Batch, select_first_error

ErrorMasks = dict[str, tf.Tensor]  # maps each message to the mask `(batch_size,)` of the rows it applies to

MAX_ROW_BYTES = 16 * limits.MAX_TEXT_BYTES
_MAX_FEATURE_NORM = 1e15  # its square must fit a float32
_MAX_NORMALIZED_COORDINATE = 1.05
_TEXT_KEYS = {"ocr": "ocr_text", "object": "object_labels"}
_MAX_ENTRIES = {"ocr": limits.MAX_WORDS, "object": limits.MAX_OBJECTS}


def mask_invalid_rows(batch: Batch, error_masks: ErrorMasks) -> Batch:
    """Set each row's `error` in `batch`, and zero an invalid row's counts so that it is safe to compute."""
    error_masks = error_masks | {
        f"more than {limits.MAX_WORDS} candidates": batch["candidate_count"] > limits.MAX_WORDS,
        **validate_texts("candidates", batch["candidates"], batch["candidate_count"]),
    }
    error = merge_errors(batch["error"], select_first_error(error_masks))
    counts = {name: tf.where(error == "", batch[name], 0) for name in batch if name.endswith("_count")}
    return batch | counts | {"error": error}


def merge_errors(first_errors: tf.Tensor, second_errors: tf.Tensor) -> tf.Tensor:
    """Return each row's first non-empty message."""
    return tf.where(tf.equal(first_errors, ""), second_errors, first_errors)


def validate_regions(batch: Batch, node_type: str, feature_dims: Mapping[str, int]) -> ErrorMasks:
    """Check the counts, texts, boxes and features of the entries of `node_type`, "ocr" or "object"."""
    text_key, max_entries, image_size = _TEXT_KEYS[node_type], _MAX_ENTRIES[node_type], batch["image_size"]
    has_size = tf.reduce_all((image_size > 0) & (image_size <= limits.MAX_IMAGE_SIDE), 1)
    box_key = f"{node_type}_boxes"
    count, boxes = batch[f"{node_type}_count"], batch[box_key]
    feature_keys = [name for name in feature_dims if name.startswith(node_type)]
    entry_count = tf.reduce_min([tf.shape(batch[name])[1] for name in (text_key, box_key, *feature_keys)])
    error_masks = {
        f"more than {max_entries} {node_type} entries": count > max_entries,
        f"{node_type}_count is negative or beyond the entries sent": (count < 0) | (count > entry_count),
        **validate_texts(text_key, batch[text_key], count),
        f"{box_key}: a box is not finite": reduce_any_valid(~tf.math.is_finite(boxes), count),
        f"{box_key}: a box is inverted": reduce_any_valid(boxes[..., 2:] < boxes[..., :2], count),
        f"{box_key} need image_size, in pixels": reduce_any_valid(boxes != 0, count) & ~has_size,
    }
    for name in feature_keys:
        # One norm per entry is cheaper than a test of each value, and it propagates NaN and infinity.
        norms = tf.math.reduce_euclidean_norm(batch[name], -1)
        error_masks[f"{name} is not finite"] = reduce_any_valid(~(norms < _MAX_FEATURE_NORM), count)
    return error_masks


def validate_box_scale(batch: Batch, node_type: str) -> ErrorMasks:
    """Check that the boxes of `node_type` are in the pixels of `image_size`.

    The scale is wrong if the boxes are fractions of the image, if a box lies wholly beyond the tolerance in
    `limits`, or if most boxes extend beyond it. A single box that only extends beyond it is clipped, because
    stored benchmark records have such boxes.
    """
    count, boxes = batch[f"{node_type}_count"], batch[f"{node_type}_boxes"]
    boxes = tf.where(tf.sequence_mask(count, tf.shape(boxes)[1])[..., None], boxes, 0.0)
    size = tf.cast(batch["image_size"], tf.float32)[:, None]
    tolerance = limits.BOX_TOLERANCE_FRACTION * size + limits.BOX_TOLERANCE_PIXELS
    top_left, bottom_right = boxes[..., :2], boxes[..., 2:]
    is_outside = tf.reduce_any((bottom_right < -tolerance) | (top_left > size + tolerance), [1, 2])
    overshoot_count = tf.math.count_nonzero(
        tf.reduce_any((top_left < -tolerance) | (bottom_right > size + tolerance), 2), 1
    )
    box_count = tf.math.count_nonzero(tf.reduce_any(boxes != 0, 2), 1)
    is_normalized = tf.reduce_all(boxes <= _MAX_NORMALIZED_COORDINATE, [1, 2]) & (size[:, 0, 0] > 2)
    return {
        f"{node_type}_boxes lie outside image_size: they are on another scale": (
            is_outside | (2 * overshoot_count > box_count)
        ),
        f"{node_type}_boxes look like fractions of the image; give them in pixels": (
            is_normalized & tf.reduce_any(boxes != tf.floor(boxes), [1, 2])
        ),
    }


def validate_normalized_ocr_boxes(batch: Batch) -> ErrorMasks:
    """Check that `ocr_boxes` are not on one of `limits.NORMALIZED_BOX_SCALES`, as the file readers do."""
    count, boxes = batch["ocr_count"], batch["ocr_boxes"]
    mask = tf.sequence_mask(count, tf.shape(boxes)[1])[..., None]
    extent = tf.reduce_max(tf.where(mask, boxes[..., 2:], 0.0), 1)
    min_side = tf.cast(tf.reduce_min(batch["image_size"], 1), tf.float32)
    return {
        f"ocr_boxes look normalized to a scale of 0 to {scale:,}; give them in pixels": (
            tf.reduce_all((extent >= limits.MIN_SCALE_FILL_RATIO * scale) & (extent <= scale), 1)
            & (min_side >= limits.MIN_IMAGE_TO_SCALE_RATIO * scale)
            & (count >= limits.MIN_BOXES_FOR_SCALE_DETECTION)
        )
        for scale in limits.NORMALIZED_BOX_SCALES
    }


def validate_texts(name: str, texts: tf.Tensor, count: tf.Tensor) -> ErrorMasks:
    """Check the size and encoding of the first `count` of each row's `texts` `(batch_size, entry_count)`."""
    mask = tf.sequence_mask(count, tf.shape(texts)[1])
    lengths = tf.where(mask, tf.strings.length(texts), 0)
    is_too_long = (tf.reduce_max(lengths, 1) > limits.MAX_TEXT_BYTES) | (
        tf.reduce_sum(lengths, 1) > MAX_ROW_BYTES
    )
    texts = tf.where(mask & ~is_too_long[:, None], texts, "")
    return {
        f"{name}: more than {limits.MAX_TEXT_BYTES} bytes in one text or {MAX_ROW_BYTES} in all": is_too_long,
        f"{name} is not valid UTF-8": tf.reduce_any(
            tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8") != texts, 1
        ),
    }


def reduce_any_valid(flags: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Compute whether any of each row's first `count` entries has a flag set.

    Args:
        flags: `(batch_size, entry_count)` or `(batch_size, entry_count, value_count)`.
        count: `(batch_size,)`.
    """
    flags = flags if flags.shape.rank == 2 else tf.reduce_any(flags, 2)
    return tf.reduce_any(flags & tf.sequence_mask(count, tf.shape(flags)[1]), 1)
