"""The optimizer (Adam for SSGN, Adadelta for Graph VQA) and its learning rate schedule.

`.keras` files store the registered names of these classes and their constructor arguments.
"""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from ssgn_tf.config import Optimizer, TrainingConfig
from ssgn_tf.optimization.keras_internals import GlobalNormClipOptimizer

_ADAM_BETA_1 = 0.9
_ADAM_BETA_2 = 0.999
_ADAM_EPSILON = 1e-8
_ADADELTA_RHO = 0.95  # From Zeiler 2012, as is the epsilon.
_ADADELTA_EPSILON = 1e-6


@keras.saving.register_keras_serializable("ssgn_tf", name="WarmupAndDrops")
class WarmupStepDecay(keras.optimizers.schedules.LearningRateSchedule):
    """A linear warmup from `warmup_factor`, then a multiplication by `decay_factor` at each of `decay_steps`.

    Args:
        train: The `train` section of a config, or its dict form from `get_config`.
    """

    def __init__(self, train: TrainingConfig | dict[str, Any]) -> None:
        self.training_config = TrainingConfig.model_validate(train)

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        config, step = self.training_config, tf.cast(step, tf.float32)
        warmup_progress = tf.minimum(step / config.warmup_steps, 1.0) if config.warmup_steps else 1.0
        warmup_scale = config.warmup_factor + (1 - config.warmup_factor) * warmup_progress
        decay_count = tf.reduce_sum(tf.cast(step >= tf.constant(config.decay_steps, tf.float32), tf.float32))
        return config.learning_rate * warmup_scale * config.decay_factor**decay_count

    def get_config(self) -> dict[str, Any]:
        return {
            "train": self.training_config.model_dump(mode="json", include=set(TrainingConfig.model_fields))
        }


@keras.saving.register_keras_serializable("ssgn_tf", name="ScaledOptimizer")
class LayerwiseRateOptimizer(GlobalNormClipOptimizer):
    """Adam or Adadelta with a learning rate factor per variable, and global-norm clipping.

    `keras.optimizers.MultiOptimizer` would clip each group of variables separately.

    Args:
        learning_rate: A number or a schedule.
        rate_factors: One factor per variable, in the order of the list that is passed to `build`.
        clip_norm: The maximum global norm of the gradient, or None for no clipping.
        rule: The update rule, "adam" or "adadelta".
        **kwargs: The arguments of `keras.optimizers.Optimizer`.
    """

    def __init__(
        self,
        learning_rate: Any,
        rate_factors: Sequence[float],
        clip_norm: float | None,
        rule: Optimizer = "adam",
        **kwargs: Any,
    ) -> None:
        super().__init__(clip_norm, learning_rate=learning_rate, **kwargs)
        self.rate_factors = list(rate_factors)
        self.rule = rule

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if not self.built:
            super().build(variables)
            # Adam's two moments, or Adadelta's accumulated squared gradients and squared updates.
            self._first_slots, self._second_slots = self.add_optimizer_variables(
                variables, ["first", "second"]
            )

    def adjust_learning_rate(self, learning_rate: tf.Tensor) -> tf.Tensor:
        """Multiply `learning_rate` by Adam's bias correction."""
        learning_rate = tf.cast(learning_rate, tf.float32)
        if self.rule == "adadelta":
            return learning_rate
        step = tf.cast(self.iterations, tf.float32) + 1
        return learning_rate * tf.sqrt(1 - _ADAM_BETA_2**step) / (1 - _ADAM_BETA_1**step)

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: tf.Tensor) -> None:
        """Update `variable` with one fused kernel. Keras' optimizers use about ten ops per variable."""
        index = self.get_variable_index(variable)
        first_slot, second_slot = (
            self._first_slots[index].value.handle,
            self._second_slots[index].value.handle,
        )
        scaled_rate = learning_rate * self.rate_factors[index]
        common_arguments = {"var": variable.handle, "lr": scaled_rate, "grad": gradient}
        if self.rule == "adadelta":
            tf.raw_ops.ResourceApplyAdadelta(
                accum=first_slot,
                accum_update=second_slot,
                rho=_ADADELTA_RHO,
                epsilon=_ADADELTA_EPSILON,
                **common_arguments,
            )
            return
        tf.raw_ops.ResourceApplyAdam(
            m=first_slot,
            v=second_slot,
            beta1_power=0.0,  # `adjust_learning_rate` has applied the bias correction.
            beta2_power=0.0,
            beta1=_ADAM_BETA_1,
            beta2=_ADAM_BETA_2,
            epsilon=_ADAM_EPSILON,
            **common_arguments,
        )

    def get_config(self) -> dict[str, Any]:
        config = {"rate_factors": self.rate_factors, "clip_norm": self.clip_norm, "rule": self.rule}
        return super().get_config() | config
