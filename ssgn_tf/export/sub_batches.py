"""Split a batch inside the graph, so that its memory use does not grow with the number of rows.

Every row of a padded batch costs as much as the largest one. Rows are therefore sorted by size and computed
in sub-batches, one at a time. A large row runs alone. The sort is stable and ignores the question, so the
questions about one page stay adjacent, and the text encoder can share that page between them.
"""

from collections.abc import Callable, Mapping
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import tensorflow as tf

from data_tfrecord import limits
from data_tfrecord.batch import Batch
from ssgn_tf.layers.basic import WINDOW_SIZE
from ssgn_tf.preprocessing.node_selection import NO_SOURCE
from ssgn_tf.preprocessing.word_pieces import MAX_TOKENS_PER_WORD

Tensors = dict[str, tf.Tensor]

_MAX_ROWS = 64
# The limits of a sub-batch of several rows, padding included. Each is below the cost of the largest row.
_MAX_SERIALIZED_BYTES = 2**25
_MAX_TEXT_BYTES = 2**20
_MAX_NODE_PAIRS = 2**21
_MAX_ATTENTION_PAIRS = 3_000_000
# Matches at least as often as there are word parts, closely enough for grouping.
_TOKEN_PATTERN = r"[\p{Latin}\p{Cyrillic}\p{Greek}\p{Arabic}\p{Hebrew}]+\s*|\d+\s*|\S\s*"


class _Plan(NamedTuple):
    """Sub-batch `index` consists of the rows `order[offsets[index] : offsets[index + 1]]`."""

    order: tf.Tensor
    offsets: tf.Tensor


def map_serialized_sub_batches(function: Callable[[tf.Tensor], Tensors], serialized: tf.Tensor) -> Tensors:
    """Apply `function` to `(batch_size,)` serialized examples, in groups that are safe to parse."""

    def estimate_sizes() -> tf.Tensor:
        # Rows below this size never reach the limit. They count as equal, so that they keep their order.
        byte_counts = tf.maximum(tf.strings.length(serialized), _MAX_SERIALIZED_BYTES // _MAX_ROWS)
        return tf.cast(byte_counts, tf.float32)[:, None]

    plan = _plan_sub_batches(
        tf.size(serialized),
        estimate_sizes,
        lambda row_counts, max_sizes: row_counts * max_sizes[:, 0] <= _MAX_SERIALIZED_BYTES,
    )
    return _map_sub_batches(lambda indices: function(tf.gather(serialized, indices)), plan)


def map_tensor_sub_batches(function: Callable[[Batch], Tensors], batch: Batch) -> Tensors:
    """Apply `function` to the rows of a raw `batch`, in groups that are safe to compute.

    Returns:
        The outputs in the order of the rows. Where sub-batches differ in size, integer outputs are padded
        with -1, and others with zero, False or the empty string.
    """
    # No valid row has more entries, and one more is enough to report those that do.
    batch = {
        name: values[:, : limits.MAX_WORDS + 1] if values.shape.rank > 1 else values
        for name, values in batch.items()
    }
    plan = _plan_sub_batches(tf.size(batch["error"]), lambda: _estimate_row_sizes(batch), _satisfies_limits)
    return _map_sub_batches(
        lambda indices: function({name: tf.gather(values, indices) for name, values in batch.items()}), plan
    )


def _estimate_row_sizes(batch: Batch) -> tf.Tensor:
    """Return `(batch_size, 3)`: an estimate of the node count, the text bytes and the question's bytes."""
    string_tensors = [
        values for values in batch.values() if values.dtype == tf.string and values.shape.rank == 2
    ]
    texts = tf.concat(string_tensors, 1)
    byte_counts = tf.reduce_sum(tf.cast(tf.strings.length(texts), tf.float32), 1)
    # A row with this much text always runs alone, so it is not scanned.
    is_long = byte_counts > limits.MAX_TEXT_BYTES
    tokens = tf.strings.regex_replace(tf.where(is_long[:, None], "", texts), _TOKEN_PATTERN, "x")
    token_counts = tf.reduce_sum(tf.cast(tf.strings.length(tokens), tf.float32), 1)
    entry_counts = tf.add_n(
        [tf.nn.relu(tf.cast(batch[name], tf.float32)) for name in batch if name.endswith("_count")]
    )
    node_counts = tf.where(is_long, byte_counts, tf.maximum(token_counts, entry_counts))
    question_bytes = tf.strings.length(batch.get("question", batch["error"]))
    return tf.stack([node_counts, byte_counts, tf.cast(question_bytes, tf.float32)], 1)


def _satisfies_limits(row_counts: tf.Tensor, max_sizes: tf.Tensor) -> tf.Tensor:
    node_counts, byte_counts, question_bytes = tf.unstack(max_sizes, 3, axis=1)
    window_counts = tf.minimum(byte_counts, MAX_TOKENS_PER_WORD * node_counts) / WINDOW_SIZE + 1
    return (
        (row_counts * tf.square(node_counts) <= _MAX_NODE_PAIRS)
        & (row_counts * byte_counts <= _MAX_TEXT_BYTES)
        & (row_counts * window_counts * tf.square(question_bytes + WINDOW_SIZE) <= _MAX_ATTENTION_PAIRS)
    )


def _plan_sub_batches(
    row_count: tf.Tensor,
    estimate_sizes: Callable[[], tf.Tensor],
    satisfies_limits: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
) -> _Plan:
    """Divide `row_count` rows into sub-batches. The size of a single row is not estimated.

    Args:
        row_count: A scalar.
        estimate_sizes: Returns `(row_count, size_count)`. The rows are sorted by the first size.
        satisfies_limits: Maps row counts `(n,)` and the largest sizes among those rows `(n, size_count)` to
            whether the rows may share a sub-batch.
    """

    def group_rows() -> _Plan:
        sizes = estimate_sizes()
        order = tf.math.top_k(-sizes[:, 0], row_count).indices  # `top_k` is stable.

        def append_offset(offsets: tf.Tensor) -> list[tf.Tensor]:
            start = offsets[-1]
            candidates = order[start : start + _MAX_ROWS]
            row_counts = tf.range(tf.size(candidates)) + 1
            prefix_mask = tf.sequence_mask(row_counts, dtype=tf.float32)[..., None]
            max_sizes = tf.reduce_max(prefix_mask * tf.gather(sizes, candidates), 1)
            is_within_limits = satisfies_limits(tf.cast(row_counts, tf.float32), max_sizes)
            end = start + tf.reduce_max(tf.where(is_within_limits, row_counts, 1))
            return [tf.concat([offsets, [end]], 0)]

        (offsets,) = tf.while_loop(
            lambda offsets: offsets[-1] < row_count,
            append_offset,
            [tf.constant([0])],
            [tf.TensorShape([None])],
        )
        return _Plan(order, offsets)

    plan: _Plan = tf.cond(
        row_count > 1, group_rows, lambda: _Plan(tf.range(row_count), tf.range(row_count + 1))
    )
    return plan


def _map_sub_batches(compute_rows: Callable[[tf.Tensor], Tensors], plan: _Plan) -> Tensors:
    """Call `compute_rows` on the row indices of each sub-batch, and merge the outputs in the input order."""
    # Only a trace gives the dtypes and shapes of an empty batch's outputs.
    run_loop = _run_eager_loop if tf.executing_eagerly() and len(plan.order) else _build_graph_loop
    positions = tf.math.invert_permutation(plan.order)
    return {name: tf.gather(values, positions) for name, values in run_loop(compute_rows, plan).items()}


def _run_eager_loop(compute_rows: Callable[[tf.Tensor], Tensors], plan: _Plan) -> Tensors:
    """Compute the result of `_build_graph_loop` without tracing, which takes far longer than the ops."""
    sub_batch_outputs = (compute_rows(plan.order[start:end]) for start, end in pairwise(plan.offsets))
    return reduce(_concatenate_outputs, sub_batch_outputs)


def _build_graph_loop(compute_rows: Callable[[tf.Tensor], Tensors], plan: _Plan) -> Tensors:
    """Concatenate the outputs of all sub-batches."""
    function = tf.function(compute_rows, autograph=False).get_concrete_function(
        tf.TensorSpec([None], tf.int32)
    )
    templates: Mapping[str, tf.Tensor] = function.structured_outputs
    shapes = {name: tf.TensorShape([None, *template.shape[1:]]) for name, template in templates.items()}

    def compute_next_sub_batch(index: tf.Tensor, outputs: Tensors) -> tuple[tf.Tensor, Tensors]:
        new_outputs = function(plan.order[plan.offsets[index - 1] : plan.offsets[index]])
        outputs = tf.cond(index > 1, lambda: _concatenate_outputs(outputs, new_outputs), lambda: new_outputs)
        for name, shape in shapes.items():
            outputs[name].set_shape(shape)
        return index + 1, outputs

    empty_outputs = {
        name: tf.zeros([size or 0 for size in shape], templates[name].dtype) for name, shape in shapes.items()
    }
    offset_count = tf.size(plan.offsets)
    outputs: Tensors = tf.while_loop(
        lambda index, _: index < offset_count,
        compute_next_sub_batch,
        (tf.constant(1), empty_outputs),
        (tf.TensorShape([]), shapes),
        parallel_iterations=1,
    )[1]
    return outputs


def _concatenate_outputs(first: Tensors, second: Tensors) -> Tensors:
    return {name: _concatenate_padded(first[name], second[name]) for name in first}


def _concatenate_padded(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    if first.shape.rank == 1:
        return tf.concat([first, second], 0)
    shape = tf.maximum(tf.shape(first), tf.shape(second))
    padding_value = NO_SOURCE if first.dtype.is_integer else tf.zeros([], first.dtype)

    def pad_values(values: tf.Tensor) -> tf.Tensor:
        paddings = tf.pad((shape - tf.shape(values))[1:, None], [[1, 0], [1, 0]])
        return tf.pad(values, paddings, constant_values=padding_value)

    return tf.concat([pad_values(first), pad_values(second)], 0)
