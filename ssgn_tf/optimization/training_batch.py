"""Convert a model's sampled targets to the `(inputs, targets)` pair that `fit` takes."""

from typing import NamedTuple

import tensorflow as tf

TrainingBatch = tuple[dict[str, tf.Tensor], dict[str, tf.Tensor]]

# A forward pass increments its first row's seed once per dropout mask, so row seeds are this far apart.
_SEEDS_PER_ROW = 4096


class SampledTargets(NamedTuple):
    """The result of `Task.sample_targets`.

    Attributes:
        inputs: The backbone's inputs.
        targets: The tensors that the loss reads.
        target_mask: `(batch_size, step_count)`; True for the steps that have a target.
        error: `(batch_size,)`, the error message of each row, or the empty string.
    """

    inputs: dict[str, tf.Tensor]
    targets: dict[str, tf.Tensor]
    target_mask: tf.Tensor
    error: tf.Tensor


def add_loss_weights(sampled: SampledTargets, seed: tf.Tensor) -> TrainingBatch:
    """Add dropout seeds and loss weights to a global batch, before it is split among replicas.

    Args:
        sampled: The batch. A row with an error fails an assertion in the graph.
        seed: `(2,)`, the stateless seed of this training step.

    Returns:
        The inputs with `dropout_seed` `(batch_size, 2)`, and the targets with `step_weights`
        `(batch_size, step_count)` and `example_weights` `(batch_size,)`, each of which sums to 1.
    """
    first_error = tf.strings.reduce_join(sampled.error[sampled.error != ""][:1])
    assertion = tf.debugging.Assert(first_error == "", ["A training example is invalid:", first_error])
    with tf.control_dependencies([assertion]):
        target_mask = tf.cast(sampled.target_mask, tf.float32)
    batch_size = tf.size(sampled.error)
    seed_offsets = tf.range(batch_size)[:, None] * [_SEEDS_PER_ROW, 0]
    dropout_seed = tf.random.stateless_uniform([2], seed, 0, 2**30, tf.int32) + seed_offsets
    loss_weights = {
        "step_weights": target_mask / tf.maximum(tf.reduce_sum(target_mask), 1.0),
        "example_weights": tf.fill([batch_size], 1 / tf.cast(batch_size, tf.float32)),
    }
    return sampled.inputs | {"dropout_seed": dropout_seed}, sampled.targets | loss_weights
