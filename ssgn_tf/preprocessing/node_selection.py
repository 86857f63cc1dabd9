"""Convert the caller's OCR entries and objects to nodes: ordered, split, truncated and clipped."""

from typing import NamedTuple

import tensorflow as tf

from data_tfrecord import limits
from data_tfrecord.batch import Batch
from ssgn_tf.preprocessing.reading_order import compute_reading_order
from ssgn_tf.preprocessing.word_splitting import split_entries

NO_SOURCE = -1

_MAX_COPIED_ROW_SIZE = 4  # a box


class NodeBatch(NamedTuple):
    """The padded OCR nodes or object nodes of a batch.

    There is always at least one column. Padding has empty text, an all-zero box and `NO_SOURCE`.

    Attributes:
        text: `(batch_size, node_count)`.
        boxes: `(batch_size, node_count, 4)`, in pixels.
        source: `(batch_size, node_count)`, the index of the caller's entry; `NO_SOURCE` for a candidate.
        count: `(batch_size,)`, the number of nodes.
        uncapped_count: `(batch_size,)`, the number of nodes before truncation.
        is_joined: `(batch_size, node_count)`, whether the node follows the previous one without a space.
    """

    text: tf.Tensor
    boxes: tf.Tensor
    source: tf.Tensor
    count: tf.Tensor
    uncapped_count: tf.Tensor
    is_joined: tf.Tensor


def get_leading_indices(count: tf.Tensor) -> tf.Tensor:
    """Return the indices `(batch_size, node_count)` of each row's first `count` entries, then `NO_SOURCE`."""
    node_indices = tf.range(tf.maximum(tf.reduce_max(count), 1))
    return tf.where(node_indices < count[:, None], node_indices, NO_SOURCE)


def select_object_nodes(batch: Batch, max_count: int | None) -> NodeBatch:
    """Select the first `max_count` objects of each row of `batch`, or all of them if `max_count` is None."""
    uncapped_count = batch["object_count"]
    count = uncapped_count if max_count is None else tf.minimum(uncapped_count, max_count)
    source = get_leading_indices(count)
    boxes = _clip_boxes(gather_padded(batch["object_boxes"], source), batch["image_size"])
    labels = gather_padded(batch["object_labels"], source)
    return NodeBatch(labels, boxes, source, count, uncapped_count, tf.zeros_like(source, tf.bool))


def select_ocr_nodes(
    batch: Batch,
    max_count: int | None,
    *,
    split_lines: bool,
    reading_order: bool = False,
    word_parts: bool = False,
) -> NodeBatch:
    """Select the words of the OCR entries, followed by the words of the candidates.

    Args:
        batch: The raw batch.
        max_count: The largest number of OCR nodes in a row, or None. Candidates are never dropped.
        split_lines: Whether to split an entry at whitespace.
        reading_order: Whether to sort the entries by their boxes, and lay paragraphs out on several lines.
        word_parts: Whether to split words further, into parts.

    Returns:
        The nodes. A row whose `uncapped_count` exceeds `limits.MAX_WORDS` has none.
    """
    entry_sources = get_leading_indices(batch["ocr_count"])
    line_counts = tf.ones_like(entry_sources)
    if reading_order:
        order, estimated_line_counts = compute_reading_order(
            gather_padded(batch["ocr_text"], entry_sources),
            _clip_boxes(gather_padded(batch["ocr_boxes"], entry_sources), batch["image_size"]),
            batch["ocr_count"],
        )
        entry_sources = tf.gather(entry_sources, order, batch_dims=1)
        line_counts = estimated_line_counts if split_lines else line_counts

    candidate_mask = tf.sequence_mask(batch["candidate_count"], tf.shape(batch["candidates"])[1])
    candidate_padding = [[0, 0], [0, tf.shape(candidate_mask)[1]]]
    entry_positions = tf.cast(tf.where(tf.concat([entry_sources >= 0, candidate_mask], 1)), tf.int32)
    texts = tf.concat([gather_padded(batch["ocr_text"], entry_sources), batch["candidates"]], 1)
    entry_sources = tf.pad(entry_sources, candidate_padding, constant_values=NO_SOURCE)
    flat_sources = tf.gather_nd(entry_sources, entry_positions)
    words = split_entries(
        tf.gather_nd(texts, entry_positions),
        tf.gather_nd(gather_padded(batch["ocr_boxes"], entry_sources), entry_positions),
        tf.gather_nd(tf.pad(line_counts, candidate_padding, constant_values=1), entry_positions),
        (flat_sources == NO_SOURCE) | split_lines,
        word_parts=word_parts,
    )
    batch_indices = tf.gather(entry_positions[:, 0], words.entry_indices)
    sources = tf.gather(flat_sources, words.entry_indices)

    batch_size = tf.size(batch["ocr_count"])
    uncapped_count = tf.math.unsorted_segment_sum(tf.ones_like(batch_indices), batch_indices, batch_size)
    positions = tf.range(tf.size(batch_indices)) - tf.gather(
        tf.cumsum(uncapped_count, exclusive=True), batch_indices
    )
    is_selected = tf.gather(uncapped_count <= limits.MAX_WORDS, batch_indices)
    if max_count is not None:
        is_selected &= (positions < max_count) | (sources == NO_SOURCE)
    count = tf.math.unsorted_segment_sum(tf.cast(is_selected, tf.int32), batch_indices, batch_size)
    node_indices = get_leading_indices(count)
    # Padding reads one element past the end, where `pad_rows` appends the padding value.
    word_indices = tf.gather(
        tf.concat([tf.cast(tf.where(is_selected)[:, 0], tf.int32), [tf.size(batch_indices)]], 0),
        tf.where(
            node_indices >= 0, tf.cumsum(count, exclusive=True)[:, None] + node_indices, tf.reduce_sum(count)
        ),
    )

    def pad_rows(values: tf.Tensor, padding: object) -> tf.Tensor:
        return tf.gather(tf.concat([values, [padding]], 0), word_indices)

    return NodeBatch(
        text=pad_rows(words.text, ""),
        boxes=_clip_boxes(pad_rows(words.boxes, [0.0] * 4), batch["image_size"]),
        source=pad_rows(sources, NO_SOURCE),
        count=count,
        uncapped_count=uncapped_count,
        is_joined=pad_rows(words.is_joined & (positions > 0), False),
    )


def clear_rows(nodes: NodeBatch, mask: tf.Tensor) -> NodeBatch:
    """Remove the nodes of the rows in `mask` `(batch_size,)`, and the padding that only they needed."""
    count = tf.where(mask, 0, nodes.count)
    node_indices = get_leading_indices(count)
    return NodeBatch(
        text=gather_padded(nodes.text, node_indices),
        boxes=gather_padded(nodes.boxes, node_indices),
        source=tf.where(node_indices >= 0, gather_padded(nodes.source, node_indices), NO_SOURCE),
        count=count,
        uncapped_count=tf.where(mask, 0, nodes.uncapped_count),
        is_joined=gather_padded(nodes.is_joined, node_indices),
    )


def gather_padded(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """Gather from each row of `values`, with zero or the empty string at a negative index.

    Args:
        values: `(batch_size, entry_count, ...)`; `entry_count` may be 0.
        indices: `(batch_size, node_count)`.

    Returns:
        `(batch_size, node_count, ...)`.
    """
    zero, inner_paddings = tf.zeros([], values.dtype), [[0, 0]] * (values.shape.rank - 2)
    if values.shape[2:].num_elements() <= _MAX_COPIED_ROW_SIZE:
        padded = tf.pad(values, [[0, 0], [1, 0], *inner_paddings], constant_values=zero)
        return tf.gather(padded, tf.maximum(indices + 1, 0), batch_dims=1)
    # Feature tensors are large, and a new one costs a page fault for every 4 KiB.
    entry_count = tf.shape(values)[1]
    is_identity = (tf.shape(indices)[1] == entry_count) & tf.reduce_all(
        indices == tf.range(tf.shape(indices)[1])
    )
    return tf.cond(is_identity, lambda: values, lambda: _gather_feature_rows(values, indices))


def _gather_feature_rows(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    zero, inner_paddings = tf.zeros([], values.dtype), [[0, 0]] * (values.shape.rank - 2)
    paddings = [[0, 0], [0, tf.maximum(1 - tf.shape(values)[1], 0)], *inner_paddings]  # Usually all zero.
    gathered = tf.gather(tf.pad(values, paddings, constant_values=zero), tf.maximum(indices, 0), batch_dims=1)
    gathered.set_shape([None, None, *values.shape[2:]])
    # A scatter writes only the padding, whereas `tf.where` would visit every value of every feature row.
    padding_positions = tf.where(indices < 0)
    zeros = tf.fill([tf.shape(padding_positions)[0], *values.shape[2:]], zero)
    return tf.tensor_scatter_nd_update(gathered, padding_positions, zeros)


def _clip_boxes(boxes: tf.Tensor, image_size: tf.Tensor) -> tf.Tensor:
    upper_bounds = tf.cast(tf.tile(tf.maximum(image_size, 0), [1, 2]), tf.float32)
    return tf.minimum(tf.maximum(boxes, 0.0), upper_bounds[:, None])
