import numpy as np
import pytest
import tensorflow as tf

from ssgn_tf.layers.device import use_device_type
from ssgn_tf.models.ssgn.layers import edge_scores

EDGE_WIDTH = 768


def make_inputs(edge_counts):
    rng = np.random.default_rng(0)
    batch_indices = np.repeat(np.arange(len(edge_counts)), edge_counts)
    shapes = (len(batch_indices), 5), (len(edge_counts), EDGE_WIDTH), (5, EDGE_WIDTH), (EDGE_WIDTH, 1)
    features, *parameters = (tf.constant(rng.normal(0, 0.3, shape), tf.float32) for shape in shapes)
    return features, tf.constant(batch_indices), *parameters


def compute_reference_scores(features, batch_indices, keys, feature_kernel, score_kernel):
    return (tf.tanh(features @ feature_kernel + tf.one_hot(batch_indices, len(keys)) @ keys) @ score_kernel)[
        :, 0
    ]


def compute_scores_and_gradients(score_function, features, batch_indices, *parameters):
    with tf.GradientTape() as tape:
        tape.watch(parameters)
        scores = score_function(features, batch_indices, *parameters)
        loss = tf.reduce_sum(tf.sin(scores))
    return scores, *tape.gradient(loss, parameters)


@pytest.mark.parametrize("edge_counts", [(0, 1200, 9, 1024, 0), (512,), (0, 0)])
@pytest.mark.parametrize("device_type", ["cpu", "gpu"])
def test_chunked_scores_and_gradients_match_autodiff_of_the_equation(device_type, edge_counts):
    inputs = make_inputs(edge_counts)
    with use_device_type(device_type):
        results = compute_scores_and_gradients(edge_scores.compute_edge_scores, *inputs)
    expected_results = compute_scores_and_gradients(compute_reference_scores, *inputs)
    for actual, expected in zip(results, expected_results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=2e-3, rtol=1e-4)


@pytest.mark.parametrize(("device_type", "expected_sizes"), [("cpu", [401] * 3), ("gpu", [1201])])
def test_chunk_size_follows_the_device_type(monkeypatch, device_type, expected_sizes):
    sizes = []
    monkeypatch.setattr(
        edge_scores, "_score_edges", lambda edges, *_: sizes.append(len(edges)) or edges[:, 0]
    )
    with use_device_type(device_type):
        edge_scores.compute_edge_scores(*make_inputs([1200]))
    assert sizes == expected_sizes
