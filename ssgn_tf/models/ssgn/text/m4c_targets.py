"""Sample M4C's training targets in the graph."""

import tensorflow as tf

from ssgn_tf.metrics.scores import ANNOTATOR_COUNT, compute_soft_accuracy
from ssgn_tf.models.ssgn.text.matching import AnswerMatcher, hash_strings
from ssgn_tf.models.ssgn.vocabulary import END, PAD, START

MAX_SEQUENCES_PER_ANSWER = 20


def sample_m4c_targets(
    matcher: AnswerMatcher,
    answers: tf.Tensor,
    answer_count: tf.Tensor,
    tokens: tf.Tensor,
    max_steps: int,
    seed: tf.Tensor,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Sample one decoding sequence for each example, from the pooled sequences of all of its answers.

    A sequence selects one match for each word, and an answer contributes its first 20 in lexicographic
    order. Step 0 is trained on the first id of every sequence, with the answer's soft score; later steps
    are trained on the sampled sequence only. An example without a sequence has no active step.

    Args:
        matcher: Finds each word's matches.
        answers: `(batch_size, max_answer_count)` strings.
        answer_count: `(batch_size,)`.
        tokens: `(batch_size, node_count)`, the OCR tokens.
        max_steps: The decoder's step limit.
        seed: `(2,)`, for stateless sampling.

    Returns:
        The decoder's input ids `(batch_size, step_count)`, the targets `(batch_size, step_count,
        class_count)`, and the mask `(batch_size, step_count)` of the active steps.
    """
    words = matcher.split_answers(answers)
    word_ids, match_mask = matcher.find_matches(words, tokens)
    word_ids = tf.where(words == "", END, word_ids)
    match_mask |= (words == "")[..., None] & (tf.range(tf.shape(match_mask)[-1]) == 0)
    answer_mask = tf.sequence_mask(answer_count, tf.shape(answers)[1])

    # Sequence k takes match (k // stride) % count of each word. Strides above the limit are equivalent.
    match_counts = tf.reduce_sum(tf.cast(match_mask, tf.int32), -1)
    clipped_counts = tf.cast(tf.clip_by_value(match_counts, 1, MAX_SEQUENCES_PER_ANSWER), tf.float64)
    products = tf.math.cumprod(clipped_counts, -1, exclusive=True, reverse=True)
    strides = tf.cast(tf.minimum(products, MAX_SEQUENCES_PER_ANSWER), tf.int32)
    is_answerable = answer_mask & tf.reduce_all(match_counts > 0, -1)
    sequence_counts = tf.where(
        is_answerable, tf.minimum(match_counts[..., 0] * strides[..., 0], MAX_SEQUENCES_PER_ANSWER), 0
    )
    ranks = tf.cumsum(tf.cast(match_mask, tf.int32), -1, exclusive=True)

    starts_sequence = match_mask[:, :, 0] & (ranks[:, :, 0] * strides[..., :1] < sequence_counts[..., None])
    scores = tf.cast(starts_sequence, tf.float32) * compute_soft_scores(words, answer_mask)[..., None]
    vocabulary_scores = tf.one_hot(word_ids[..., 0], matcher.vocabulary_size) * scores[..., :1]
    first_targets = tf.concat([tf.reduce_max(vocabulary_scores, 1), tf.reduce_max(scores[..., 1:], 1)], -1)

    total_count, offsets = tf.reduce_sum(sequence_counts, 1), tf.cumsum(sequence_counts, 1, exclusive=True)
    random_integers = tf.random.stateless_uniform(tf.shape(total_count), seed, 0, 2**31 - 1, tf.int32)
    sequence_index = random_integers % tf.maximum(total_count, 1)
    answer_index = tf.reduce_sum(tf.cast(offsets <= sequence_index[:, None], tf.int32), 1) - 1

    def gather_answer(values: tf.Tensor) -> tf.Tensor:
        return tf.gather(values, answer_index, batch_dims=1)

    index_in_answer = (sequence_index - gather_answer(offsets))[:, None]
    rank = index_in_answer // gather_answer(strides) % tf.maximum(gather_answer(match_counts), 1)
    match_index = tf.argmax(
        gather_answer(match_mask) & (gather_answer(ranks) == rank[..., None]), -1, tf.int32
    )
    output_ids = tf.where(
        match_index == 0, gather_answer(word_ids), matcher.vocabulary_size + match_index - 1
    )

    input_ids, step_mask = build_decoder_inputs(output_ids, gather_answer(words), total_count > 0, max_steps)
    later_ids = tf.where(step_mask, output_ids[:, : tf.shape(step_mask)[1]], -1)[:, 1:]
    later_targets = tf.one_hot(later_ids, tf.shape(first_targets)[1])
    return input_ids, tf.concat([first_targets[:, None], later_targets], 1), step_mask


def build_decoder_inputs(
    output_ids: tf.Tensor, words: tf.Tensor, is_answerable: tf.Tensor, max_steps: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Shift the sampled output ids right by one step, for teacher forcing.

    Args:
        output_ids: `(batch_size, word_count)`, the output id that produces each of `words`.
        words: `(batch_size, word_count)`, padded with at least one empty string.
        is_answerable: `(batch_size,)`; False leaves a row without an active step.
        max_steps: The decoder's step limit.

    Returns:
        The input ids and the mask of the active steps, both `(batch_size, step_count)`.
    """
    word_counts = tf.reduce_sum(tf.cast(words != "", tf.int32), 1)
    step_counts = tf.where(is_answerable, tf.minimum(word_counts + 1, max_steps), 0)
    step_mask = tf.sequence_mask(step_counts, tf.maximum(tf.reduce_max(step_counts), 1))
    previous_ids = tf.where(step_mask[:, 1:], output_ids[:, : tf.shape(step_mask)[1] - 1], PAD)
    return tf.pad(previous_ids, [[0, 0], [1, 0]], constant_values=START), step_mask


def compute_soft_scores(words: tf.Tensor, answer_mask: tf.Tensor) -> tf.Tensor:
    """Compute each answer's VQA accuracy if its example has ten answers, and 1 otherwise.

    Args:
        words: `(batch_size, answer_count, word_count)`.
        answer_mask: `(batch_size, answer_count)`; False for padding.

    Returns:
        `(batch_size, answer_count)`.
    """
    hashes = hash_strings(words)
    is_equal = tf.reduce_all(hashes[:, :, None] == hashes[:, None], -1) & answer_mask[:, None]
    match_counts = tf.reduce_sum(tf.cast(is_equal, tf.int32), 2)
    accuracies = [compute_soft_accuracy(count, ANNOTATOR_COUNT) for count in range(5)]
    answer_counts = tf.reduce_sum(tf.cast(answer_mask, tf.int32), 1, keepdims=True)
    return tf.where(answer_counts >= ANNOTATOR_COUNT, tf.gather(accuracies, tf.minimum(match_counts, 4)), 1.0)
