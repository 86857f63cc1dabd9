import numpy as np
import tensorflow as tf

from ssgn_tf.layers.basic import dense
from ssgn_tf.models.ssgn.layers.feed_forward import apply_in_slices


def test_sliced_outputs_and_gradients_match_autodiff_of_the_dense_layers():
    rng = np.random.default_rng(0)
    intermediate_dense, output_dense = dense(6, 3072), dense(3072, 6)
    weights = [*intermediate_dense.weights, *output_dense.weights]
    for weight, stddev in zip(weights, (0.5, 0.5, 0.02, 0.5), strict=True):
        weight.assign(rng.normal(0, stddev, weight.shape))
    inputs = tf.Variable(rng.normal(size=(5, 6)), dtype=tf.float32)

    def compute_outputs_and_gradients(function):
        with tf.GradientTape() as tape:
            outputs = function()
            loss = tf.reduce_sum(tf.sin(outputs))
        return outputs, *tape.gradient(loss, [inputs, *weights])

    results = compute_outputs_and_gradients(lambda: apply_in_slices(inputs, intermediate_dense, output_dense))
    expected_results = compute_outputs_and_gradients(
        lambda: output_dense(tf.nn.gelu(intermediate_dense(inputs)))
    )
    for actual, expected in zip(results, expected_results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)
