"""Sample targets that copy an answer from one span. M4C's take each word from anywhere on the page."""

import tensorflow as tf

from ssgn_tf.models.ssgn.text.m4c_targets import build_decoder_inputs, compute_soft_scores
from ssgn_tf.models.ssgn.text.matching import AnswerMatcher, hash_strings
from ssgn_tf.models.ssgn.vocabulary import END

_MATCH_BONUS = 1 / 512  # small enough that an answer's bonuses never outweigh one more word in the span


def sample_span_targets(
    matcher: AnswerMatcher,
    answers: tf.Tensor,
    answer_count: tf.Tensor,
    tokens: tf.Tensor,
    max_steps: int,
    seed: tf.Tensor,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Sample an answer, and copy it from the span of consecutive tokens that matches the most of its words.

    The vocabulary produces only the words that cannot be copied. At each step, the target of an output is the
    highest soft score among the answers that it continues, so equivalent copies are all correct. The
    arguments and results are those of `sample_m4c_targets`.
    """
    words = matcher.split_answers(answers)
    word_ids, match_mask = matcher.find_matches(words, tokens)
    answer_mask = tf.sequence_mask(answer_count, tf.shape(answers)[1])
    strict_copies = matcher.find_copies(words, tokens, lenient=False)
    # If the vocabulary has "5", a "5%" on the page is not a copy of it.
    copies = match_mask[..., 1:] & (tf.reduce_any(strict_copies, -1) | (word_ids < 0))[..., None]
    is_copied = tf.reduce_any(copies, -1)
    word_ids = tf.where(words == "", END, tf.where(is_copied, -1, word_ids))
    is_answerable = answer_mask & tf.reduce_all(is_copied | (word_ids >= 0), -1)

    # A stricter match scores slightly more, so that "-5" is not trained as "5", nor "12,50" as "1250".
    strictness_scores = _to_float(strict_copies) + _to_float(matcher.find_exact_copies(answers, tokens))
    span_scores = _compute_span_scores(_to_float(copies) + _MATCH_BONUS * strictness_scores)
    best_copies = copies & (span_scores == tf.reduce_max(span_scores, -1, keepdims=True))

    seeds = tf.random.split(seed)
    noise = tf.random.stateless_uniform(tf.shape(is_answerable), seeds[0]) / 2
    answer_index = tf.argmax(_to_float(is_answerable) + noise, 1, tf.int32)

    def gather_answer(values: tf.Tensor) -> tf.Tensor:
        return tf.gather(values, answer_index, batch_dims=1)

    ocr_indices = _sample_ocr_indices(gather_answer(best_copies), seeds[1])
    output_ids = tf.where(
        gather_answer(is_copied), matcher.vocabulary_size + ocr_indices, gather_answer(word_ids)
    )
    input_ids, step_mask = build_decoder_inputs(
        output_ids, gather_answer(words), tf.reduce_any(is_answerable, 1), max_steps
    )

    hashes = hash_strings(words)
    has_same_prefix = tf.cumsum(_to_float(hashes != gather_answer(hashes)[:, None]), 2, exclusive=True) == 0
    answer_scores = compute_soft_scores(words, answer_mask) * _to_float(is_answerable)
    step_scores = _to_float(has_same_prefix) * answer_scores[..., None]
    valid_outputs = tf.concat([tf.one_hot(word_ids, matcher.vocabulary_size), _to_float(best_copies)], -1)
    targets = tf.reduce_max(valid_outputs * step_scores[..., None], 1)[:, : tf.shape(step_mask)[1]]
    return input_ids, targets * _to_float(step_mask)[..., None], step_mask


def _compute_span_ids(word_count: tf.Tensor, node_count: tf.Tensor) -> tf.Tensor:
    """Return `(word_count, node_count)` ids that are equal where consecutive words copy consecutive nodes."""
    return tf.range(node_count) - tf.range(word_count)[:, None] + word_count - 1


def _compute_span_scores(copy_scores: tf.Tensor) -> tf.Tensor:
    """Replace each copy's score `(batch_size, answer_count, word_count, node_count)` with its span's sum."""
    word_count, node_count = tf.shape(copy_scores)[2], tf.shape(copy_scores)[3]
    span_ids = _compute_span_ids(word_count, node_count)
    sums = tf.math.unsorted_segment_sum(
        tf.transpose(copy_scores, [2, 3, 0, 1]), span_ids, word_count + node_count
    )
    return tf.transpose(tf.gather(sums, span_ids), [2, 3, 0, 1]) * tf.sign(copy_scores)


def _sample_ocr_indices(copies: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Sample a span with the most `copies`, and return the OCR index of each word's nearest copy."""
    batch_size, word_count, node_count = tf.unstack(tf.shape(copies), 3)
    span_ids, span_count = _compute_span_ids(word_count, node_count), word_count + node_count
    copy_counts = tf.math.unsorted_segment_sum(
        tf.transpose(_to_float(copies), [1, 2, 0]), span_ids, span_count
    )
    noise = tf.random.stateless_uniform([span_count, batch_size], seed) / 2
    sampled_span = tf.argmax(copy_counts + noise, 0, tf.int32)
    return tf.argmin(
        tf.where(copies, tf.abs(span_ids - sampled_span[:, None, None]), span_count), -1, tf.int32
    )


def _to_float(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(values, tf.float32)
