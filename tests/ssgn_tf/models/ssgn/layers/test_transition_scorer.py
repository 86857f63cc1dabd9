import numpy as np
import tensorflow as tf

from ssgn_tf.models.ssgn.layers.transition_scorer import OcrLayout, TransitionScorer
from tests.ssgn_tf.models.ssgn.numpy_reference import apply_dense


def test_scores_match_expected_order_and_geometry_features():
    layer, states = TransitionScorer(4), np.random.default_rng(0).normal(size=(1, 2, 4)).astype(np.float32)
    boxes = [[10, 10, 30, 20], [40, 10, 50, 20], [10, 30, 30, 50], [0, 0, 0, 0]]
    scores = layer(
        tf.constant(states),
        previous_indices=tf.constant([[-1, 1]]),
        history_indices=tf.constant([[[-1, -1], [0, 1]]]),
        layout=OcrLayout(tf.constant([boxes], tf.float32), tf.constant([[0, 1, 2, 0]])),
    ).numpy()[0]

    # Relative to token 1: index + 1, index + 2, index - 1, a higher index, the same text, already copied.
    order_flags = [[0, 0, 1, 0, 0, 1], [0, 0, 0, 0, 1, 1], [1, 0, 0, 1, 0, 0], [0, 1, 0, 1, 0, 1]]
    # In units of the height of token 1.
    offsets = np.array([[-4, -1, -3, -2.5, 0, 0], [-1, -1, 0, 0, 0, 0], [-4, 1, -3, -2.5, 2.5, 1], [0] * 6])
    magnitudes, box_flags = np.log1p(np.abs(offsets)), [[1], [1], [1], [0]]
    features = np.hstack([order_flags, np.sign(offsets) * magnitudes, magnitudes, box_flags])
    expected = np.maximum(apply_dense(layer.key, features), 0) @ apply_dense(layer.query, states[0, 1])
    np.testing.assert_allclose(scores, [[0] * 4, expected], atol=1e-5)
