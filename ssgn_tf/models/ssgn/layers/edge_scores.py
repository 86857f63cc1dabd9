"""The attention logits of Eq. 4, computed in chunks of edges.

The hidden activation has `edge_width` values for each edge, which is 5 GB for a batch of the paper's size.
Only one chunk of it is in memory at a time, and the backward pass recomputes it.
"""

from keras import ops

from ssgn_tf.layers.backend import apply_with_gradient, gather, map_rows
from ssgn_tf.layers.device import DeviceType, get_device_type
from ssgn_tf.layers.geometry import Tensor

# The number of activation values in a chunk. A CPU's chunk fits its cache. A GPU's chunk is large, because
# each iteration waits for the host, and takes 0.75 GiB.
_CHUNK_VALUE_COUNTS: dict[DeviceType, int] = {"cpu": 768 << 9, "gpu": 768 << 18}
_CHUNKING_MIN_DIM = 256  # Below this `edge_width`, the loop over chunks costs more than it saves.


def compute_edge_scores(
    features: Tensor, batch_indices: Tensor, keys: Tensor, feature_kernel: Tensor, score_kernel: Tensor
) -> Tensor:
    """Compute `tanh(features @ feature_kernel + keys[batch_indices]) @ score_kernel`.

    Args:
        features: `(edge_count, 5)`.
        batch_indices: `(edge_count,)`, the example of each edge.
        keys: `(batch_size, edge_width)`, from each example's question.
        feature_kernel: `(5, edge_width)`.
        score_kernel: `(edge_width, 1)`.

    Returns:
        A tensor of shape `(edge_count,)`. It has no gradient with respect to `features`, which are geometry.
    """
    inputs = features, batch_indices, keys, feature_kernel, score_kernel
    if feature_kernel.shape[1] < _CHUNKING_MIN_DIM:
        return _score_edges(*inputs)
    return apply_with_gradient(_score_chunks, _compute_gradients, *inputs)


def _compute_hidden(features: Tensor, batch_indices: Tensor, keys: Tensor, feature_kernel: Tensor) -> Tensor:
    return ops.tanh(ops.matmul(features, feature_kernel) + gather(keys, batch_indices))


def _score_edges(
    features: Tensor, batch_indices: Tensor, keys: Tensor, feature_kernel: Tensor, score_kernel: Tensor
) -> Tensor:
    hidden = _compute_hidden(features, batch_indices, keys, feature_kernel)
    return ops.reshape(ops.matmul(hidden, score_kernel), [-1])


def _score_chunks(features: Tensor, batch_indices: Tensor, keys: Tensor, *kernels: Tensor) -> Tensor:
    chunks = _split_into_chunks(keys.shape[1], features, batch_indices)
    scores = map_rows(lambda *chunk: _score_edges(chunk[0], chunk[1], keys, *kernels), *chunks)
    return ops.reshape(scores, [-1])[: ops.shape(features)[0]]


def _compute_gradients(
    upstream: Tensor,
    features: Tensor,
    batch_indices: Tensor,
    keys: Tensor,
    feature_kernel: Tensor,
    score_kernel: Tensor,
) -> list[Tensor | None]:
    chunks = _split_into_chunks(keys.shape[1], features, batch_indices, ops.expand_dims(upstream, 1))

    def add_chunk(index: Tensor, totals: list[Tensor]) -> list[Tensor]:
        chunk_features, chunk_indices, chunk_upstream = (values[index] for values in chunks)
        hidden = _compute_hidden(chunk_features, chunk_indices, keys, feature_kernel)
        # The gradient of the input of tanh, without the factor `score_kernel` that all edges share.
        unscaled_gradient = (1 - ops.square(hidden)) * chunk_upstream
        terms = (
            ops.segment_sum(unscaled_gradient, chunk_indices, ops.shape(keys)[0]),
            ops.matmul(ops.transpose(chunk_features), unscaled_gradient),
            ops.matmul(ops.transpose(chunk_upstream), hidden),
        )
        return [total + ops.cast(term, "float32") for total, term in zip(totals, terms, strict=True)]

    score_row = ops.transpose(score_kernel)
    zeros = [ops.zeros_like(values, "float32") for values in (keys, feature_kernel, score_row)]
    totals = ops.fori_loop(0, ops.shape(chunks[0])[0], add_chunk, zeros)
    key_total, feature_total, score_total = (ops.cast(total, keys.dtype) for total in totals)
    return [None, None, key_total * score_row, feature_total * score_row, ops.transpose(score_total)]


def _split_into_chunks(edge_width: int, *tensors: Tensor) -> list[Tensor]:
    """Reshape each of `tensors` from `(edge_count, ...)` to `(chunk_count, chunk_size, ...)`, zero-padded."""
    max_chunk_size = max(_CHUNK_VALUE_COUNTS[get_device_type()] // edge_width, 1)
    edge_count = ops.shape(tensors[0])[0]
    chunk_count = edge_count // max_chunk_size + 1
    chunk_size = edge_count // chunk_count + 1
    padding_count = chunk_count * chunk_size - edge_count

    def split_values(values: Tensor) -> Tensor:
        # `ops.pad` has no GPU kernel for int64.
        padding = ops.zeros([padding_count, *values.shape[1:]], values.dtype)
        return ops.reshape(ops.concatenate([values, padding]), [chunk_count, chunk_size, *values.shape[1:]])

    return [split_values(values) for values in tensors]
