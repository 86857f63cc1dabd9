"""SSGN's additional outputs of the `explain` signatures: the network's nodes and edges."""

from collections.abc import Mapping

import tensorflow as tf

from ssgn_tf.config import GraphConfig
from ssgn_tf.preprocessing.node_selection import NO_SOURCE, NodeBatch


def get_node_outputs(
    tokens: NodeBatch, objects: NodeBatch, copied_indices: tf.Tensor
) -> dict[str, tf.Tensor]:
    """Name the node tensors as the signature does.

    Args:
        tokens: The OCR nodes.
        objects: The object nodes.
        copied_indices: `(batch_size, step_count)`, the OCR node that each step copied; negative for none.
    """
    return {
        "copied_nodes": tf.maximum(copied_indices, NO_SOURCE),
        "ocr_nodes": tokens.text,
        "ocr_node_boxes": tokens.boxes,
        "ocr_node_count": tokens.count,
        "ocr_node_source": tokens.source,
        "ocr_node_joined": tokens.is_joined,
        "object_nodes": objects.text,
        "object_node_boxes": objects.boxes,
        "object_node_count": objects.count,
    }


def get_edge_outputs(graphs: Mapping[str, tf.Tensor], config: GraphConfig) -> dict[str, tf.Tensor]:
    """Return each edge set's mask and float32 weights, `(batch_size, receiver_count, sender_count)`.

    The mask excludes the edges that soft pruning dropped.
    """
    outputs = {}
    for name in (key.removesuffix("_mask") for key in graphs if key.endswith("_mask")):
        mask, weights = graphs[f"{name}_mask"], tf.cast(graphs[f"{name}_weights"], tf.float32)
        outputs[f"{name}_mask"] = mask if config.soft_pruning is None else weights > 0
        outputs[f"{name}_weights"] = weights
    return outputs
