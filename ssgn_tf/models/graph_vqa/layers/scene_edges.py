"""The edge features of Graph VQA's scene graph.

Each function of object pairs returns `(batch_size, receiver_count, sender_count, ...)`, where receivers and
senders are both the scene's objects.
"""

from keras import ops

from ssgn_tf.layers.geometry import Box, Tensor

OFFSET_DIM = 4
CONTACT_DIM = 13
CONTAINS_INDEX = 1  # The contact flag that is set when the receiver contains the sender.

_OFFSET_SCALE = 6**0.5  # Gives the difference of two uniform values in [0, 1] a variance of 1.
_HALF_DECAY_OFFSET = 0.02  # The offset, as a fraction of the image side, at which its inverse is 0.5.
_CONTACT_TOLERANCE_PIXELS = 1.5


def compute_offset_features(boxes: Tensor, image_size: Tensor) -> Tensor:
    """Compute the x and y offsets from the receiver's centre to the sender's, and their bounded inverses.

    Args:
        boxes: `(batch_size, object_count, 4)`.
        image_size: `(batch_size, 2)`. Offsets are fractions of the image's width and height.

    Returns:
        `OFFSET_DIM` features per pair.
    """
    centres = (boxes[..., :2] + boxes[..., 2:]) / 2 / image_size[:, None]
    offsets = centres[:, None] - centres[:, :, None]
    inverses = _HALF_DECAY_OFFSET / (_HALF_DECAY_OFFSET + ops.abs(offsets))
    return ops.concatenate([offsets * _OFFSET_SCALE, inverses], axis=-1)


def compute_depth_order(depths: Tensor) -> Tensor:
    """Return 1 where the sender has the smaller of `depths` `(batch_size, object_count, 1)`, else -1."""
    return ops.where(depths[:, None] < depths[:, :, None], 1.0, -1.0)


def compute_distinct_pair_mask(object_mask: Tensor) -> Tensor:
    """Return True for each pair of two different objects in `object_mask` `(batch_size, object_count)`."""
    indices = ops.arange(ops.shape(object_mask)[1])
    return object_mask[:, :, None] & object_mask[:, None] & ops.not_equal(indices[:, None], indices)


def compute_contact_features(boxes: Tensor, pair_mask: Tensor) -> Tensor:
    """Compute `CONTACT_DIM` binary spatial relations for each pair. This is not in the paper.

    | Index | The receiver ... |
    |---|---|
    | 0, 1 | is inside the sender; contains it |
    | 2, 3 | is above the sender; is below it |
    | 4, 5 | is directly on top of the sender; is directly under it |
    | 6 | is inside a third object that also contains the sender |
    | 7 to 10 | is inside the sender and touches its left, top, right or bottom border |
    | 11, 12 | is inside the sender and touches any border; touches a corner |

    Args:
        boxes: `(batch_size, object_count, 4)`.
        pair_mask: `(batch_size, object_count, object_count)`. The other pairs get all 0.
    """
    receiver, sender = Box.from_tensor(boxes[:, :, None]), Box.from_tensor(boxes[:, None])
    margins = (
        receiver.left - sender.left,
        receiver.top - sender.top,
        sender.right - receiver.right,
        sender.bottom - receiver.bottom,
    )
    min_margin = ops.min(ops.stack(margins), axis=0)
    is_inside = pair_mask & (min_margin >= 0) & (sum(margins) > 0)
    containment = ops.cast(is_inside, "float32")
    has_common_container = pair_mask & (ops.matmul(containment, ops.swapaxes(containment, 1, 2)) > 0)
    touches_border = [is_inside & (margin < _CONTACT_TOLERANCE_PIXELS) for margin in margins]
    touches_any_border = is_inside & (min_margin < _CONTACT_TOLERANCE_PIXELS)
    touches_corner = (touches_border[0] | touches_border[2]) & (touches_border[1] | touches_border[3])
    overlaps_in_x = ops.minimum(receiver.right, sender.right) > ops.maximum(receiver.left, sender.left)
    is_above = pair_mask & overlaps_in_x & (sender.top >= receiver.bottom)
    is_on_top = is_above & (sender.top - receiver.bottom < _CONTACT_TOLERANCE_PIXELS)
    directed_flags = [
        flag
        for relation in (is_inside, is_above, is_on_top)
        for flag in (relation, ops.swapaxes(relation, 1, 2))
    ]
    flags = [*directed_flags, has_common_container, *touches_border, touches_any_border, touches_corner]
    return ops.cast(ops.stack(flags, axis=-1), "float32")
