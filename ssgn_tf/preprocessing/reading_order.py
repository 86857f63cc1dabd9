"""Sort OCR entries into reading order from their boxes.

After the skew is removed, horizontal neighbors are chained into *rows*, and wide gaps divide a row into
*segments*. Segments that continue the text of the segment above them form a *block*: a wrapped table cell,
an address or a column of running text. Rows are read from the top, and a block is read whole at the
position of its first segment.
"""

# ruff: noqa: RUF001  # The patterns list full-width characters on purpose.

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from data_tfrecord import limits
from ssgn_tf.preprocessing.skew import compute_quartile, estimate_skew, remove_skew

RIGHT_TO_LEFT_PATTERN = r"(?s)\PL*[\p{Arabic}\p{Hebrew}].*"

# Distances are in text heights.
_MAX_ROW_OFFSET = 0.55
_MAX_WORD_GAP = 1.3
_MAX_LINE_GAP = 1.0
_MAX_INDENT = 1.0
_MIN_CELL_MARGIN = 0.3
_CHARACTER_WIDTH = 0.45

_MIN_WORD_LETTERS = 3
_MIN_PROSE_LETTERS = 12
_MIN_PARAGRAPH_CHARACTERS = 24
_NEIGHBOR_COUNT = 256
_NO_LINK = -1


class _Layout(NamedTuple):
    """The deskewed geometry of entries or segments. Each field is `(count,)`."""

    left: tf.Tensor
    right: tf.Tensor
    center_y: tf.Tensor  # of the first line
    height: tf.Tensor  # of one line


def compute_reading_order(
    texts: tf.Tensor, boxes: tf.Tensor, count: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Compute the reading order of each example's entries.

    The order of the entries with boxes does not depend on their input order. Entries without a box follow
    them in input order, and padding stays last.

    Args:
        texts: `(batch_size, entry_count)`: words, lines or paragraphs.
        boxes: `(batch_size, entry_count, 4)`; all zero for an entry without a box.
        count: `(batch_size,)`, the number of entries that are not padding.

    Returns:
        The input index of the entry at each position, and the estimated number of text lines of the entry
        at each position. Both are `(batch_size, entry_count)`.
    """
    entry_count = tf.shape(texts)[1]
    is_blank = tf.strings.regex_full_match(texts, r"[\s\pZ]*")
    has_box = tf.reduce_any(boxes != 0, -1) & tf.sequence_mask(count, entry_count) & ~is_blank
    box_flags = tf.cast(has_box, tf.int32)

    def order_example(index: tf.Tensor) -> tf.Tensor:
        unboxed_indices, boxed_indices = tf.dynamic_partition(tf.range(entry_count), box_flags[index], 2)

        def order_boxed_entries() -> tuple[tf.Tensor, tf.Tensor]:
            order, line_counts = _order_page(
                tf.gather(texts[index], boxed_indices), tf.gather(boxes[index], boxed_indices)
            )
            return tf.gather(boxed_indices, order), line_counts

        boxed_results = tf.cond(
            tf.size(boxed_indices) > 0, order_boxed_entries, lambda: (boxed_indices, boxed_indices)
        )
        return tf.concat([boxed_results, (unboxed_indices, tf.ones_like(unboxed_indices))], 1)

    # Adjacent questions about one page share its result.
    differs = (texts[1:] != texts[:-1]) | tf.reduce_any(boxes[1:] != boxes[:-1], -1)
    is_new_page = tf.concat([[True], tf.reduce_any(differs, 1) | (count[1:] != count[:-1])], 0)
    page_indices = tf.cumsum(tf.cast(is_new_page, tf.int32)) - 1
    # One page at a time: no tensor is padded, and the result cannot depend on another row.
    results = tf.map_fn(
        order_example,
        tf.where(is_new_page)[:, 0],
        fn_output_signature=tf.TensorSpec([2, None], tf.int32),
        parallel_iterations=1,
    )
    order, line_counts = tf.unstack(tf.gather(results, page_indices), 2, axis=1)
    return order, line_counts


def _order_page(texts: tf.Tensor, boxes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    # Every later tie is broken by index, so a canonical order makes the result independent of the input's.
    text_keys = tf.cast(tf.strings.to_hash_bucket_fast(texts, 2**52), tf.float64)
    canonical_order = _argsort_by_keys([*tf.unstack(boxes, 4, axis=1), text_keys])
    texts, boxes = tf.gather(texts, canonical_order), tf.gather(boxes, canonical_order)

    left, top, right, bottom = tf.unstack(remove_skew(boxes, estimate_skew(boxes)), 4, axis=1)
    line_counts = _estimate_line_counts(texts, right - left, bottom - top)
    height = (bottom - top) / line_counts
    center_y = top + height / 2
    # The box of a dash or a comma is much shorter than its line.
    height = tf.maximum(height, tf.maximum(0.7 * compute_quartile(height, 2), 1e-3))

    letter_counts = _count_characters(tf.strings.regex_replace(texts, r"\PL+", ""))
    directions = (
        tf.where(tf.strings.regex_full_match(texts, RIGHT_TO_LEFT_PATTERN), -1.0, 1.0) * letter_counts
    )
    page_direction = tf.where(tf.reduce_sum(directions) < 0, -1.0, 1.0)
    left, right = tf.where(page_direction < 0, -right, left), tf.where(page_direction < 0, -left, right)
    entries = _Layout(left, right, center_y, height)

    predecessors = _link_rows(entries)
    gaps = left - _gather_linked(right, predecessors, 0.0)
    is_close = gaps < _MAX_WORD_GAP * tf.maximum(height, _gather_linked(height, predecessors, 0.0))
    first_entries, segment_ids = tf.unique(_find_chain_heads(tf.where(is_close, predecessors, _NO_LINK)))
    segment_count = tf.size(first_entries)

    def sum_segments(values: tf.Tensor) -> tf.Tensor:
        return tf.math.unsorted_segment_sum(values, segment_ids, segment_count)

    segments = _Layout(
        tf.gather(left, first_entries),
        tf.math.unsorted_segment_max(right, segment_ids, segment_count),
        tf.math.unsorted_segment_mean(center_y, segment_ids, segment_count),
        tf.math.unsorted_segment_mean(height, segment_ids, segment_count),
    )
    left_segments = _gather_linked(segment_ids, tf.gather(predecessors, first_entries), _NO_LINK)
    segment_letter_counts = sum_segments(letter_counts)

    def find_block_heads() -> tf.Tensor:
        is_last = right == tf.gather(segments.right, segment_ids)
        ends_with_colon = tf.strings.regex_full_match(texts, r"(?s).*[:：#]\s*") & is_last
        first_texts = tf.gather(texts, first_entries)
        upper_segments = _link_blocks(
            segments,
            left_segments,
            letter_counts=segment_letter_counts,
            is_key=sum_segments(tf.cast(ends_with_colon, tf.float32)) > 0,
            starts_in_lower_case=tf.strings.regex_full_match(first_texts, r"(?s)\p{Ll}{2}.*"),
        )
        return _find_chain_heads(upper_segments)

    # Every link between two segments involves prose, which a few words on a sign rarely are.
    has_prose = tf.reduce_any(segment_letter_counts >= _MIN_PROSE_LETTERS)
    block_heads = tf.cond(has_prose, find_block_heads, lambda: tf.range(segment_count))

    rows = _find_chain_heads(left_segments)
    row_y = tf.gather(tf.math.unsorted_segment_mean(segments.center_y, rows, segment_count), rows)
    row_ranks = tf.math.invert_permutation(_argsort_by_keys([row_y, rows, segments.left]))
    block_ranks = tf.gather(row_ranks, block_heads)
    segment_ranks = tf.math.invert_permutation(_argsort_by_keys([block_ranks, segments.center_y]))
    is_reversed = tf.gather(sum_segments(directions) * page_direction < 0, segment_ids)
    order = _argsort_by_keys(
        [tf.gather(segment_ranks, segment_ids), tf.where(is_reversed, -left - right, left + right)]
    )
    return tf.gather(canonical_order, order), tf.cast(tf.gather(line_counts, order), tf.int32)


def _estimate_line_counts(texts: tf.Tensor, width: tf.Tensor, height: tf.Tensor) -> tf.Tensor:
    """Count each entry's line breaks or, without any, the lines at which its characters fill its box."""
    break_counts = _count_characters(tf.strings.regex_replace(tf.strings.strip(texts), r"[^\n]+", ""))
    character_counts, aspect_ratio = _count_characters(texts), height / tf.maximum(width, 1.0)
    estimated_counts = tf.floor(tf.sqrt(_CHARACTER_WIDTH * character_counts * aspect_ratio) + 0.3)
    is_vertical_line = aspect_ratio > 0.15 * character_counts
    is_paragraph = (character_counts >= _MIN_PARAGRAPH_CHARACTERS) & ~is_vertical_line
    return tf.where(
        break_counts > 0, break_counts + 1, tf.where(is_paragraph, tf.maximum(estimated_counts, 1.0), 1.0)
    )


def _link_rows(entries: _Layout) -> tf.Tensor:
    """Find each entry's left neighbor in its row, or `_NO_LINK`."""

    def compute_distances(first: _Layout, second: _Layout) -> tf.Tensor:
        offset = tf.abs(second.center_y - first.center_y)
        height = tf.minimum((first.height + second.height) / 2, 1.5 * tf.minimum(first.height, second.height))
        is_candidate = (offset < _MAX_ROW_OFFSET * height) & (
            second.left + second.right > first.left + first.right
        )
        return tf.where(is_candidate, second.left - first.right + 2 * offset, math.inf)

    return _match_mutual_nearest(entries, compute_distances)


def _link_columns(segments: _Layout) -> tf.Tensor:
    """Find the segment directly above each segment, or `_NO_LINK`."""

    def compute_distances(upper: _Layout, lower: _Layout) -> tf.Tensor:
        pitch = lower.center_y - upper.center_y
        is_candidate = (pitch > lower.height / 2) & (lower.left < upper.right) & (lower.right > upper.left)
        return tf.where(is_candidate, pitch, math.inf)

    return _match_mutual_nearest(segments, compute_distances)


def _link_blocks(
    segments: _Layout,
    left_segments: tf.Tensor,
    *,
    letter_counts: tf.Tensor,
    is_key: tf.Tensor,
    starts_in_lower_case: tf.Tensor,
) -> tf.Tensor:
    """Find the segment whose text each segment continues, or `_NO_LINK`."""
    left, right, center_y, height = segments
    upper_segments = _link_columns(segments)

    def get_upper(values: tf.Tensor) -> tf.Tensor:
        return tf.gather(values, tf.maximum(upper_segments, 0))

    line_height = (height + get_upper(height)) / 2
    gap = tf.where(upper_segments >= 0, (center_y - get_upper(center_y)) / line_height - 1, math.inf)
    indent = tf.minimum(tf.abs(left - get_upper(left)), tf.abs(left + right - get_upper(left + right)) / 2)
    is_stacked = (gap < _MAX_LINE_GAP) & (indent < _MAX_INDENT * line_height)

    is_prose = (letter_counts >= _MIN_PROSE_LETTERS) & ~is_key
    has_word = letter_counts >= _MIN_WORD_LETTERS
    # The last line of a paragraph is short, but it is neither a label nor a value.
    is_above_prose_or_last = _gather_linked(is_prose, _invert_links(upper_segments), True)
    is_text = is_prose | (is_stacked & has_word & get_upper(is_prose) & is_above_prose_or_last)
    # A segment beside a short label or value is a cell of a table row, and that row is read together.
    right_segments = _invert_links(left_segments)
    has_label = _gather_linked(~is_text, left_segments, False)
    has_value = _gather_linked(~is_text & ~is_key, right_segments, False) | (is_key & (right_segments >= 0))

    is_wrapped = starts_in_lower_case | (get_upper(gap) > gap + _MIN_CELL_MARGIN)
    continues_cell = get_upper(is_prose) & is_wrapped & has_word
    continues_text = (get_upper(is_prose) | is_prose) & ~is_key
    is_continuation = tf.where(get_upper(has_value), continues_cell, continues_text)
    # A line that reaches under the next segment of the row above is not in the same column.
    is_in_column = is_stacked & (right < get_upper(_gather_linked(left, right_segments, math.inf)))
    return tf.where(is_in_column & is_continuation & ~has_label & ~has_value, upper_segments, _NO_LINK)


def _match_mutual_nearest(
    layout: _Layout, compute_distances: Callable[[_Layout, _Layout], tf.Tensor]
) -> tf.Tensor:
    """Find each element's nearest predecessor, if it is also that predecessor's nearest successor.

    `compute_distances(predecessor, successor)` broadcasts, and is infinite for a pair that cannot be linked.
    Only the `_NEIGHBOR_COUNT` elements that are closest in y are compared, so the cost is linear.
    """
    order = _argsort_by_keys([layout.center_y])
    count, neighbor_count = tf.size(order), tf.minimum(tf.size(order), _NEIGHBOR_COUNT)
    starts = tf.clip_by_value(
        tf.math.invert_permutation(order) - neighbor_count // 2, 0, count - neighbor_count
    )
    neighbor_indices = tf.gather(order, starts[:, None] + tf.range(neighbor_count))
    neighbors = _Layout(*(tf.gather(values, neighbor_indices) for values in layout))
    elements = _Layout(*(tf.expand_dims(values, 1) for values in layout))
    distances = tf.stack([compute_distances(neighbors, elements), compute_distances(elements, neighbors)])
    nearest = tf.gather(order, starts + tf.argmin(distances, 2, tf.int32))
    predecessors, successors = tf.unstack(tf.where(tf.reduce_min(distances, 2) < math.inf, nearest, _NO_LINK))
    is_mutual = _gather_linked(successors, predecessors, _NO_LINK) == tf.range(count)
    return tf.where(is_mutual, predecessors, _NO_LINK)


def _invert_links(links: tf.Tensor) -> tf.Tensor:
    count = tf.size(links)
    return tf.maximum(tf.math.unsorted_segment_max(tf.range(count), links, count), _NO_LINK)


def _gather_linked(values: tf.Tensor, links: tf.Tensor, default: object) -> tf.Tensor:
    return tf.where(links >= 0, tf.gather(values, tf.maximum(links, 0)), default)


def _find_chain_heads(predecessors: tf.Tensor) -> tf.Tensor:
    """Follow `predecessors` to the first element of each chain, by pointer jumping."""
    heads = tf.where(predecessors >= 0, predecessors, tf.range(tf.size(predecessors)))
    for _ in range((limits.MAX_WORDS - 1).bit_length()):
        heads = tf.gather(heads, heads)
    return heads


def _argsort_by_keys(keys: Sequence[tf.Tensor]) -> tf.Tensor:
    """Sort by the first of `keys`, then by the second, and so on. `top_k` is stable."""
    count = tf.size(keys[0])
    order = tf.math.top_k(-keys[-1], count).indices
    for key in reversed(keys[:-1]):
        order = tf.gather(order, tf.math.top_k(-tf.gather(key, order), count).indices)
    return order


def _count_characters(texts: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.strings.length(texts, "UTF8_CHAR"), tf.float32)
