"""Convert one row of the `explain` outputs to the nodes and edges that a page draws."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from data_tfrecord.example import Example
from serving.answers import ExampleOutputs
from ssgn_tf.models.ssgn.layers.spatial_graphs import EDGE_SETS

MAX_DRAWN_EDGES = 400  # Per graph, for the connected and the pruned pairs separately.
MAX_MATCHING_WORDS, MAX_MATCHING_OBJECTS = 64, 128
PRUNED_WEIGHT = -1

_EDGES_PER_COPIED_WORD = 12

Array = NDArray[Any]
GraphData = dict[str, Any]


def build_graph_data(example: Example, outputs: ExampleOutputs) -> GraphData:
    """Build the JSON-serializable drawing data of one example.

    Args:
        example: The example that the model answered.
        outputs: Its row of the `explain` outputs.

    Returns:
        `nodes`, a list of `[text, x1, y1, x2, y2]` whose first `object_count` entries are objects. SSGN adds
        `graphs` and two lists of node indices: `copied_nodes`, and `joined_nodes`, which continue the
        previous node's word. Graph VQA adds `parse` and `matching`.
    """
    return _build_matching_data(example, outputs) if "matching" in outputs else _build_spatial_data(outputs)


def build_layout_data(example: Example) -> GraphData:
    """Build the drawing data of a page that has no answer yet: its objects and OCR entries, and no graphs."""
    object_nodes, ocr_nodes = (
        _format_nodes(regions.texts, regions.boxes) for regions in (example.objects, example.ocr)
    )
    return {"nodes": object_nodes + ocr_nodes, "object_count": len(object_nodes), "graphs": {}}


def _build_matching_data(example: Example, outputs: ExampleOutputs) -> GraphData:
    parse, objects = example.parse, example.objects
    word_count, object_count = min(len(parse), MAX_MATCHING_WORDS), min(len(objects), MAX_MATCHING_OBJECTS)
    return {
        "nodes": _format_nodes(objects.texts, objects.boxes),
        "object_count": len(objects),
        "parse": list(zip(parse.words, parse.heads, parse.relations, strict=True)),
        "matching": _round_values(outputs["matching"][:word_count, :object_count]),
    }


def _build_spatial_data(outputs: ExampleOutputs) -> GraphData:
    counts = {node_type: int(outputs[f"{node_type}_node_count"]) for node_type in ("object", "ocr")}
    texts = [
        text.decode() for node_type, count in counts.items() for text in outputs[f"{node_type}_nodes"][:count]
    ]
    boxes = np.concatenate(
        [outputs[f"{node_type}_node_boxes"][:count] for node_type, count in counts.items()]
    )
    box_mask = boxes.any(1)
    node_indices = dict(zip(counts, np.split(np.arange(len(texts)), [counts["object"]]), strict=True))
    copy_mask = outputs["copied_nodes"] >= 0
    copied_indices = node_indices["ocr"][outputs["copied_nodes"][copy_mask]]

    def get_edge_weights(receiver_type: str, sender_type: str) -> Array:
        """Return `(receiver_count, sender_count)` weights, with `PRUNED_WEIGHT` for a pruned edge."""
        name = f"{sender_type}_to_{receiver_type}"
        unpadded = np.s_[: counts[receiver_type], : counts[sender_type]]
        return np.where(
            outputs[f"{name}_mask"][unpadded], outputs[f"{name}_weights"][unpadded], PRUNED_WEIGHT
        )

    graphs = {
        graph_name: _build_graph(
            node_indices[row_type],
            node_indices[column_type],
            get_edge_weights(row_type, column_type),
            get_edge_weights(column_type, row_type).T,
            box_mask,
            copied_indices,
        )
        for graph_name, ((row_type, column_type), *_) in EDGE_SETS.items()
        if f"{column_type}_to_{row_type}_mask" in outputs
    }
    joined_indices = np.flatnonzero(outputs.get("ocr_node_joined", ())[: counts["ocr"]])
    return {
        "nodes": _format_nodes(texts, boxes),
        "object_count": counts["object"],
        "joined_nodes": node_indices["ocr"][joined_indices].tolist(),
        "copied_nodes": copied_indices.tolist(),
        "graphs": graphs,
    }


def _build_graph(
    row_nodes: Array,
    column_nodes: Array,
    incoming_weights: Array,
    outgoing_weights: Array,
    box_mask: Array,
    copied_indices: Array,
) -> GraphData:
    """Merge the two directions of each node pair into one undirected edge, and sample those to draw.

    Args:
        row_nodes: `(row_count,)` node indices.
        column_nodes: `(column_count,)` node indices; the same object as `row_nodes` in OSG and TSG.
        incoming_weights: `(row_count, column_count)`, from the column's node to the row's.
        outgoing_weights: `(row_count, column_count)`, from the row's node to the column's.
        box_mask: `(node_count,)`; False for a node without a box, which has no edges.
        copied_indices: The indices of the copied nodes.

    Returns:
        `edges` as `[row node, column node, incoming weight, outgoing weight]`, and `pruned_edges` as pairs.
        `sparsity`, `weight_sums` and the counts cover every edge, drawn or not.
    """
    pair_mask = box_mask[row_nodes, None] & box_mask[column_nodes]
    directed_edge_count = (incoming_weights != PRUNED_WEIGHT).sum()
    sparsity = 100 * (1 - directed_edge_count / pair_mask.sum()) if pair_mask.any() else None
    if row_nodes is column_nodes:
        pair_mask = np.triu(pair_mask)
    distinct_mask = row_nodes[:, None] != column_nodes
    pair_weights = np.where(pair_mask, incoming_weights.clip(0) + outgoing_weights.clip(0) * distinct_mask, 0)
    weight_sums = np.zeros(len(box_mask))
    weight_sums[row_nodes] += pair_weights.sum(1)
    weight_sums[column_nodes] += pair_weights.sum(0, where=distinct_mask)

    max_weights = np.maximum(incoming_weights, outgoing_weights)
    rows, columns = np.nonzero(pair_mask & (max_weights != PRUNED_WEIGHT))
    edges = np.stack([row_nodes[rows], column_nodes[columns]], 1)
    selection = _select_top_edges(edges, max_weights[rows, columns], copied_indices)
    edge_weights = np.stack([incoming_weights[rows, columns], outgoing_weights[rows, columns]], 1)

    rows, columns = np.nonzero(pair_mask & (max_weights == PRUNED_WEIGHT))
    sample = np.random.default_rng(0).choice(len(rows), min(len(rows), MAX_DRAWN_EDGES), replace=False)
    return {
        "sparsity": sparsity,
        "weight_sums": _round_values(weight_sums),
        "edges": [
            (*pair, *weights)
            for pair, weights in zip(
                edges[selection].tolist(), _round_values(edge_weights[selection]), strict=True
            )
        ],
        "edge_count": len(edges),
        "pruned_edges": np.stack([row_nodes[rows[sample]], column_nodes[columns[sample]]], 1).tolist(),
        "pruned_count": len(rows),
    }


def _select_top_edges(edges: Array, weights: Array, copied_indices: Array) -> Array:
    """Return at most `MAX_DRAWN_EDGES` indices into `edges`, including each copied node's top edges."""
    if len(edges) <= MAX_DRAWN_EDGES:
        return np.arange(len(edges))
    priorities = weights.copy()
    for node_index in set(copied_indices.tolist()):
        incident_indices = np.flatnonzero((edges == node_index).any(1))
        priorities[incident_indices[np.argsort(-weights[incident_indices])[:_EDGES_PER_COPIED_WORD]]] = np.inf
    return np.argpartition(-priorities, MAX_DRAWN_EDGES)[:MAX_DRAWN_EDGES]


def _format_nodes(texts: Sequence[str], boxes: Array) -> list[list[Any]]:
    return [[text, *box] for text, box in zip(texts, _round_values(boxes, 1), strict=True)]


def _round_values(values: ArrayLike, digits: int = 4) -> Any:
    return np.nan_to_num(np.asarray(values, np.float64)).round(digits).tolist()
