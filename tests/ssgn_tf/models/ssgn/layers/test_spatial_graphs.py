import numpy as np
import tensorflow as tf

from ssgn_tf.config import GraphConfig
from ssgn_tf.models.ssgn.layers.spatial_graphs import SpatialGraphs
from tests.ssgn_tf.models.ssgn import numpy_reference
from tests.ssgn_tf.models.ssgn.layers.factories import make_nodes

HIDDEN_DIM, IMAGE_SIZE = 8, [1000.0, 1000.0]
# Two adjacent boxes, a distant box, a nearby box that is too tall, and a missing box.
BOXES = np.array(
    [[10, 10, 50, 30], [60, 10, 100, 30], [900, 900, 940, 920], [10, 40, 50, 200], [0, 0, 0, 0]], np.float32
)
TOKEN_GRAPH = SpatialGraphs(GraphConfig(stages=(("tsg",),), edge_width=6), HIDDEN_DIM)
GRAPH_CONV = TOKEN_GRAPH.graph_layers["ocr_to_ocr"]
QUESTION, TOKENS = np.split(np.random.default_rng(0).normal(size=(8, HIDDEN_DIM)).astype(np.float32), [3])


def run_token_graph(tokens, boxes=BOXES):
    """Return the updated token states and the attention weights."""
    nodes, edge_outputs = TOKEN_GRAPH(
        nodes={"ocr": make_nodes(tokens)},
        question=make_nodes(QUESTION),
        boxes={"ocr": tf.constant(boxes[None])},
        image_size=tf.constant([IMAGE_SIZE]),
    )
    return nodes["ocr"].states.numpy(), edge_outputs["ocr_to_ocr_weights"][0].numpy()


def test_graph_conv_matches_equations_4_and_5():
    boxes = np.float32([10, 10, 50, 30] + np.arange(5)[:, None] * [45, 3, 45, 5])
    expected = numpy_reference.apply_graph_conv(
        GRAPH_CONV, "tsg", TOKENS, TOKENS, boxes, boxes, QUESTION, IMAGE_SIZE
    )
    states, weights = run_token_graph(TOKENS, boxes)
    np.testing.assert_allclose(states, expected, atol=1e-4)
    np.testing.assert_allclose(weights.sum(1), 1, atol=1e-6)


def test_pruned_sender_does_not_affect_receiver():
    tokens, boxes = TOKENS.copy(), BOXES.copy()
    tokens[2:] *= -100
    boxes[2] -= 200
    np.testing.assert_array_equal(run_token_graph(tokens, boxes)[0][:2], run_token_graph(TOKENS)[0][:2])


def test_connected_sender_affects_receiver():
    tokens = TOKENS.copy()
    tokens[1] *= -1
    assert np.abs(run_token_graph(tokens)[0][0] - run_token_graph(TOKENS)[0][0]).max() > 0.1


def test_isolated_node_receives_no_message():
    states, weights = run_token_graph(TOKENS)
    np.testing.assert_array_equal(weights[2:], 0)
    expected = numpy_reference.apply_projection(GRAPH_CONV.self_projection, TOKENS[2:])
    np.testing.assert_allclose(states[2:], expected, atol=1e-5)


def test_zeroed_mode_retains_pruned_edges_with_zero_features():
    boxes = tf.constant(BOXES[None])
    graphs = SpatialGraphs(GraphConfig(stages=(), pruned_edges="zeroed"), HIDDEN_DIM)
    edges = graphs.build_edges("tsg", boxes, boxes, tf.constant([IMAGE_SIZE]))
    expected = [
        numpy_reference.compute_edge_features(receiver, sender)
        * numpy_reference.has_edge("tsg", receiver, sender, IMAGE_SIZE)
        for receiver in BOXES[:4]
        for sender in BOXES[:4]
    ]
    np.testing.assert_allclose(edges.features, expected, atol=1e-5)
    assert 0 < np.any(expected, 1).sum() < 16
