"""The base class of both backbones: stateless dropout, and the weights that calibrate the confidence."""

from collections.abc import Mapping

import keras
from keras import ops

from ssgn_tf.layers.basic import Dropout, create_seeded_dropout, skip_dropout
from ssgn_tf.layers.geometry import Tensor


class Network(keras.Model):
    """A model that maps numeric input tensors to logits.

    Args:
        dropout_rate: The default rate of `create_dropout`.

    Attributes:
        calibration: `(2,)`, the scale and shift that Platt scaling applies to an answer's log-odds.
    """

    def __init__(self, dropout_rate: float) -> None:
        super().__init__(autocast=False)
        self.dropout_rate = dropout_rate
        self.calibration = self.add_weight((2,), "ones", "float32", trainable=False, autocast=False)
        self.calibration.assign([1.0, 0.0])

    def create_dropout(
        self, inputs: Mapping[str, Tensor], training: bool, rate: float | None = None
    ) -> Dropout:
        """Create the dropout function for one forward pass.

        Args:
            inputs: In training it must hold `dropout_seed` `(batch_size, 2)`. The first row is the seed, so
                each replica has different masks.
            training: If False, the function is the identity.
            rate: Overrides `dropout_rate`, with masks that are independent of those at the default rate.
        """
        if not training:
            return skip_dropout
        seed = inputs["dropout_seed"][0]
        if rate is None:
            return create_seeded_dropout(self.dropout_rate, seed)
        return create_seeded_dropout(rate, ops.flip(seed, 0))
