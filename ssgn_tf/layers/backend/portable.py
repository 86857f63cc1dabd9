"""The backend operations in `keras.ops`, for a backend with NumPy-style indexing, such as PyTorch."""

import math
from collections.abc import Callable, Sequence

import keras
from keras import ops

from ssgn_tf.layers.geometry import Tensor


def has_gpu() -> bool:
    """Return whether new tensors are placed on a GPU."""
    return "cuda" in str(ops.zeros([]).device)


def find_true_indices(mask: Tensor) -> Tensor:
    """Return the int64 indices `(true_count, rank)` of the True entries of `mask`, in row-major order."""
    return ops.cast(ops.stack(list(ops.nonzero(mask)), axis=1), "int64")


def gather(values: Tensor, indices: Tensor) -> Tensor:
    """Gather along the first axis of `values`, at non-negative `indices` of any shape."""
    return ops.take(values, indices, axis=0)


def gather_nd(values: Tensor, indices: Tensor) -> Tensor:
    """Gather along the first `depth` axes of `values`, at non-negative `indices` `(..., depth)`."""
    return values[tuple(ops.unstack(indices, axis=-1))]


def scatter_nd(indices: Tensor, values: Tensor, shape: Sequence[Tensor]) -> Tensor:
    """Sum `values` `(count, ...)` into zeros of `shape`, at `indices` `(count, depth)`."""
    leading_shape = shape[: indices.shape[1]]
    flat_indices = sum(
        indices[:, axis] * math.prod(leading_shape[axis + 1 :]) for axis in range(len(leading_shape))
    )
    return ops.reshape(ops.segment_sum(values, flat_indices, math.prod(leading_shape)), shape)


def map_rows(function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """Stack the results of `function` on each row of `tensors`. They have the dtype of the first tensor."""
    return ops.stack([function(*rows) for rows in zip(*tensors, strict=True)])


def apply_dropout(inputs: Tensor, rate: float, seed: Tensor) -> Tensor:
    """Drop the fraction `rate` of `inputs` and scale the rest, with a mask that depends on `seed` `(2,)`."""
    return keras.random.dropout(inputs, rate, seed=int(ops.sum(seed)))


def apply_with_gradient(
    forward: Callable[..., Tensor], backward: Callable[..., Sequence[Tensor | None]], *inputs: Tensor
) -> Tensor:
    """Compute `forward(*inputs)`. A backend may differentiate it with `backward`, and keep only `inputs`.

    Args:
        forward: A function that reads no tensor except its arguments.
        backward: Maps the gradient of the output and `inputs` to a gradient or None for each of `inputs`.
        *inputs: Tensors or variables.
    """
    return forward(*inputs)
