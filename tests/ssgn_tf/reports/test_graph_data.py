import numpy as np
import pytest

from ssgn_tf.reports.graph_data import MAX_DRAWN_EDGES, build_graph_data


def build_token_graph(weights, copied_index=-1):
    """Build the TSG of an `explain` row with no objects. A weight of 0 denotes a pruned edge."""
    word_count = len(weights)
    outputs = {
        "ocr_nodes": np.array([b"word"] * word_count + [b"padding"], object),
        "ocr_node_boxes": np.ones((word_count + 1, 4)),
        "ocr_node_count": word_count,
        "object_nodes": np.array([b""], object),
        "object_node_boxes": np.zeros((1, 4)),
        "object_node_count": 0,
        "copied_nodes": np.array([copied_index, -1]),
        "ocr_to_ocr_mask": np.pad(weights, (0, 1)) > 0,
        "ocr_to_ocr_weights": np.pad(weights, (0, 1)),
    }
    return build_graph_data(None, outputs)["graphs"]["tsg"]


def test_graph_of_three_words_matches_expected_values():
    graph = build_token_graph([[0.25, 0.75, 0], [0.4, 0, 0.6], [0, 0, 0]])
    assert graph["edges"] == [(0, 0, 0.25, 0.25), (0, 1, 0.75, 0.4), (1, 2, 0.6, -1)]
    assert sorted(graph["pruned_edges"]) == [[0, 2], [1, 1], [2, 2]]
    assert graph["weight_sums"] == [0.25 + 0.75 + 0.4, 0.75 + 0.4 + 0.6, 0.6]
    assert graph["sparsity"] == pytest.approx(100 * 5 / 9)


def test_large_graph_includes_strongest_edges_and_edges_of_copied_word():
    weights = np.random.default_rng(0).uniform(0.1, 0.5, (100, 100))
    weights[7] = weights[:, 7] = 0.001
    weights[50:, 50:], weights[3, 90] = 0, 0.9
    graph = build_token_graph(weights, copied_index=7)
    assert (graph["edge_count"], graph["pruned_count"]) == (5050 - 1275, 1275)
    assert len(graph["edges"]) == len(graph["pruned_edges"]) == MAX_DRAWN_EDGES
    assert sum(7 in edge[:2] for edge in graph["edges"]) == 12
    assert (3, 90, 0.9) in [edge[:3] for edge in graph["edges"]]
    assert graph["sparsity"] == 25
