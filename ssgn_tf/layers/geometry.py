"""Edge features (Eq. 1) and edge pruning (Eq. 2, 3, 6 and 9), computed from bounding boxes.

A box tensor has shape `(..., 4)` and holds x1, y1, x2, y2 in pixels. An all-zero box means that the node has
no box. Functions of two boxes broadcast their arguments, and the receiver is the reference box.
"""

import math
from typing import Any, NamedTuple

from keras import ops

from ssgn_tf.config import GraphConfig, GraphName, Overlap, PruningConfig

Tensor = Any

_EPSILON = 1e-9  # Makes 0 / 0 equal 0 for zero-area boxes.


class Box(NamedTuple):
    """The four coordinates of a box tensor `(..., 4)`, each of shape `(...)`."""

    left: Tensor
    top: Tensor
    right: Tensor
    bottom: Tensor

    @classmethod
    def from_tensor(cls, boxes: Tensor) -> Box:
        """Unstack `boxes` `(..., 4)` into its coordinates."""
        return cls(*ops.unstack(boxes, 4, axis=-1))

    @property
    def width(self) -> Tensor:
        """The widths `(...)`, in pixels."""
        return self.right - self.left

    @property
    def height(self) -> Tensor:
        """The heights `(...)`, in pixels."""
        return self.bottom - self.top

    @property
    def area(self) -> Tensor:
        """The areas `(...)`, in square pixels."""
        return self.width * self.height

    @property
    def centre(self) -> tuple[Tensor, Tensor]:
        """The x and y coordinates of the centres, each `(...)`."""
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2


def has_box(boxes: Tensor) -> Tensor:
    """Return a boolean tensor `(...)` that is False for the all-zero entries of `boxes` `(..., 4)`."""
    return ops.any(ops.not_equal(boxes, 0), axis=-1)


def compute_edge_features(receiver_boxes: Tensor, sender_boxes: Tensor) -> Tensor:
    """Compute the sender's corners and area relative to the receiver's centre and size (Eq. 1).

    The receiver's width and height are clamped to at least one pixel, so zero-area boxes give finite values.

    Args:
        receiver_boxes: `(..., 4)`.
        sender_boxes: `(..., 4)`.

    Returns:
        A tensor of shape `(..., 5)`.
    """
    receiver, sender = Box.from_tensor(receiver_boxes), Box.from_tensor(sender_boxes)
    centre_x, centre_y = receiver.centre
    width, height = ops.maximum(receiver.width, 1.0), ops.maximum(receiver.height, 1.0)
    top_left = (sender.left - centre_x) / width, (sender.top - centre_y) / height
    bottom_right = (sender.right - centre_x) / width, (sender.bottom - centre_y) / height
    return ops.stack([*top_left, *bottom_right, sender.area / (width * height)], axis=-1)


def compute_signed_log(values: Tensor) -> Tensor:
    """Compute `sign(values) * log(1 + |values|)`."""
    return ops.sign(values) * ops.log1p(ops.abs(values))


def compute_pair_mask(receiver_boxes: Tensor, sender_boxes: Tensor) -> Tensor:
    """Compute the edges before pruning: every pair of nodes that both have a box.

    Args:
        receiver_boxes: `(batch_size, receiver_count, 4)`.
        sender_boxes: `(batch_size, sender_count, 4)`.

    Returns:
        A boolean tensor of shape `(batch_size, receiver_count, sender_count)`.
    """
    return has_box(receiver_boxes)[:, :, None] & has_box(sender_boxes)[:, None]


def compute_edge_mask(
    graph: GraphName, receiver_boxes: Tensor, sender_boxes: Tensor, image_size: Tensor, config: GraphConfig
) -> Tensor:
    """Compute the edges of `graph` after pruning (Eq. 3 for "otsg", Eq. 6 for "osg", Eq. 9 for "tsg").

    Args:
        graph: The graph whose pruning rule applies. It is not pruned unless `config.pruned` lists it.
        receiver_boxes: `(batch_size, receiver_count, 4)`.
        sender_boxes: `(batch_size, sender_count, 4)`.
        image_size: `(batch_size, 2)`, width and height in pixels.
        config: The pruning thresholds.

    Returns:
        A boolean tensor of shape `(batch_size, receiver_count, sender_count)`; False for a pruned edge.
    """
    pair_mask, pruning = compute_pair_mask(receiver_boxes, sender_boxes), config.pruning
    if graph not in config.pruned:
        return pair_mask
    receiver, sender = Box.from_tensor(receiver_boxes[:, :, None]), Box.from_tensor(sender_boxes[:, None])
    if graph == "tsg":
        return pair_mask & _compute_tsg_mask(receiver, sender, pruning)
    theta = pruning.otsg_theta if graph == "otsg" else pruning.osg_theta
    max_squared_distance = theta**2 * ops.sum(ops.square(image_size), axis=-1)[:, None, None]
    is_near = _compute_squared_centre_distance(receiver, sender) <= max_squared_distance
    if graph == "otsg":
        return pair_mask & (is_near | (compute_overlap_score("diou", receiver, sender) >= theta))
    return pair_mask & is_near & (compute_overlap_score(pruning.overlap, receiver, sender) <= pruning.epsilon)


def compute_overlap_score(measure: Overlap, first: Box, second: Box) -> Tensor:
    """Compute the DIoU of two boxes (Eq. 2), or the IoU, GIoU or CIoU that Table VIII compares it with."""
    intersection = _compute_intersection_area(*_compute_axis_overlaps(first, second))
    union = first.area + second.area - intersection
    iou = intersection / ops.maximum(union, _EPSILON)
    if measure == "iou":
        return iou
    enclosing_width = ops.maximum(first.right, second.right) - ops.minimum(first.left, second.left)
    enclosing_height = ops.maximum(first.bottom, second.bottom) - ops.minimum(first.top, second.top)
    if measure == "giou":
        enclosing_area = enclosing_width * enclosing_height
        return iou - (enclosing_area - union) / ops.maximum(enclosing_area, _EPSILON)
    squared_diagonal = _compute_squared_norm(enclosing_width, enclosing_height)
    diou = iou - _compute_squared_centre_distance(first, second) / ops.maximum(squared_diagonal, _EPSILON)
    if measure == "diou":
        return diou
    angle_difference = ops.arctan2(first.width, first.height) - ops.arctan2(second.width, second.height)
    aspect_penalty = ops.square(angle_difference * (2 / math.pi))
    return diou - ops.square(aspect_penalty) / ops.maximum(1 - iou + aspect_penalty, _EPSILON)


def compute_overlap_ratio(first: Box, second: Box) -> Tensor:
    """Compute the intersection area of two boxes, divided by the area of the smaller one."""
    intersection = _compute_intersection_area(*_compute_axis_overlaps(first, second))
    return intersection / ops.maximum(ops.minimum(first.area, second.area), _EPSILON)


def _compute_tsg_mask(receiver: Box, sender: Box, pruning: PruningConfig) -> Tensor:
    """Eq. 9: the boxes are near each other, have similar heights and are not duplicate detections."""
    x_overlap, y_overlap = _compute_axis_overlaps(receiver, sender)
    squared_gap = _compute_squared_norm(ops.minimum(x_overlap, 0.0), ops.minimum(y_overlap, 0.0))
    is_near = squared_gap <= pruning.alpha**2 * _compute_squared_norm(receiver.width, receiver.height)
    min_height, max_height = pruning.beta * receiver.height, pruning.gamma * receiver.height
    has_similar_height = (sender.height >= min_height) & (sender.height <= max_height)
    max_intersection = pruning.delta * ops.minimum(receiver.area, sender.area)
    is_distinct = _compute_intersection_area(x_overlap, y_overlap) <= max_intersection
    return is_near & has_similar_height & is_distinct


def _compute_axis_overlaps(first: Box, second: Box) -> tuple[Tensor, Tensor]:
    """Compute the overlap lengths along x and y. A negative value is the size of the gap."""
    return (
        ops.minimum(first.right, second.right) - ops.maximum(first.left, second.left),
        ops.minimum(first.bottom, second.bottom) - ops.maximum(first.top, second.top),
    )


def _compute_intersection_area(x_overlap: Tensor, y_overlap: Tensor) -> Tensor:
    return ops.relu(x_overlap) * ops.relu(y_overlap)


def _compute_squared_centre_distance(first: Box, second: Box) -> Tensor:
    (first_x, first_y), (second_x, second_y) = first.centre, second.centre
    return _compute_squared_norm(first_x - second_x, first_y - second_y)


def _compute_squared_norm(x: Tensor, y: Tensor) -> Tensor:
    return ops.square(x) + ops.square(y)
