"""A training step whose update is independent of the replica count and of gradient accumulation."""

from typing import Any

import tensorflow as tf

from ssgn_tf.optimization.keras_internals import PrebuiltModel
from ssgn_tf.optimization.training_batch import TrainingBatch


class SummedLossModel(PrebuiltModel):
    """A model whose `compute_loss` returns the contribution of its rows to the loss of the global batch.

    Losses and gradients are summed, not averaged, over replicas and micro-batches.

    Args:
        micro_batch_count: The number of micro-batches into which each replica splits its batch.
    """

    def __init__(self, micro_batch_count: int) -> None:
        super().__init__(autocast=False)
        self.micro_batch_count = micro_batch_count

    @property
    def global_step(self) -> int:
        """The number of updates that the optimizer has applied."""
        return int(self.optimizer.iterations.numpy())

    def train_step(self, data: TrainingBatch) -> dict[str, tf.Tensor]:
        if self.micro_batch_count > 1:
            loss, *gradients = self._accumulate_loss_and_gradients(data)
        else:
            loss, *gradients = self._compute_loss_and_gradients(data)
        self.optimizer.apply(gradients, self.trainable_weights)
        return self._update_loss_metric(loss)

    def test_step(self, data: TrainingBatch) -> dict[str, tf.Tensor]:
        inputs, targets = data
        return self._update_loss_metric(self.compute_loss(inputs, targets, self(inputs), training=False))

    def _compute_loss_and_gradients(self, data: TrainingBatch) -> list[Any]:
        inputs, targets = data
        with tf.GradientTape() as tape:
            loss = self.compute_loss(inputs, targets, self(inputs, training=True))
            scaled_loss = self.optimizer.scale_loss(loss)
        # An ablation may leave a weight unused, and `unconnected_gradients` fails on Keras variables.
        variables = [weight.value for weight in self.trainable_weights]
        return [loss, *tape.gradient(scaled_loss, variables, unconnected_gradients="zero")]

    def _accumulate_loss_and_gradients(self, data: TrainingBatch) -> list[tf.Tensor]:
        """Loop over micro-batches. Keras' `gradient_accumulation_steps` fails under `tf.distribute`."""
        batch_size = tf.shape(tf.nest.flatten(data)[0])[0]
        iteration_count = tf.minimum(self.micro_batch_count, batch_size)

        def add_micro_batch(index: tf.Tensor, totals: list[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
            start, stop = index * batch_size // iteration_count, (index + 1) * batch_size // iteration_count
            micro_batch = tf.nest.map_structure(lambda tensor: tensor[start:stop], data)
            return index + 1, [
                tf.ensure_shape(total + tf.convert_to_tensor(term), total.shape)
                for total, term in zip(totals, self._compute_loss_and_gradients(micro_batch), strict=True)
            ]

        zeros = [tf.zeros([]), *(tf.zeros(weight.shape) for weight in self.trainable_weights)]
        _, totals = tf.while_loop(
            lambda index, _: index < iteration_count, add_micro_batch, (0, zeros), parallel_iterations=1
        )
        return totals

    def _update_loss_metric(self, replica_loss: tf.Tensor) -> dict[str, tf.Tensor]:
        """Add this step to the running mean of the loss, and return the step's logs."""
        (mean_loss,) = self.metrics
        strategy = self.distribute_strategy
        mean_loss.update_state(replica_loss * strategy.num_replicas_in_sync)
        # With several workers, Keras averages each log value along axis 0, which fails on a scalar.
        return {"loss": tf.reshape(mean_loss.result(), [1] if has_workers(strategy) else [])}


def has_workers(strategy: tf.distribute.Strategy) -> bool:
    """Return whether `strategy` trains on a cluster of worker processes."""
    return isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy)
