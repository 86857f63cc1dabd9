"""The backend operations as TensorFlow kernels. `portable.py` documents them."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import record


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def find_true_indices(mask: tf.Tensor) -> tf.Tensor:
    return tf.where(mask)


def gather(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    return tf.gather(tf.convert_to_tensor(values), indices)


def gather_nd(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    return tf.gather_nd(values, indices)


def scatter_nd(indices: tf.Tensor, values: tf.Tensor, shape: Sequence[tf.Tensor]) -> tf.Tensor:
    # The dtypes of `indices` and `shape` must match, and casting `shape` would copy it to a GPU and back.
    return tf.scatter_nd(tf.cast(indices, tf.int32), values, shape)


def map_rows(function: Callable[..., tf.Tensor], *tensors: tf.Tensor) -> tf.Tensor:
    # The loop condition of `tf.map_fn` has a `LogicalAnd`, which copies to a GPU and back in each iteration.
    row_count = tf.shape(tensors[0])[0]
    _, outputs = tf.while_loop(
        lambda index, _: index < row_count,
        lambda index, rows: (index + 1, rows.write(index, function(*(values[index] for values in tensors)))),
        (0, tf.TensorArray(tensors[0].dtype, row_count)),
    )
    return outputs.stack()


def apply_dropout(inputs: tf.Tensor, rate: float, seed: tf.Tensor) -> tf.Tensor:
    def apply_mask(values: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        return tf.where(mask, values * (1 / (1 - rate)), tf.zeros([], values.dtype))

    # `tf.random.stateless_uniform` gives the same numbers, but copies a key and a counter to a GPU.
    noise = tf.raw_ops.StatelessRandomUniform(shape=tf.shape(inputs), seed=seed, dtype=inputs.dtype)
    noise.set_shape(inputs.shape)
    return apply_with_gradient(
        apply_mask, lambda upstream, _, mask: (apply_mask(upstream, mask), None), inputs, noise >= rate
    )


def apply_with_gradient(
    forward: Callable[..., tf.Tensor], backward: Callable[..., Sequence[tf.Tensor | None]], *inputs: tf.Tensor
) -> tf.Tensor:
    if not record.could_possibly_record():  # Inference graphs get no additional op.
        return forward(*inputs)

    @tf.custom_gradient
    def run_forward(*arguments: tf.Tensor) -> tuple[tf.Tensor, Any]:
        def run_backward(upstream: tf.Tensor) -> Sequence[tf.Tensor | None]:
            upstream = tf.convert_to_tensor(upstream)
            # Without the dependency, Grappler would merge recomputed values with those of the forward pass.
            with tf.control_dependencies([upstream]):
                delayed_arguments = [tf.identity(argument) for argument in arguments]
            return backward(upstream, *delayed_arguments)

        with record.stop_recording():
            return forward(*arguments), run_backward

    return run_forward(*map(tf.convert_to_tensor, inputs))
