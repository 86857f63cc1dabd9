import numpy as np
import pytest
import tensorflow as tf

from ssgn_tf.config import GraphConfig
from ssgn_tf.layers.graph_layer import Edges
from ssgn_tf.models.ssgn.layers.graph_attention import GraphAttention
from tests.ssgn_tf.models.ssgn.layers.factories import make_nodes
from tests.ssgn_tf.models.ssgn.numpy_reference import apply_dense, apply_layer_norm, softmax


@pytest.mark.parametrize(
    ("soft_pruning", "compute_threshold"),
    [(None, np.min), (0.1, lambda _: 0.1), ("median", np.median), ("mean", np.mean)],
)
def test_weights_and_states_match_a_numpy_gat(soft_pruning, compute_threshold):
    rng = np.random.default_rng(0)
    receivers, senders = rng.normal(size=(5, 8)), rng.normal(size=(9, 8))
    edge_mask = np.arange(9) < np.array([[9], [6], [3], [1], [0]])
    layer = GraphAttention(GraphConfig(layer="gat", soft_pruning=soft_pruning), 8)
    edges = Edges(tf.constant(edge_mask[None]), None, None)
    states, weights = layer(
        receivers=make_nodes(receivers), senders=make_nodes(senders), edges=edges, question=None
    )

    receiver_states, sender_states = (
        apply_dense(layer.transform, receivers),
        apply_dense(layer.transform, senders),
    )
    sender_scores = apply_dense(layer.sender_score, sender_states)[:, 0]
    for row, is_connected in enumerate(edge_mask):
        expected_weights = np.zeros(9)
        if is_connected.any():
            logits = apply_dense(layer.receiver_score, receiver_states[row]) + sender_scores
            expected_weights[is_connected] = softmax(np.maximum(logits, 0.2 * logits)[is_connected])
            expected_weights *= expected_weights >= compute_threshold(expected_weights[is_connected])
            expected_weights /= expected_weights.sum()
        np.testing.assert_allclose(weights[0, row], expected_weights, atol=1e-5)
        message = expected_weights @ sender_states
        activations = np.where(message > 0, message, np.expm1(message))
        expected_state = apply_layer_norm(layer.norm, receiver_states[row] + activations)
        np.testing.assert_allclose(states[row], expected_state, atol=1e-4)
