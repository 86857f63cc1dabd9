"""Fixed features of a word or an object label (`inputs.cues`). Not in the paper.

They encode properties that the model cannot learn from a few thousand training questions.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import tensorflow as tf

from ssgn_tf.layers.geometry import Box, compute_overlap_ratio, has_box
from ssgn_tf.models.ssgn.config import TOKEN_FEATURE_DIMS, TokenFeature
from ssgn_tf.models.ssgn.text.key_features import compute_key_features
from ssgn_tf.models.ssgn.text.matching import hash_strings
from ssgn_tf.preprocessing.node_selection import NodeBatch

_SHAPE_PATTERNS = (
    r"\pN+",
    r"\pL+",
    r".*\pN.*",
    r".*[^\pL\pN].*",
    r"\P{Ll}*\p{Lu}\P{Ll}*",  # upper case
    r"\p{Lu}\p{Ll}+\PL*",  # title case
    r"\P{Lu}*\p{Ll}\P{Lu}*",  # lower case
    r"(1[6-9]|20)\d\d",  # a year
    r".*(\p{Sc}|\d[.,]\d\d$).*",  # a price
    r".*\d:\d\d.*",  # a time
    r"(?i).*(www\.|\.com|\.org|\.net|@).*",
)
_LENGTH_THRESHOLDS = (1, 2, 3, 5, 8)
_POSITION_FREQUENCIES = (np.pi / 2 / 2.5 ** np.arange(6)).astype(np.float32)


def compute_token_features(
    names: Sequence[TokenFeature], tokens: NodeBatch, objects: NodeBatch, question: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Compute and concatenate the named groups of features.

    Args:
        names: The groups, as in `inputs.cues`.
        tokens: The OCR nodes.
        objects: The object nodes.
        question: `(batch_size,)` strings.

    Returns:
        The features of `tokens` and those of `objects`, each `(batch_size, node_count, feature_dim)`, where
        `feature_dim` is the sum of the groups' dimensions.
    """
    # Both node types share one pass, because the time of a small request depends on the number of ops.
    batch_size, token_count = tf.unstack(tf.shape(tokens.text), 2)
    object_count = tf.shape(objects.text)[1]
    nodes = NodeBatch(*map(_stack_rows, tokens, objects, strict=True))
    question = tf.concat([question, question], 0)

    def compute_overlap_features(_: NodeBatch) -> tf.Tensor:
        is_asked = _compute_question_match(nodes, question)[..., 0]
        ratios = compute_overlap_ratio(
            Box.from_tensor(tokens.boxes[:, :, None]), Box.from_tensor(objects.boxes[:, None])
        )
        return _stack_rows(
            _reduce_overlaps(ratios, is_asked[batch_size:, None, :object_count], axis=2),
            _reduce_overlaps(ratios, is_asked[:batch_size, :token_count, None], axis=1),
        )

    functions: dict[TokenFeature, Callable[[NodeBatch], tf.Tensor]] = {
        "shape": _compute_shape_features,
        "size": _compute_size_features,
        "order": _compute_order_features,
        "asked": partial(_compute_question_match, question=question),
        "overlap": compute_overlap_features,
        "key": partial(compute_key_features, question=question),
    }
    features = tf.concat([functions[name](nodes) for name in names], -1)
    features = tf.ensure_shape(features, [None, None, sum(TOKEN_FEATURE_DIMS[name] for name in names)])
    return features[:batch_size, :token_count], features[batch_size:, :object_count]


def compute_first_occurrences(nodes: NodeBatch) -> tf.Tensor:
    """Return the position of the first occurrence of each node's word: `(batch_size, node_count)`."""
    return _count_occurrences(nodes)[0]


def _stack_rows(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Concatenate two batches, after padding their node axis, if any, with zeros or empty strings."""
    if first.shape.rank == 1:
        return tf.concat([first, second], 0)
    difference = tf.shape(second)[1] - tf.shape(first)[1]
    unit_paddings = np.zeros((first.shape.rank, 2), np.int32)
    unit_paddings[1, 1] = 1
    zero = tf.zeros([], first.dtype)
    return tf.concat(
        [
            tf.pad(first, tf.maximum(difference * unit_paddings, 0), constant_values=zero),
            tf.pad(second, tf.maximum(difference * -unit_paddings, 0), constant_values=zero),
        ],
        0,
    )


def _count_occurrences(nodes: NodeBatch) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the first position and the number of occurrences of each node's word in its example."""
    hashes = _hash_words(nodes.text)
    shape, segment_count = tf.shape(hashes), tf.size(hashes)
    # The row index gives equal words of different examples different hashes.
    row_hashes = tf.bitwise.bitwise_xor(hashes, tf.cast(tf.range(shape[0]), tf.int64)[:, None])
    segment_ids = tf.reshape(tf.unique(tf.reshape(row_hashes, [-1])).idx, shape)
    positions = tf.broadcast_to(tf.range(shape[1]), shape)
    valid_mask = _to_float(positions < nodes.count[:, None])
    first_positions = tf.math.unsorted_segment_min(positions, segment_ids, segment_count)
    counts = tf.math.unsorted_segment_sum(valid_mask, segment_ids, segment_count)
    return tf.gather(first_positions, segment_ids), tf.gather(counts, segment_ids)


def _compute_shape_features(nodes: NodeBatch) -> tf.Tensor:
    """Compute the character classes, the length and the repetitions of each word."""
    length = tf.strings.length(nodes.text, "UTF8_CHAR")
    first_positions, occurrence_counts = _count_occurrences(nodes)
    flags = [tf.strings.regex_full_match(nodes.text, pattern) for pattern in _SHAPE_PATTERNS]
    flags.append(first_positions < tf.minimum(tf.range(tf.shape(length)[1]), nodes.count[:, None]))
    log_counts = [tf.math.log1p(_to_float(length)) / 2, tf.math.log(tf.maximum(occurrence_counts, 1.0))]
    length_flags = length[..., None] <= _LENGTH_THRESHOLDS
    return tf.concat([_to_float(tf.stack(flags, -1)), _to_float(length_flags), tf.stack(log_counts, -1)], -1)


def _compute_size_features(nodes: NodeBatch) -> tf.Tensor:
    """Compute the aspect ratio of each box, and its height and area relative to the other boxes."""
    box, box_mask = Box.from_tensor(nodes.boxes), _to_float(has_box(nodes.boxes))
    sizes = tf.stack([box.height, tf.sqrt(box.area)])
    sorted_sizes = tf.math.top_k(sizes, tf.shape(sizes)[2]).values
    relative_heights, relative_areas = tf.unstack(sizes / tf.maximum(sorted_sizes[..., :1], 1.0))
    larger_counts = _to_float(tf.searchsorted(-sorted_sizes, -sizes))
    height_ranks, area_ranks = tf.unstack(box_mask / (1 + larger_counts), 2)
    aspect_ratios = tf.math.log((box.width + 1) / (box.height + 1)) / 2
    return tf.stack([box_mask, aspect_ratios, relative_heights, height_ranks, relative_areas, area_ranks], -1)


def _compute_order_features(nodes: NodeBatch) -> tf.Tensor:
    """Encode each node's position in reading order, the only adjacency signal when there are no boxes."""
    shape = tf.shape(nodes.text)
    position = tf.broadcast_to(_to_float(tf.range(shape[1])), shape)
    count = tf.broadcast_to(_to_float(nodes.count)[:, None], shape)
    end_features = [1 / (1 + position), 1 / tf.maximum(count - position, 1.0), tf.math.log1p(count) / 3]
    angles = position[..., None] * _POSITION_FREQUENCIES
    return tf.concat([tf.stack(end_features, -1), tf.sin(angles) / 2, tf.cos(angles) / 2], -1)


def _compute_question_match(nodes: NodeBatch, question: tf.Tensor) -> tf.Tensor:
    """Flag the nodes whose word occurs in the question."""
    question_hashes = _hash_words(tf.strings.split(question).to_tensor())
    hashes = _hash_words(nodes.text)
    is_in_question = tf.reduce_any(hashes[:, :, None] == question_hashes[:, None], 2)
    return _to_float(is_in_question & (hashes != _hash_words("")))[..., None]


def _reduce_overlaps(ratios: tf.Tensor, is_asked: tf.Tensor, axis: int) -> tf.Tensor:
    """Compute the largest overlap with any node along `axis`, and with one that the question names."""
    return tf.stack([tf.reduce_max(ratios, axis), tf.reduce_max(ratios * is_asked, axis)], -1)


def _hash_words(text: tf.Tensor) -> tf.Tensor:
    """Hash the letters and digits of the last word, so that the label "traffic light" matches "light"."""
    return hash_strings(tf.strings.regex_replace(tf.strings.lower(text, "utf-8"), r"^.* |'s\b|[^\pL\pN]", ""))


def _to_float(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(values, tf.float32)
