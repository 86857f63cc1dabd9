"""The embedding of object and OCR nodes (Section III-A1)."""

from collections.abc import Mapping

from ssgn_tf.layers.basic import BuiltLayer, Projection, dense, rms_normalize
from ssgn_tf.layers.geometry import Tensor

_UNNORMALIZED_INPUTS = ("box", "cues")


class NodeEmbedding(BuiltLayer):
    """Projects each input feature of a node separately, and sums the projections.

    Args:
        input_dims: The size of each input feature, by name.
        hidden_dim: The size of the embedding.
        use_fc7: Whether "appearance" first passes through the detector's fc7 layer. MMF's feature files
            hold fc6 activations.
    """

    def __init__(self, input_dims: Mapping[str, int], hidden_dim: int, *, use_fc7: bool) -> None:
        super().__init__()
        self.projections = {name: Projection(input_dim, hidden_dim) for name, input_dim in input_dims.items()}
        appearance_dim = input_dims.get("appearance")
        self.fc7 = dense(appearance_dim, appearance_dim, "relu") if use_fc7 and appearance_dim else None

    def call(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Map `inputs`, each of shape `(row_count, input_dims[name])`, to `(row_count, hidden_dim)`."""
        if self.fc7 is not None:
            inputs = {**inputs, "appearance": self.fc7(inputs["appearance"])}
        terms = [
            projection(inputs[name] if name in _UNNORMALIZED_INPUTS else rms_normalize(inputs[name]))
            for name, projection in self.projections.items()
        ]
        return sum(terms[1:], terms[0])
