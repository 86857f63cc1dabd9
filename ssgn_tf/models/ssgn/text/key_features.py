"""The position of each word relative to the printed key that the question names. Not in the paper.

On a form, the answer to "what is the due date?" usually follows the words "Due Date:", is to their
right, or is below them. A key is a run of consecutive words that all occur in the question.
"""

from typing import NamedTuple

import tensorflow as tf

from ssgn_tf.layers.geometry import Box, has_box
from ssgn_tf.models.ssgn.config import TOKEN_FEATURE_DIMS
from ssgn_tf.models.ssgn.text.matching import hash_strings
from ssgn_tf.preprocessing.node_selection import NodeBatch

_MAX_QUESTION_WORDS = 32
_MAX_KEYS = 8
_STOP_WORDS = "what|whats|which|who|when|where|how|is|are|was|the|a|an|of|on|in|to|for|this|that|does|do"
_STOP_WORD_WEIGHT = 0.05
_MIN_KEY_SCORE = 0.15
_BOUNDARY_BONUS = 0.1  # for a key that ends in a colon, and for one with no word just before it
_UNRELATED_DISTANCE = 1e9
# Maps a pattern, which reduces a word to the part that must be equal, to the similarity of such a match.
# Partial matches cover abbreviations and OCR errors.
_PARTIAL_MATCHES = {r"^(.{4}).*$": 0.7, r"^.*(.{4})$": 0.5, r"^(.{3}).*$": 0.4}


class _Keys(NamedTuple):
    """The highest-scoring keys of each example. Each tensor starts with `(batch_size, _MAX_KEYS)`."""

    scores: tf.Tensor  # 0 for padding
    last_positions: tf.Tensor
    boxes: tf.Tensor


def compute_key_features(nodes: NodeBatch, question: tf.Tensor) -> tf.Tensor:
    """Compute how well each node matches the question, and its position relative to the keys.

    Args:
        nodes: The nodes in reading order.
        question: `(batch_size,)` strings.

    Returns:
        `(batch_size, node_count, 24)`: four features of the node's own match, two of the whole page, and
        six for each of the relations "follows", "is right of" and "is below". All are 0 if no node matches.
    """
    similarities, word_weights = _compute_similarities(nodes.text, question)
    return tf.cond(
        tf.reduce_any(similarities > 0),
        lambda: _compute_match_features(nodes, similarities, word_weights),
        lambda: tf.zeros([*tf.unstack(tf.shape(nodes.text), 2), TOKEN_FEATURE_DIMS["key"]]),
    )


def _compute_match_features(nodes: NodeBatch, similarities: tf.Tensor, word_weights: tf.Tensor) -> tf.Tensor:
    match_scores = tf.reduce_max(similarities, 2)
    key_scores, is_key_end, keys = _find_keys(nodes, similarities, word_weights)
    best_score = keys.scores[:, :1]
    is_best_key = _to_float((keys.scores >= best_score - 1e-3) & (keys.scores > 0))
    zeros = tf.zeros_like(key_scores)
    columns = [
        match_scores,
        key_scores,
        _to_float((key_scores >= best_score - 1e-3) & (key_scores > 0)),
        _to_float(is_key_end),
        best_score + zeros,
        tf.math.log1p(tf.reduce_sum(is_best_key, 1, keepdims=True)) / 2 + zeros,
    ]
    # The nodes are the last axis, along which the ops are vectorized: (batch_size, _MAX_KEYS, 3, node_count).
    distances = _compute_distances(nodes, keys)
    is_related = _to_float(distances < _UNRELATED_DISTANCE)
    is_nearest = is_related * _to_float(distances <= tf.reduce_min(distances, 3, keepdims=True) + 0.25)
    slow_decay = tf.exp(distances / -10)
    terms = [
        keys.scores[..., None, None]
        * tf.concat([is_related, tf.exp(distances / -2), slow_decay, is_nearest], 2),
        is_best_key[..., None, None] * tf.concat([slow_decay, is_nearest], 2),
    ]
    features = tf.concat([tf.stack(columns, 1), *(tf.reduce_max(term, 1) for term in terms)], 1)
    return tf.transpose(features, [0, 2, 1])


def _compute_similarities(texts: tf.Tensor, question: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return similarities `(batch_size, node_count, word_count)` and question word weights that sum to 1."""
    question_words = tf.strings.split(question).to_tensor(shape=[None, _MAX_QUESTION_WORDS])
    words = tf.strings.lower(tf.concat([question_words, texts], 1), "utf-8")
    words = tf.strings.regex_replace(words, r"[^\pL\pN]", "")
    is_word = _to_float(words != "")
    word_parts = [tf.strings.regex_replace(words, pattern, r"\1") for pattern in _PARTIAL_MATCHES]
    hashes = hash_strings(tf.stack([words, *word_parts]))
    is_equal = hashes[..., _MAX_QUESTION_WORDS:, None] == hashes[..., None, :_MAX_QUESTION_WORDS]
    levels = _to_float(is_equal) * tf.constant([1.0, *_PARTIAL_MATCHES.values()], shape=[4, 1, 1, 1])
    is_stop_word = tf.strings.regex_full_match(words[:, :_MAX_QUESTION_WORDS], _STOP_WORDS)
    weights = tf.where(is_stop_word, _STOP_WORD_WEIGHT, 1.0) * is_word[:, :_MAX_QUESTION_WORDS]
    similarities = tf.reduce_max(levels, 0) * is_word[:, _MAX_QUESTION_WORDS:, None]
    return similarities, tf.math.divide_no_nan(weights, tf.reduce_sum(weights, 1, keepdims=True))


def _find_keys(
    nodes: NodeBatch, similarities: tf.Tensor, word_weights: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, _Keys]:
    """Return the score of each node's key, whether the node ends that key, and the best keys."""
    is_match = tf.reduce_max(similarities, 2) > 0
    box, previous_box = Box.from_tensor(nodes.boxes), Box.from_tensor(_shift_right(nodes.boxes))
    gap = box.left - previous_box.right
    is_adjacent = (tf.abs(gap) <= 2 * box.height) & (tf.abs(box.top - previous_box.top) <= box.height)
    is_adjacent &= tf.range(tf.shape(gap)[1]) > 0
    is_wrapped = (gap < 0) & (tf.abs(box.left - previous_box.left) <= 6 * box.height)
    has_colon = tf.strings.regex_full_match(nodes.text, r"(?s).*[:\x{FF1A}]")
    continues_key = is_match & _shift_right(is_match & ~has_colon) & (is_adjacent | is_wrapped)
    is_key_end = is_match & ~tf.pad(continues_key[:, 1:], [[0, 0], [0, 1]])
    segment_ids = tf.cumsum(tf.cast(tf.reshape(~continues_key, [-1]), tf.int32)) - 1
    segment_ids = tf.reshape(segment_ids, tf.shape(is_match))

    def reduce_max_per_key(values: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.math.unsorted_segment_max(values, segment_ids, tf.size(segment_ids)), segment_ids)

    coverage = tf.reduce_sum(reduce_max_per_key(similarities) * word_weights[:, None], 2)
    boundaries = _to_float(tf.stack([has_colon, ~continues_key & ~is_adjacent], -1))
    bonus = _BOUNDARY_BONUS * tf.reduce_sum(reduce_max_per_key(boundaries), 2)
    key_scores = tf.where(coverage >= _MIN_KEY_SCORE, coverage * (1 + bonus), 0.0)
    signs = [-1.0, -1.0, 1.0, 1.0]  # turns the minimum of the left and top edges into a maximum
    key_boxes = reduce_max_per_key(nodes.boxes * signs) * signs
    end_scores = tf.pad(tf.where(is_key_end, key_scores, 0.0), [[0, 0], [0, _MAX_KEYS]])
    top_scores, positions = tf.math.top_k(end_scores, _MAX_KEYS)
    top_boxes = tf.gather(key_boxes, tf.minimum(positions, tf.shape(key_scores)[1] - 1), batch_dims=1)
    return key_scores, is_key_end & (key_scores > 0), _Keys(top_scores, positions, top_boxes)


def _compute_distances(nodes: NodeBatch, keys: _Keys) -> tf.Tensor:
    """Return distances after each key (in nodes), and right of and below it (in line heights)."""
    box, key_box = Box.from_tensor(nodes.boxes[:, None]), Box.from_tensor(keys.boxes[:, :, None])
    line_height = tf.maximum(tf.minimum(box.height, key_box.height), 1.0)
    center_y = (box.top + box.bottom) / 2
    offsets = _to_float(tf.range(tf.shape(nodes.text)[1]) - (keys.last_positions[..., None] + 1))
    right_gaps = (box.left - key_box.right) / line_height
    bottom_gaps = (box.top - key_box.bottom) / line_height
    # Isolated punctuation, such as the colon of "Date : 1 May", is never the value.
    is_candidate = tf.strings.regex_full_match(nodes.text, r"(?s).*[\pL\pN].*")[:, None, None]
    has_boxes = has_box(nodes.boxes)[:, None] & has_box(keys.boxes)[..., None]
    margin = line_height / 4
    is_same_line = (center_y > key_box.top - margin) & (center_y < key_box.bottom + margin)
    is_same_column = (box.right > key_box.left - line_height) & (box.left < key_box.right + line_height)
    relations = [
        offsets >= 0,
        has_boxes & is_same_line & (right_gaps > -0.5),
        has_boxes & is_same_column & (center_y >= key_box.bottom + margin),
    ]
    distances = tf.nn.relu(tf.stack([offsets, right_gaps / 2, bottom_gaps], 2))
    return tf.where(tf.stack(relations, 2) & is_candidate, distances, _UNRELATED_DISTANCE)


def _shift_right(values: tf.Tensor) -> tf.Tensor:
    return tf.pad(values[:, :-1], [[0, 0], [1, 0], [0, 0]][: values.shape.rank])


def _to_float(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(values, tf.float32)
