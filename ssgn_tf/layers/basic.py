"""Core layers and operations. Every dimension is known in advance, so layers are built on construction."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import keras
from keras import ops

from ssgn_tf.config import Scoring
from ssgn_tf.layers.backend import apply_dropout, apply_with_gradient, gather
from ssgn_tf.layers.geometry import Tensor

MASKED_LOGIT = -1e9
VECTOR_STDDEV = 0.5
PAD_TOKEN_ID = -1
WINDOW_SIZE = 128  # The maximum number of OCR word pieces in one sequence of the text encoder.

_NORM_EPSILON = 1e-12  # BERT's value

Dropout = Callable[[Tensor], Tensor]


def skip_dropout(inputs: Tensor) -> Tensor:
    """Return `inputs` unchanged. This is the `Dropout` for inference."""
    return inputs


def create_seeded_dropout(rate: float, seed: Tensor) -> Dropout:
    """Create the dropout function for one forward pass, with masks that depend only on `seed`.

    `keras.layers.Dropout` holds seed state that is not checkpointed and is identical on all replicas.

    Args:
        rate: The fraction of values to drop.
        seed: An integer tensor of shape `(2,)`.
    """
    call_numbers = itertools.count(1)

    def drop_values(inputs: Tensor) -> Tensor:
        return apply_dropout(inputs, rate, seed + ops.convert_to_tensor([next(call_numbers), 0], seed.dtype))

    return drop_values if rate else skip_dropout


@contextmanager
def dtype_policy(name: str) -> Iterator[None]:
    """Set the global Keras dtype policy to `name` for the layers that are constructed in this context."""
    previous_policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous_policy)


class BuiltLayer(keras.layers.Layer):
    """A layer that creates its weights in `__init__`. Inputs are not autocast, so boxes stay float32."""

    def __init__(self) -> None:
        super().__init__(autocast=False)
        self.built = True

    def add_embedding_table(self, row_count: int, dim: int, *, trainable: bool = True) -> keras.Variable:
        """Add a `(row_count, dim)` weight with BERT's initialization."""
        return self.add_weight((row_count, dim), create_initializer(dim), trainable=trainable, autocast=False)

    def add_vector_table(self, row_count: int, dim: int) -> keras.Variable:
        """Add a `(row_count, dim)` weight whose rows are multiplied element-wise without normalization.

        It is initialized with `VECTOR_STDDEV`, because products of BERT-scale values would vanish.
        """
        initializer = keras.initializers.RandomNormal(stddev=VECTOR_STDDEV)
        return self.add_weight((row_count, dim), initializer, autocast=False)

    def gather_rows(self, table: keras.Variable, indices: Tensor) -> Tensor:
        """Gather rows of `table` in the compute dtype. Only the gathered rows are cast."""
        return ops.cast(gather(table, indices), self.compute_dtype)


def create_initializer(input_dim: int) -> keras.Initializer:
    """Create BERT's initializer (stddev 0.02), scaled up to keep its gain if `input_dim` is below 768."""
    return keras.initializers.TruncatedNormal(stddev=0.02 * max(768 / input_dim, 1) ** 0.5)


def dense(
    input_dim: int, output_dim: int, activation: str | None = None, *, use_bias: bool = True
) -> keras.Layer:
    """Create a built `keras.layers.Dense` that maps `(..., input_dim)` to `(..., output_dim)`."""
    layer = keras.layers.Dense(
        output_dim, activation, use_bias=use_bias, kernel_initializer=create_initializer(input_dim)
    )
    layer.build((None, input_dim))
    return layer


class LayerNorm(BuiltLayer):
    """Layer normalization over the last axis, in float32 and in fewer ops than Keras' layer.

    Args:
        dim: The size of the last axis.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.gamma = self.add_weight((dim,), "ones", "float32")
        self.beta = self.add_weight((dim,), "zeros", "float32")

    def call(self, inputs: Tensor) -> Tensor:
        """Normalize `inputs` `(..., dim)`."""
        tensors = (ops.convert_to_tensor(value, "float32") for value in (inputs, self.gamma, self.beta))
        outputs = apply_with_gradient(_compute_layer_norm, _compute_layer_norm_gradients, *tensors)
        return ops.cast(outputs, self.compute_dtype)


def _standardize(inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Return `inputs` with zero mean and unit variance, and the reciprocal of their standard deviation."""
    centered = inputs - ops.mean(inputs, axis=-1, keepdims=True)
    inverse_stddev = ops.rsqrt(ops.mean(ops.square(centered), axis=-1, keepdims=True) + _NORM_EPSILON)
    return centered * inverse_stddev, inverse_stddev


def _compute_layer_norm(inputs: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    return _standardize(inputs)[0] * gamma + beta


def _compute_layer_norm_gradients(upstream: Tensor, inputs: Tensor, gamma: Tensor, _: Tensor) -> list[Tensor]:
    standardized, inverse_stddev = _standardize(inputs)
    scaled = upstream * gamma
    projection = standardized * ops.mean(scaled * standardized, axis=-1, keepdims=True)
    input_gradient = (scaled - ops.mean(scaled, axis=-1, keepdims=True) - projection) * inverse_stddev
    row_axes = tuple(range(len(inputs.shape) - 1))
    return [input_gradient, ops.sum(upstream * standardized, row_axes), ops.sum(upstream, row_axes)]


class Projection(BuiltLayer):
    """A dense layer followed by layer normalization, so that inputs of different scales can be summed.

    Args:
        input_dim: The size of the input's last axis.
        output_dim: The size of the output's last axis.
    """

    def __init__(self, input_dim: int, output_dim: int) -> None:
        super().__init__()
        self.linear = dense(input_dim, output_dim)
        # With a zero bias, an all-zero input (a missing box) has zero variance, where the gradient of the
        # normalization is 1e6.
        self.linear.bias.assign(create_initializer(output_dim)((output_dim,)))
        self.norm = LayerNorm(output_dim)

    def call(self, inputs: Tensor) -> Tensor:
        """Map `inputs` `(..., input_dim)` to `(..., output_dim)`."""
        return self.norm(self.linear(inputs))


def compute_normal_cdf(inputs: Tensor) -> Tensor:
    """Compute the cumulative distribution function of the standard normal distribution."""
    return (ops.erf(inputs * 0.5**0.5) + 1.0) * 0.5


def gelu(inputs: Tensor) -> Tensor:
    """Compute the exact GELU. TensorFlow's own uses `erfc`, whose CPU kernel is slower than that of `erf`."""
    return compute_normal_cdf(inputs) * inputs


def rms_normalize(features: Tensor) -> Tensor:
    """RMS-normalize `features` along the last axis.

    With a unit L2 norm instead, the next layer's bias would dominate at initialization.
    """
    return features * ops.rsqrt(ops.mean(ops.square(features), axis=-1, keepdims=True) + _NORM_EPSILON)


def compute_attention_bias(mask: Tensor, dtype: str) -> Tensor:
    """Convert a boolean `mask` to an additive logit bias: 0 where it is True, else `MASKED_LOGIT`."""
    return ops.cast(ops.logical_not(mask), dtype) * MASKED_LOGIT


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    """Compute the softmax along the last axis over the entries where `mask` is True.

    Masked entries are 0 in the result, so a fully masked row is all zero.
    """
    return ops.softmax(logits + compute_attention_bias(mask, logits.dtype)) * ops.cast(mask, logits.dtype)


def compute_log_probability(logits: Tensor, class_ids: Tensor, scoring: Scoring) -> Tensor:
    """Compute the float32 log-probability of `class_ids` `(...)` under `logits` `(..., class_count)`."""
    logits = ops.cast(logits, "float32")
    is_selected = ops.equal(ops.arange(ops.shape(logits)[-1], dtype="int32"), class_ids[..., None])
    selected_logits = ops.sum(ops.where(is_selected, logits, 0.0), axis=-1)
    if scoring == "sigmoid":
        return ops.log_sigmoid(selected_logits)
    return selected_logits - ops.logsumexp(logits, axis=-1)
