"""Conversion and validation of boxes, which are x1, y1, x2, y2 in pixels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from data_tfrecord import limits
from data_tfrecord.errors import InputError
from data_tfrecord.example import FloatArray


def compute_bounding_box(points: ArrayLike) -> FloatArray:
    """Return the `(4,)` bounding box of x, y points, given with shape `(n, 2)` or `(2 * n,)`."""
    pairs = np.asarray(points, np.float32).reshape(-1, 2)
    return np.concatenate([pairs.min(0), pairs.max(0)])


def rescale_boxes(boxes: ArrayLike, source_size: Sequence[float], target_size: Sequence[float]) -> FloatArray:
    """Convert boxes from one image size to another.

    Corners are sorted, because the benchmarks' files have words of negative width. Coordinates are rounded
    to 0.01 pixel, which removes the floating-point error of a round trip through fractions.

    Args:
        boxes: `(n, 4)`.
        source_size: The width and height that `boxes` refer to; `(1, 1)` for fractions.
        target_size: The width and height that the result refers to.

    Returns:
        `(n, 4)`.
    """
    corners = np.asarray(boxes, np.float64).reshape(-1, 2, 2) * np.divide(target_size, source_size)
    return np.sort(corners, 1).reshape(-1, 4).round(2).astype(np.float32)


def validate_box_scale(boxes: FloatArray, width: int, height: int) -> None:
    """Raise `InputError` if `boxes`, of shape `(n, 4)`, are not in pixels of a `width` x `height` image."""
    if not boxes.any():
        return
    size = np.array([width, height] * 2)
    tolerance = limits.BOX_TOLERANCE_FRACTION * size + limits.BOX_TOLERANCE_PIXELS
    is_outside = ((boxes < -tolerance) | (boxes > size + tolerance)).any(1)
    if is_outside.any():
        index = int(is_outside.argmax())
        coordinates = ", ".join(f"{coordinate:g}" for coordinate in boxes[index])
        raise InputError(
            f"box [{coordinates}] of entry {index} is outside the {width} x {height} image: "
            "the boxes are on another scale than 'width' and 'height'"
        )
    extent = boxes[:, 2:].max(0)
    for scale in limits.NORMALIZED_BOX_SCALES:
        fills_scale = limits.MIN_SCALE_FILL_RATIO * scale <= extent.min() and extent.max() <= scale
        is_image_larger = min(width, height) >= limits.MIN_IMAGE_TO_SCALE_RATIO * scale
        if fills_scale and is_image_larger and len(boxes) >= limits.MIN_BOXES_FOR_SCALE_DETECTION:
            raise InputError(
                f"the boxes look normalized to a scale of 0 to {scale:,}, "
                f"but the image is {width} x {height}; convert them to pixels"
            )
