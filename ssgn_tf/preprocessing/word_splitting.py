"""Split OCR entries into words or word parts, and estimate the box of each."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ssgn_tf.preprocessing.reading_order import RIGHT_TO_LEFT_PATTERN
from ssgn_tf.preprocessing.word_parts import (
    CJK_PATTERN,
    PART_SEPARATOR,
    WHITESPACE_CODES,
    mark_part_boundaries,
)

_IS_WHITESPACE = np.isin(np.arange(max(WHITESPACE_CODES) + 2), WHITESPACE_CODES)
_ASCII_WORD_PATTERN = "[!-~]+"
_FIRST_WIDE_CODE = 0x2E80
_MAX_JOINED_GAP = 0.2  # in text heights


class WordList(NamedTuple):
    """The words of a list of entries, in order.

    Attributes:
        text: `(word_count,)`.
        boxes: `(word_count, 4)`.
        entry_indices: `(word_count,)`, the entry that each word comes from.
        is_joined: `(word_count,)`, whether the word follows the previous one without a space.
    """

    text: tf.Tensor
    boxes: tf.Tensor
    entry_indices: tf.Tensor
    is_joined: tf.Tensor


def split_entries(
    texts: tf.Tensor, boxes: tf.Tensor, line_counts: tf.Tensor, is_splittable: tf.Tensor, *, word_parts: bool
) -> WordList:
    """Split entries at whitespace, and divide each entry's box in proportion to the characters.

    Args:
        texts: `(entry_count,)`.
        boxes: `(entry_count, 4)`.
        line_counts: `(entry_count,)`, the number of text lines in each box.
        is_splittable: `(entry_count,)`; False keeps the entry whole.
        word_parts: Whether to split the words further, by `mark_part_boundaries`.
    """
    marked_texts = mark_part_boundaries(texts) if word_parts else texts
    is_single_word = tf.strings.regex_full_match(marked_texts, _ASCII_WORD_PATTERN) & (line_counts == 1)
    words: WordList = tf.cond(
        tf.reduce_all(is_single_word),
        lambda: WordList(texts, boxes, tf.range(tf.size(texts)), tf.zeros_like(is_splittable)),
        lambda: _split_marked_entries(marked_texts, boxes, line_counts, is_splittable, word_parts),
    )
    return words


def _split_marked_entries(
    texts: tf.Tensor, boxes: tf.Tensor, line_counts: tf.Tensor, is_splittable: tf.Tensor, word_parts: bool
) -> WordList:
    characters = tf.strings.unicode_decode(texts, "UTF-8")
    codes, row_splits = characters.values, tf.cast(characters.row_splits, tf.int32)
    character_entries = tf.searchsorted(row_splits[1:], tf.range(tf.size(codes)), side="right")
    is_space = tf.gather(_IS_WHITESPACE, tf.minimum(codes, len(_IS_WHITESPACE) - 1))
    in_word = ~(is_space & tf.gather(is_splittable, character_entries))
    word_entries = tf.where(in_word, character_entries, -1)
    padded_entries = tf.pad(word_entries, [[1, 1]], constant_values=-1)
    starts = tf.cast(tf.where(in_word & (word_entries != padded_entries[:-2]))[:, 0], tf.int32)
    ends = tf.cast(tf.where(in_word & (word_entries != padded_entries[2:]))[:, 0], tf.int32) + 1
    entry_indices = tf.gather(character_entries, starts)
    word_codes = tf.RaggedTensor.from_row_lengths(
        tf.dynamic_partition(codes, tf.cast(in_word, tf.int32), 2)[1], ends - starts, validate=False
    )
    words = tf.strings.unicode_encode(word_codes, "UTF-8")

    widths = tf.ones_like(codes)
    if word_parts:
        widths = tf.where(codes == ord(PART_SEPARATOR), 0, tf.where(codes >= _FIRST_WIDE_CODE, 2, 1))
    offsets = tf.pad(tf.cumsum(widths), [[1, 0]])
    entry_offsets = tf.gather(offsets, tf.gather(row_splits, entry_indices[:, None] + [0, 1]))
    spans = tf.gather(offsets, tf.stack([starts, ends], 1)) - entry_offsets[:, :1]
    entry_lengths = entry_offsets[:, 1] - entry_offsets[:, 0]

    break_counts = tf.gather(tf.cumsum(tf.cast(codes == ord("\n"), tf.int32)), starts)
    line_counts = tf.gather(line_counts, entry_indices)
    entry_fractions = tf.cast(spans / entry_lengths[:, None], tf.float32)

    def locate_in_lines() -> tuple[tf.Tensor, tf.Tensor]:
        indices = _assign_lines(spans, entry_lengths, entry_indices, break_counts, line_counts)
        line_fractions = _compute_line_fractions(spans, entry_indices, indices)
        return indices, tf.where(line_counts[:, None] > 1, line_fractions, entry_fractions)

    line_indices, inline_fractions = tf.cond(
        tf.reduce_any(line_counts > 1), locate_in_lines, lambda: (tf.zeros_like(starts), entry_fractions)
    )
    is_right_to_left = tf.gather(tf.strings.regex_full_match(texts, RIGHT_TO_LEFT_PATTERN), entry_indices)
    inline_fractions = tf.where(is_right_to_left[:, None], 1 - inline_fractions[:, ::-1], inline_fractions)
    cross_fractions = tf.cast((line_indices[:, None] + [0, 1]) / line_counts[:, None], tf.float32)

    boxes = tf.gather(boxes, entry_indices)
    top_left, bottom_right = boxes[:, :2], boxes[:, 2:]
    size = bottom_right - top_left
    # A short word such as `$5` is horizontal although its box is a little taller than wide.
    is_horizontal = (size[:, 0] * (1.5 if word_parts else 1.0) >= size[:, 1]) | (line_counts > 1)
    fractions = tf.where(
        is_horizontal[:, None, None],
        tf.stack([inline_fractions, cross_fractions], 2),
        tf.stack([cross_fractions, inline_fractions], 2),
    )
    boxes = tf.concat([top_left + fractions[:, 0] * size, bottom_right - (1 - fractions[:, 1]) * size], 1)

    is_joined = tf.zeros_like(starts, tf.bool)
    if word_parts:
        is_same_entry = entry_indices == _shift_right(entry_indices, -1)
        is_same_line = line_indices == _shift_right(line_indices, -1)
        is_joined = (is_same_entry & (spans[:, 0] == _shift_right(spans[:, 1], -1))) | (
            ~(is_same_entry & is_same_line & (break_counts == _shift_right(break_counts, -1)))
            & _join_cjk_words(words, boxes)
        )
    return WordList(words, boxes, entry_indices, is_joined)


def _assign_lines(
    spans: tf.Tensor,
    entry_lengths: tf.Tensor,
    entry_indices: tf.Tensor,
    break_counts: tf.Tensor,
    line_counts: tf.Tensor,
) -> tf.Tensor:
    """Assign each word a line of its entry: by the entry's line breaks or, without any, by even division."""
    explicit_lines = break_counts - _reduce_groups(tf.math.unsorted_segment_min, break_counts, entry_indices)
    has_breaks = _reduce_groups(tf.math.unsorted_segment_max, explicit_lines, entry_indices) > 0
    centers = tf.reduce_sum(spans, 1) / (2 * entry_lengths)
    even_lines = tf.cast(centers * tf.cast(line_counts, tf.float64), tf.int32)
    return tf.minimum(tf.where(has_breaks, explicit_lines, even_lines), line_counts - 1)


def _compute_line_fractions(spans: tf.Tensor, entry_indices: tf.Tensor, line_indices: tf.Tensor) -> tf.Tensor:
    """Locate each word `(word_count, 2)` in its line, as fractions of the entry's longest line."""
    starts_line = (entry_indices != _shift_right(entry_indices, -1)) | (
        line_indices != _shift_right(line_indices, -1)
    )
    line_ids = tf.cumsum(tf.cast(starts_line, tf.int32)) - 1
    spans -= _reduce_groups(tf.math.unsorted_segment_min, spans[:, 0], line_ids)[:, None]
    longest_lines = _reduce_groups(tf.math.unsorted_segment_max, spans[:, 1], entry_indices)
    return tf.cast(spans / longest_lines[:, None], tf.float32)


def _join_cjk_words(words: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    """Chinese and Japanese have no spaces between entries or lines, nor beside a word that they touch."""
    is_cjk = tf.strings.regex_full_match(words, CJK_PATTERN)
    follows_cjk = _shift_right(is_cjk, False)
    left, top, right, bottom = tf.unstack(boxes, 4, axis=1)
    is_touching = (tf.abs(left - _shift_right(right, 0.0)) < _MAX_JOINED_GAP * (bottom - top)) & (
        top < _shift_right(bottom, 0.0)
    )
    return (is_cjk & follows_cjk) | ((is_cjk | follows_cjk) & is_touching)


def _reduce_groups(
    segment_reduce: Callable[..., tf.Tensor], values: tf.Tensor, group_ids: tf.Tensor
) -> tf.Tensor:
    """Replace each value with the reduction over its group."""
    return tf.gather(
        segment_reduce(values, group_ids, tf.maximum(tf.reduce_max(group_ids), 0) + 1), group_ids
    )


def _shift_right(values: tf.Tensor, first_value: object) -> tf.Tensor:
    return tf.concat([[first_value], values], 0)[:-1]
