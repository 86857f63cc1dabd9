"""Soft counts of the objects that each word matches, for phrases such as "exactly two". Not in the paper."""

from keras import ops

from ssgn_tf.layers.basic import BuiltLayer, dense
from ssgn_tf.layers.geometry import Tensor
from ssgn_tf.layers.packing import Nodes
from ssgn_tf.layers.stored_names import keep_stored_names
from ssgn_tf.models.graph_vqa.layers.scene_edges import CONTACT_DIM, CONTAINS_INDEX

# The highest count that each thermometer code distinguishes.
_MAX_SCENE_COUNT = 8
_MAX_COUNT_PER_CONTAINER = 6
_MAX_DERIVED_COUNT = 3

_RELATION_COUNT = CONTACT_DIM - CONTAINS_INDEX - 1  # The contact flags other than containment.
_DERIVED_CODE_DIM = _MAX_DERIVED_COUNT * (2 * _MAX_COUNT_PER_CONTAINER - 1 + 2 * _RELATION_COUNT)


@keep_stored_names(count_dense="read")
class CountFeatures(BuiltLayer):
    """Adds count information to the pair features that `Readout` receives.

    Args:
        hidden_dim: The size of the word states.
    """

    def __init__(self, hidden_dim: int) -> None:
        super().__init__()
        self.count_dense = dense(_MAX_SCENE_COUNT + _DERIVED_CODE_DIM, hidden_dim)

    def call(
        self, *, words: Nodes, weights: Tensor, contacts: Tensor, pair_sums: list[Tensor]
    ) -> list[Tensor]:
        """Compute four features `(row_count, hidden_dim)` per word, which replace the paper's two.

        They are the two `pair_sums`, scaled down; the product of the word's state and its object sum; and
        the word's state, gated by its counts.

        Args:
            words: The word states.
            weights: `(batch_size, word_count, object_count)`, the matching weights.
            contacts: From `compute_contact_features`.
            pair_sums: From `sum_pair_features`.
        """
        count_codes = words.packing.pack(_encode_match_counts(weights, ops.cast(contacts, weights.dtype)))
        word_sums, object_sums = pair_sums
        gated_words = words.states * (1 + 2 * self.count_dense(2 * count_codes - 1))
        return [0.1 * word_sums, 0.3 * object_sums, 0.3 * object_sums * words.states, gated_words]


def _encode_match_counts(weights: Tensor, contacts: Tensor) -> Tensor:
    """Encode each word's soft counts as thermometer codes `(batch_size, word_count, code_dim)`.

    The counts are: the matches in the scene; the containers with at least n matches, and with exactly n; and
    the matches with, and without, each other contact relation.
    """
    object_flags = ops.max(contacts, axis=2)
    is_container = object_flags[:, None, :, CONTAINS_INDEX, None]
    has_relation = object_flags[..., CONTAINS_INDEX + 1 :]
    counts_per_container = ops.matmul(weights, ops.swapaxes(contacts[..., CONTAINS_INDEX], 1, 2))
    container_codes = _encode_thermometer(counts_per_container, _MAX_COUNT_PER_CONTAINER)
    # Index n holds the number of containers with more than n matches, and with at least n, respectively.
    more_than_counts = ops.sum(container_codes * is_container, axis=2)
    container_count = ops.sum(is_container, axis=2) + ops.zeros_like(more_than_counts[..., :1])
    at_least_counts = ops.concatenate([container_count, more_than_counts[..., :-1]], axis=-1)
    relation_counts = ops.matmul(weights, ops.concatenate([has_relation, 1 - has_relation], axis=-1))
    derived_counts = ops.concatenate(
        [more_than_counts[..., :-1], at_least_counts - more_than_counts, relation_counts], axis=-1
    )
    derived_codes = ops.reshape(
        _encode_thermometer(derived_counts, _MAX_DERIVED_COUNT), [*ops.shape(weights)[:2], _DERIVED_CODE_DIM]
    )
    scene_codes = _encode_thermometer(ops.sum(weights, axis=2), _MAX_SCENE_COUNT)
    return ops.concatenate([scene_codes, derived_codes], axis=-1)


def _encode_thermometer(counts: Tensor, max_count: int) -> Tensor:
    """Compute soft flags `(..., max_count)` for `counts >= 1`, `counts >= 2`, and so on."""
    return ops.sigmoid(4 * (counts[..., None] - ops.cast(ops.arange(max_count), counts.dtype) - 0.5))
