"""The encoder in the authors' code, which differs from the joint encoder in their paper."""

from collections.abc import Sequence

from keras import ops

from ssgn_tf.layers.basic import BuiltLayer, Dropout
from ssgn_tf.layers.packing import Nodes
from ssgn_tf.models.ssgn.layers.transformer import Encoder


class CascadeEncoder(BuiltLayer):
    """Three encoders in sequence: over the question, then with the OCR tokens, then also with the objects.

    Each stage computes `inputs + tanh(encoder(inputs))`.

    Args:
        num_layers: The number of transformer blocks in each stage.
        hidden_dim: The size of the node states.
        num_heads: The number of attention heads.
    """

    def __init__(self, num_layers: int, hidden_dim: int, num_heads: int) -> None:
        super().__init__()
        self.stages = [Encoder(num_layers, hidden_dim, num_heads) for _ in range(3)]

    def call(self, *, segments: Sequence[Nodes], dropout: Dropout) -> list[Nodes]:
        """Encode `segments`, which are the question, the objects and the OCR tokens, in that order."""
        question, objects, ocr = segments
        encoded: list[Nodes] = []
        for encoder, new_segment in zip(self.stages, (question, ocr, objects), strict=True):
            inputs = [*encoded, new_segment]
            outputs = encoder(segments=inputs, dropout=dropout)
            encoded = [
                segment.with_states(segment.states + ops.tanh(output.states))
                for segment, output in zip(inputs, outputs, strict=True)
            ]
        question, ocr, objects = encoded
        return [question, objects, ocr]
