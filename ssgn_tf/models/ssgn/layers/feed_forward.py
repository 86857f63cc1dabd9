"""The feed-forward network of a transformer block, computed in slices of its intermediate dimension.

A matrix product whose output rows are a multiple of 4 KiB apart maps them to the same cache sets. With
BERT's 3,072 columns, TensorFlow's AVX2 kernel runs at about half of its rate with 768 columns. Slices avoid
that. The backward pass recomputes them, so training stores no intermediate activation.
"""

import math
from collections.abc import Iterator

import keras
from keras import ops

from ssgn_tf.layers.backend import apply_with_gradient
from ssgn_tf.layers.basic import compute_normal_cdf, gelu
from ssgn_tf.layers.device import get_device_type
from ssgn_tf.layers.geometry import Tensor

_SLICE_DIM = 768
_ALIASING_DIM = 1024  # The number of float32 values in 4 KiB.


def benefits_from_slicing(intermediate_dim: int) -> bool:
    """Return whether `apply_in_slices` is faster than the two dense layers, given many rows."""
    return get_device_type() == "cpu" and intermediate_dim % math.lcm(_SLICE_DIM, _ALIASING_DIM) == 0


def apply_in_slices(inputs: Tensor, intermediate_dense: keras.Layer, output_dense: keras.Layer) -> Tensor:
    """Compute `output_dense(gelu(intermediate_dense(inputs)))` for `inputs` `(row_count, hidden_dim)`."""
    weights = intermediate_dense.kernel, intermediate_dense.bias, output_dense.kernel, output_dense.bias
    *sliced_weights, output_bias = (ops.convert_to_tensor(weight, inputs.dtype) for weight in weights)
    return apply_with_gradient(_sum_slices, _compute_gradients, inputs, *sliced_weights) + output_bias


def _split_weights(kernel: Tensor, bias: Tensor, output_kernel: Tensor) -> Iterator[tuple[Tensor, ...]]:
    slice_count = bias.shape[0] // _SLICE_DIM
    kernels = ops.split(kernel, slice_count, axis=1)
    return zip(kernels, ops.split(bias, slice_count), ops.split(output_kernel, slice_count), strict=True)


def _sum_slices(inputs: Tensor, *weights: Tensor) -> Tensor:
    terms = [
        ops.matmul(gelu(ops.add(ops.matmul(inputs, kernel), bias)), output_kernel)
        for kernel, bias, output_kernel in _split_weights(*weights)
    ]
    return sum(terms[1:], terms[0])


def _compute_gradients(upstream: Tensor, inputs: Tensor, *weights: Tensor) -> list[Tensor]:
    def compute_slice_gradients(kernel: Tensor, bias: Tensor, output_kernel: Tensor) -> tuple[Tensor, ...]:
        preactivation = ops.add(ops.matmul(inputs, kernel), bias)
        cdf = compute_normal_cdf(preactivation)
        density = ops.exp(ops.square(preactivation) * -0.5) * (2 * math.pi) ** -0.5
        gradient = ops.matmul(upstream, ops.transpose(output_kernel)) * (cdf + preactivation * density)
        return (
            ops.matmul(gradient, ops.transpose(kernel)),
            ops.matmul(ops.transpose(inputs), gradient),
            ops.sum(gradient, axis=0),
            ops.matmul(ops.transpose(preactivation * cdf), upstream),
        )

    slice_gradients = [compute_slice_gradients(*slices) for slices in _split_weights(*weights)]
    input_terms, kernels, biases, output_kernels = map(list, zip(*slice_gradients, strict=True))
    return [
        sum(input_terms[1:], input_terms[0]),
        ops.concatenate(kernels, axis=1),
        ops.concatenate(biases),
        ops.concatenate(output_kernels),
    ]
