"""SSGN's policy-gradient loss and its ANLS reward (Eq. 14-15)."""

from collections.abc import Sequence

import tensorflow as tf

from ssgn_tf.config import Scoring
from ssgn_tf.layers.basic import compute_log_probability
from ssgn_tf.metrics.scores import ANLS_THRESHOLD
from ssgn_tf.models.ssgn.text.detokenizer import detokenize


def compute_policy_gradient_loss(
    logits: tf.Tensor, step_mask: tf.Tensor, rewards: tf.Tensor, scoring: Scoring
) -> tf.Tensor:
    """Sum the negative log-probability of each example's greedy answer, times its reward.

    Args:
        logits: `(batch_size, step_count, class_count)`.
        step_mask: `(batch_size, step_count)`, the steps of the greedy answer.
        rewards: `(batch_size,)`, already multiplied by the example weights.
        scoring: The value of `answers.scoring`.
    """
    log_probabilities = compute_log_probability(logits, tf.argmax(logits, -1, tf.int32), scoring)
    step_losses = tf.where(step_mask, -log_probabilities, 0.0)
    return tf.reduce_sum(tf.reduce_sum(step_losses, 1) * tf.stop_gradient(rewards))


def compute_anls_reward(
    output_ids: tf.Tensor,
    vocabulary: Sequence[str],
    tokens: tf.Tensor,
    answers: tf.Tensor,
    answer_count: tf.Tensor,
    is_joined: tf.Tensor | None = None,
) -> tf.Tensor:
    """Compute Eq. 15, the ANLS `(batch_size,)` of each example's decoded text.

    Args:
        output_ids: See `detokenize`.
        vocabulary: See `detokenize`.
        tokens: See `detokenize`.
        answers: `(batch_size, max_answer_count)`, the reference answers.
        answer_count: `(batch_size,)`.
        is_joined: See `detokenize`.
    """
    predictions = tf.broadcast_to(
        detokenize(output_ids, vocabulary, tokens, is_joined)[:, None], tf.shape(answers)
    )
    predicted, expected = _split_characters(predictions), _split_characters(answers)
    max_length = tf.cast(
        tf.maximum(tf.maximum(predicted.row_lengths(), expected.row_lengths()), 1), tf.float32
    )
    distance = tf.edit_distance(predicted.to_sparse(), expected.to_sparse(), normalize=False)
    similarity = tf.where(distance <= (1 - ANLS_THRESHOLD) * max_length, 1 - distance / max_length, 0.0)
    answer_mask = tf.sequence_mask(answer_count, tf.shape(answers)[1], tf.float32)
    return tf.reduce_max(tf.reshape(similarity, tf.shape(answers)) * answer_mask, 1)


def _split_characters(texts: tf.Tensor) -> tf.RaggedTensor:
    return tf.strings.unicode_decode(
        tf.strings.strip(tf.strings.lower(tf.reshape(texts, [-1]), "utf-8")), "UTF-8"
    )
