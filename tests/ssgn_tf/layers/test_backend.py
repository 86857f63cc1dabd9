import keras
import numpy as np
import tensorflow as tf

from ssgn_tf.layers.backend import apply_dropout
from ssgn_tf.layers.basic import LayerNorm

INPUTS = tf.constant(np.random.default_rng(0).normal(0, 2, (3, 5, 8)), tf.float32)


def compute_outputs_and_gradients(function, weights=()):
    with tf.GradientTape() as tape:
        tape.watch(INPUTS)
        outputs = function(INPUTS)
        loss = tf.reduce_sum(tf.sin(outputs))
    return outputs, *tape.gradient(loss, [INPUTS, *weights])


def assert_all_close(results, expected_results):
    for actual, expected in zip(results, expected_results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_dropout_matches_stateless_dropout_of_tensorflow():
    seed = tf.constant([3, 4])
    assert_all_close(
        compute_outputs_and_gradients(lambda inputs: apply_dropout(inputs, 0.25, seed)),
        compute_outputs_and_gradients(
            lambda inputs: tf.nn.experimental.stateless_dropout(inputs, 0.25, seed)
        ),
    )


def test_layer_norm_has_the_gradients_of_the_keras_layer():
    layer, reference = LayerNorm(8), keras.layers.LayerNormalization(epsilon=1e-12)
    reference.build(INPUTS.shape)
    for norm in (layer, reference):
        norm.set_weights(list(np.random.default_rng(1).normal(size=(2, 8))))
    assert_all_close(
        compute_outputs_and_gradients(layer, layer.weights),
        compute_outputs_and_gradients(reference, reference.weights),
    )
