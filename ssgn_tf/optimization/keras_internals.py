"""Every override and call of a private Keras method. test_keras_internals.py fails when one changes."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf


def list_layers(layer: keras.Layer) -> list[keras.Layer]:
    """Return `layer` and all layers that are nested in it."""
    return layer._flatten_layers()


class PrebuiltModel(keras.Model):
    """A model whose weights, optimizer and metrics are all built before `fit`."""

    def _maybe_symbolic_build(self, *_: Any, **__: Any) -> None:
        """Skip Keras' build step, which averages the replicas' first batches and fails on string tensors."""


class GlobalNormClipOptimizer(keras.optimizers.Optimizer):
    """An optimizer that clips the gradient after summing it over replicas.

    Keras' `global_clipnorm` clips each replica's gradient before the sum.

    Args:
        clip_norm: The maximum global norm, or None for no clipping.
        **kwargs: The arguments of `keras.optimizers.Optimizer`.
    """

    def __init__(self, clip_norm: float | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.clip_norm = clip_norm

    def get_variable_index(self, variable: tf.Variable) -> int:
        """Return the index of `variable` in the list that was passed to `build`."""
        return self._get_variable_index(variable)

    def adjust_learning_rate(self, learning_rate: tf.Tensor) -> tf.Tensor:
        """Return the rate that `update_step` receives. It is computed once a step, not once a variable."""
        return learning_rate

    def _backend_update_step(self, grads: Any, trainable_variables: Any, learning_rate: tf.Tensor) -> None:
        super()._backend_update_step(grads, trainable_variables, self.adjust_learning_rate(learning_rate))

    def _all_reduce_sum_gradients(
        self, grads_and_vars: Sequence[tuple[Any, tf.Variable]]
    ) -> list[tuple[Any, tf.Variable]]:
        # `IndexedSlices` may repeat an index, so the norm is correct only after conversion to dense.
        dense_pairs = [(tf.convert_to_tensor(gradient), variable) for gradient, variable in grads_and_vars]
        gradients, variables = zip(*super()._all_reduce_sum_gradients(dense_pairs), strict=True)
        if self.clip_norm is not None:
            gradients, _ = tf.clip_by_global_norm(gradients, self.clip_norm)
        return list(zip(gradients, variables, strict=True))
