"""Graph VQA's contrastive loss, which is not in the paper."""

import tensorflow as tf


def compute_contrastive_pair_mask(targets: tf.Tensor, group_indices: tf.Tensor) -> tf.Tensor:
    """Find the pairs of questions that are in the same group and have different target answers.

    Args:
        targets: `(batch_size, answer_count)`; all 0 for a question with no answer in the vocabulary.
        group_indices: `(batch_size,)`.

    Returns:
        A float tensor of 0 and 1, of shape `(batch_size, batch_size)`.
    """
    answer_ids, has_answer = tf.argmax(targets, 1), tf.reduce_any(targets > 0, 1)
    is_contrastive = (group_indices[:, None] == group_indices) & (answer_ids[:, None] != answer_ids)
    return tf.cast(is_contrastive & has_answer[:, None] & has_answer, tf.float32)


def compute_contrastive_loss(
    logits: tf.Tensor, targets: tf.Tensor, group_indices: tf.Tensor, pair_weights: tf.Tensor
) -> tf.Tensor:
    """Compute a logistic loss on the summed margins of each contrastive pair.

    A question's margin is the logit of its target answer minus the logit of the other question's. Any
    contribution of the question text cancels in the sum, so only scene features can lower the loss. A pair
    that is split across replicas or micro-batches is omitted.

    Args:
        logits: `(batch_size, answer_count)`.
        targets: `(batch_size, answer_count)`.
        group_indices: `(batch_size,)`.
        pair_weights: `(batch_size,)`, the weight of each ordered pair that starts at that row.

    Returns:
        A scalar.
    """
    target_logits = tf.gather(logits, tf.argmax(targets, 1), axis=1)
    margins = tf.linalg.diag_part(target_logits)[:, None] - target_logits
    pair_mask = compute_contrastive_pair_mask(targets, group_indices)
    return tf.reduce_sum(pair_mask * pair_weights[:, None] * tf.nn.softplus(-margins - tf.transpose(margins)))
