"""Estimate the skew of a page from its boxes, and remove it."""

import numpy as np
import tensorflow as tf

MAX_SKEW_DEGREES = 10

_SLOPES = np.tan(np.radians(np.linspace(-MAX_SKEW_DEGREES, MAX_SKEW_DEGREES, 61))).astype(np.float32)
_COLUMN_WEIGHT = 0.5  # the cost of a cluster of columns or of heights, relative to a cluster of rows
_SLOPE_PENALTY = 8.0  # favors slope 0 when a few scattered boxes align by chance at some angle


def estimate_skew(boxes: tf.Tensor) -> tf.Tensor:
    """Find the slope at which the boxes project onto the fewest rows and left margins.

    Rows alone are ambiguous: on a skewed receipt, each amount can be level with the next row's label.

    Args:
        boxes: `(box_count, 4)`, at least one.

    Returns:
        The scalar slope dy/dx of the text lines.
    """
    left, top, right, bottom = tf.unstack(boxes, 4, axis=1)
    center_x, center_y = (left + right) / 2, (top + bottom) / 2
    slopes = _SLOPES[:, None]
    tolerance = tf.maximum(compute_quartile(bottom - top, 1), 1.0) / 2
    # The bounding box of a skewed line is its text height plus its rise, and text heights are similar.
    heights = bottom - top - np.abs(slopes) * (right - left)
    projections = tf.stack([center_y - slopes * center_x, left + slopes * center_y, heights])
    row_count, column_count, height_count = tf.unstack(_count_clusters(projections, tolerance), 3)
    invalid_height_count = tf.reduce_sum(tf.cast(heights < (bottom - top) / 6, tf.float32), 1)
    cost = row_count + _COLUMN_WEIGHT * (column_count + height_count) + invalid_height_count
    return tf.gather(_SLOPES, tf.argmin(cost + _SLOPE_PENALTY * np.abs(_SLOPES)))


def remove_skew(boxes: tf.Tensor, slope: tf.Tensor) -> tf.Tensor:
    """Map the bounding boxes `(box_count, 4)` of text with the given slope to those of level text."""
    left, top, right, bottom = tf.unstack(boxes, 4, axis=1)
    shift_x, center_y = slope * (top + bottom) / 2, (top + bottom - slope * (left + right)) / 2
    height = tf.maximum(bottom - top - tf.abs(slope) * (right - left), (bottom - top) / 4)
    return tf.stack([left + shift_x, center_y - height / 2, right + shift_x, center_y + height / 2], 1)


def compute_quartile(values: tf.Tensor, quartile: int) -> tf.Tensor:
    """Return the first, second or third quartile of a non-empty vector, without interpolation."""
    count = tf.size(values)
    return tf.math.top_k(values, count - count * quartile // 4).values[-1]


def _count_clusters(positions: tf.Tensor, tolerance: tf.Tensor) -> tf.Tensor:
    """Count the gaps along the last axis of `positions`; a gap below `tolerance` counts fractionally."""
    negated = tf.math.top_k(-positions, tf.shape(positions)[-1]).values
    return tf.reduce_sum(tf.minimum((negated[..., :-1] - negated[..., 1:]) / tolerance, 1.0), -1)
