"""The cross-entropy loss of both models.

Every loss is a weighted sum whose weights are normalized over the global batch in the input pipeline. The
losses of replicas and micro-batches therefore add up to the loss of the global batch.
"""

import tensorflow as tf

from ssgn_tf.config import Scoring


def compute_cross_entropy(
    logits: tf.Tensor, targets: tf.Tensor, step_weights: tf.Tensor, scoring: Scoring
) -> tf.Tensor:
    """Compute the cross-entropy, summed over classes and weighted over steps.

    Args:
        logits: `(batch_size, step_count, class_count)`.
        targets: Probabilities, with the shape of `logits`.
        step_weights: `(batch_size, step_count)`, from `add_loss_weights`.
        scoring: "sigmoid" gives the binary cross-entropy of SSGN's paper, and "softmax" the categorical one.

    Returns:
        A scalar.
    """
    if scoring == "sigmoid":
        class_losses = tf.nn.sigmoid_cross_entropy_with_logits(targets, logits)
    else:
        class_losses = -targets * tf.nn.log_softmax(logits)
    return tf.reduce_sum(tf.reduce_sum(class_losses, -1) * step_weights)
