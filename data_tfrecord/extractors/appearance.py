"""Appearance features: the mean of the detector's feature map within each region's box."""

import numpy as np

from data_tfrecord.example import FloatArray

_MIN_SPAN_LENGTH = 1e-3


def pool_features(feature_map: FloatArray, boxes: FloatArray, size: tuple[int, int]) -> FloatArray:
    """Average a feature map within each box, weighting each cell by its overlap with the box.

    Args:
        feature_map: `(row_count, column_count, feature_dim)`, spanning the whole image.
        boxes: `(box_count, 4)`, in pixels. An all-zero box gets the mean of the whole map.
        size: The image's width and height.

    Returns:
        `(box_count, feature_dim)`.
    """
    row_count, column_count, feature_dim = feature_map.shape
    fractions = np.where(boxes.any(1, keepdims=True), boxes / np.tile(size, 2), [0, 0, 1, 1])
    row_weights = _compute_cell_weights(fractions[:, 1], fractions[:, 3], row_count)
    column_weights = _compute_cell_weights(fractions[:, 0], fractions[:, 2], column_count)
    weights = row_weights[:, :, None] * column_weights[:, None, :]
    return weights.reshape(len(boxes), row_count * column_count) @ feature_map.reshape(-1, feature_dim)


def _compute_cell_weights(starts: FloatArray, ends: FloatArray, cell_count: int) -> FloatArray:
    """Return the fraction of each span in each cell. An empty span has weight 1 in its enclosing cell."""
    starts = np.clip(starts * cell_count, 0, cell_count - _MIN_SPAN_LENGTH)[:, None]
    ends = np.maximum(ends[:, None] * cell_count, starts + _MIN_SPAN_LENGTH)
    edges = np.arange(cell_count)
    overlap = (np.minimum(ends, edges + 1) - np.maximum(starts, edges)).clip(0)
    return (overlap / overlap.sum(1, keepdims=True)).astype(np.float32)
