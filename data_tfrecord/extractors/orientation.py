"""Map pixels and boxes between an input image and its upright frame.

A `rotation` is 0, 90, 180 or 270: the clockwise angle in degrees by which the input's text is rotated.
"""

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from data_tfrecord.example import Example, FloatArray


def rotate_upright(image: Image.Image, rotation: int) -> Image.Image:
    """Return `image` rotated counterclockwise by `rotation` degrees, so that its text is upright."""
    return image.rotate(rotation, expand=True) if rotation else image


def restore_boxes(boxes: ArrayLike, example: Example) -> FloatArray:
    """Map boxes from the upright frame of `example` to its input image.

    Args:
        boxes: `(..., 4)`, in pixels. An all-zero box means "no box" and stays all zero.
        example: The example whose `width`, `height` and `rotation` define the upright frame.

    Returns:
        The boxes on the input image, with the shape of `boxes`.
    """
    return rotate_boxes(boxes, (example.width, example.height), -example.rotation)


def rotate_size(size: tuple[int, int], angle: int) -> tuple[int, int]:
    """Return the width and height of an image of `size` after a rotation by `angle`, a multiple of 90."""
    return (size[1], size[0]) if angle % 180 else size


def rotate_points(points: ArrayLike, size: tuple[int, int], angle: int) -> FloatArray:
    """Map `(..., 2)` points on an image of `size` to that image rotated counterclockwise by `angle`."""
    rotated = np.asarray(points, np.float32)
    for _ in range(angle // 90 % 4):
        rotated = np.stack([rotated[..., 1], size[0] - rotated[..., 0]], -1)
        size = rotate_size(size, 90)
    return rotated


def rotate_boxes(boxes: ArrayLike, size: tuple[int, int], angle: int) -> FloatArray:
    """Map `(..., 4)` boxes on an image of `size` to that image rotated counterclockwise by `angle`."""
    boxes = np.asarray(boxes, np.float32)
    corners = np.sort(rotate_points(boxes.reshape(-1, 2, 2), size, angle), 1).reshape(boxes.shape)
    return np.where(boxes.any(-1, keepdims=True), corners, boxes)
