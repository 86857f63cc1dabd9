"""Scores for the transition from the last copied OCR token to each other token. Not in the paper."""

from typing import NamedTuple

from keras import ops

from ssgn_tf.layers.backend import gather
from ssgn_tf.layers.basic import BuiltLayer, dense
from ssgn_tf.layers.geometry import Box, Tensor, compute_signed_log, has_box

_FEATURE_DIM = 19  # 6 order flags and 13 geometric features
_KEY_DIM = 32


class OcrLayout(NamedTuple):
    """The inputs of `TransitionScorer` that are constant during decoding.

    Attributes:
        boxes: `(batch_size, ocr_count, 4)`.
        first_occurrence_indices: `(batch_size, ocr_count)`, the index of the first token with the same text.
    """

    boxes: Tensor
    first_occurrence_indices: Tensor


class TransitionScorer(BuiltLayer):
    """An additive term for the pointer logits of Eq. 11, from the order and geometry of token pairs.

    With a few thousand training answers, a dot product of states does not learn to copy the next word to the
    right. This small network over pair features does.

    Args:
        hidden_dim: The size of the decoder's states.
    """

    def __init__(self, hidden_dim: int) -> None:
        super().__init__()
        self.key = dense(_FEATURE_DIM, _KEY_DIM, "relu")
        self.query = dense(hidden_dim, _KEY_DIM)

    def call(
        self, states: Tensor, *, previous_indices: Tensor, history_indices: Tensor, layout: OcrLayout
    ) -> Tensor:
        """Score every OCR token as the next one to copy.

        Args:
            states: `(batch_size, step_count, hidden_dim)`, the decoder's outputs.
            previous_indices: `(batch_size, step_count)`, the OCR index that the previous step copied, or a
                negative value if it copied nothing.
            history_indices: `(batch_size, step_count, history_length)`, the OCR indices that all earlier
                steps copied. Negative values are ignored.
            layout: The boxes and duplicates of the OCR tokens.

        Returns:
            A tensor of shape `(batch_size, step_count, ocr_count)`; 0 where `previous_indices` is negative.
        """
        text_ids = layout.first_occurrence_indices
        batch_size, ocr_count = ops.shape(text_ids)
        batch_offsets = ops.arange(batch_size, dtype="int32")[:, None] * ocr_count
        flat_previous_indices = batch_offsets + ops.maximum(previous_indices, 0)
        flat_text_ids = ops.reshape(text_ids, [-1])
        copied_text_ids = gather(flat_text_ids, batch_offsets[:, None] + ops.maximum(history_indices, 0))
        copied_text_ids = ops.where(history_indices < 0, -1, copied_text_ids)
        index_offsets = ops.arange(ocr_count, dtype="int32") - previous_indices[..., None]
        previous_text_ids = gather(flat_text_ids, flat_previous_indices)
        equals_previous_text = ops.equal(previous_text_ids[..., None], text_ids[:, None])
        equals_copied_text = ops.any(ops.equal(copied_text_ids[..., None], text_ids[:, None, None]), axis=2)
        order_flags = [
            *(ops.equal(index_offsets, offset) for offset in (1, 2, -1)),
            index_offsets > 0,
            equals_previous_text,
            equals_copied_text,
        ]
        previous_boxes = gather(ops.reshape(layout.boxes, [-1, 4]), flat_previous_indices)
        geometric_features = _compute_geometric_features(previous_boxes[:, :, None], layout.boxes[:, None])
        features = ops.concatenate(
            [ops.cast(ops.stack(order_flags, axis=-1), "float32"), geometric_features], axis=-1
        )
        # A dense layer takes one op on a matrix, and about ten on a tensor of higher rank.
        keys = self.key(ops.reshape(features, [-1, _FEATURE_DIM]))
        queries = self.query(ops.reshape(states, [-1, states.shape[-1]]))
        products = ops.reshape(keys, [-1, ocr_count, _KEY_DIM]) * ops.expand_dims(queries, 1)
        scores = ops.reshape(ops.sum(products, axis=-1), ops.shape(index_offsets))
        return scores * ops.cast(previous_indices >= 0, scores.dtype)[..., None]


def _compute_geometric_features(previous_boxes: Tensor, candidate_boxes: Tensor) -> Tensor:
    """Compute 6 log-scaled offsets in units of the previous box's height, their magnitudes, and a box flag.

    All 13 features are 0 unless both tokens have a box.
    """
    previous, candidate = Box.from_tensor(previous_boxes), Box.from_tensor(candidate_boxes)
    (previous_x, previous_y), (candidate_x, candidate_y) = previous.centre, candidate.centre
    offsets = [
        candidate.left - previous.right,
        candidate.top - previous.bottom,
        candidate.left - previous.left,
        candidate_x - previous_x,
        candidate_y - previous_y,
        candidate.height - previous.height,
    ]
    log_offsets = compute_signed_log(
        ops.stack(offsets, axis=-1) / ops.maximum(previous.height, 1.0)[..., None]
    )
    box_mask = ops.cast(has_box(previous_boxes) & has_box(candidate_boxes), "float32")[..., None]
    return ops.concatenate([log_offsets * box_mask, ops.abs(log_offsets) * box_mask, box_mask], axis=-1)
