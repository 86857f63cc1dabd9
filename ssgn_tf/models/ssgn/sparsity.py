"""Sparsity ratios: the percentage of node pairs that SSGN's graphs prune."""

import math
from collections.abc import Iterable
from statistics import fmean

import tensorflow as tf

from data_tfrecord.example import Example
from ssgn_tf.layers import geometry
from ssgn_tf.models.ssgn.backbone import SSGNNetwork
from ssgn_tf.models.ssgn.config import SSGNConfig
from ssgn_tf.models.ssgn.explain_outputs import get_edge_outputs
from ssgn_tf.models.ssgn.layers.spatial_graphs import EDGE_SETS
from ssgn_tf.models.ssgn.preprocessor import SSGNPreprocessor
from ssgn_tf.preprocessing.batching import SERIALIZED_SIGNATURE, iter_serialized_batches


def compute_model_sparsity(
    config: SSGNConfig, preprocessor: SSGNPreprocessor, backbone: SSGNNetwork, examples: Iterable[Example]
) -> dict[str, float | None]:
    """Compute the mean sparsity ratio over `examples` of each graph in `config`, including soft pruning.

    Returns:
        A percentage for each graph, or None if no example has a pair of its nodes.
    """
    graphs = [graph for stage in config.graph.stages for graph in stage]

    @tf.function(input_signature=SERIALIZED_SIGNATURE, autograph=False)
    def compute_ratios(serialized: tf.Tensor) -> dict[str, tf.Tensor]:
        inputs = preprocessor(preprocessor.parse(serialized)).inputs
        edge_outputs = get_edge_outputs(backbone.encode(inputs)[1], config.graph)
        ratios: dict[str, tf.Tensor] = {}
        for graph in graphs:
            receivers, senders = EDGE_SETS[graph][0]
            edge_mask = edge_outputs[f"{senders}_to_{receivers}_mask"]
            ratios[graph] = compute_pruned_percent(
                edge_mask, inputs[f"{receivers}_boxes"], inputs[f"{senders}_boxes"]
            )
        return ratios

    batches = [compute_ratios(serialized) for _, serialized in iter_serialized_batches(examples)]
    return {
        graph: compute_mean_ratio(ratio for batch in batches for ratio in batch[graph].numpy())
        for graph in graphs
    }


def compute_pruned_percent(edge_mask: tf.Tensor, receivers: tf.Tensor, senders: tf.Tensor) -> tf.Tensor:
    """Compute each example's percentage of pruned pairs, `(batch_size,)`; NaN for an example with no pair.

    Args:
        edge_mask: `(batch_size, receiver_count, sender_count)`.
        receivers: `(batch_size, receiver_count, 4)` boxes.
        senders: `(batch_size, sender_count, 4)` boxes.
    """
    pair_count = tf.math.count_nonzero(geometry.compute_pair_mask(receivers, senders), [1, 2])
    return 100 * (1 - tf.math.count_nonzero(edge_mask, [1, 2]) / pair_count)


def compute_mean_ratio(ratios: Iterable[float]) -> float | None:
    """Return the mean of the `ratios` that are not NaN, or None if there are none."""
    defined_ratios = [ratio for ratio in ratios if not math.isnan(ratio)]
    return fmean(defined_ratios) if defined_ratios else None
