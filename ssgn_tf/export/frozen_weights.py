"""Trace a model's biases and normalization parameters as constants.

They are two thirds of the weights and a few hundred kilobytes. As variables, each adds a handle, a read and
an argument of every nested function, which slows tracing, loading and every request. Matrices stay variables,
because a large graph is slow to load.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import keras
import tensorflow as tf

from ssgn_tf.layers.basic import LayerNorm
from ssgn_tf.optimization.keras_internals import list_layers


@contextmanager
def freeze_vectors(network: keras.Layer) -> Iterator[list[tf.Variable]]:
    """Replace the vectors of the dense and normalization layers of `network` with constants in this context.

    A function that is traced in the context keeps those values, so do not reuse it for the live model. Other
    weights stay variables, because a user's layer may use them in ways that an array does not support.

    Yields:
        The remaining variables, which an export must track.
    """
    scope, frozen_ids = keras.StatelessScope(), set()
    for layer in list_layers(network):
        if type(layer) in (keras.layers.Dense, LayerNorm):
            for weight in (weight for weight in layer.weights if weight.ndim == 1):
                # An array becomes a constant in each graph that uses it, whereas a tensor would be captured.
                scope.add_update((weight, weight.numpy()))
                frozen_ids.add(id(weight))
    variables = [weight.value for weight in network.weights if id(weight) not in frozen_ids]
    with scope:
        yield variables
