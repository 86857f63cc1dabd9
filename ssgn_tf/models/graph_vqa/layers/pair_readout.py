"""Graph VQA's output layers: word-object matching weights, pair features, and the classifier."""

import keras
from keras import ops

from ssgn_tf.layers.basic import BuiltLayer, Dropout, dense, rms_normalize
from ssgn_tf.layers.geometry import Tensor
from ssgn_tf.layers.packing import Nodes, Packing
from ssgn_tf.layers.stored_names import keep_stored_names


class Matching(BuiltLayer):
    """The matching weights a_ij = sigmoid(w . (x'_i / |x'_i| * x'_j / |x'_j|) + b).

    Args:
        hidden_dim: The size of the embeddings.
    """

    def __init__(self, hidden_dim: int) -> None:
        super().__init__()
        self.hidden_dim = hidden_dim
        # This is w / sqrt(hidden_dim). At that scale its effective learning rate equals the other layers'.
        self.kernel = self.add_weight((hidden_dim,), keras.initializers.RandomNormal(stddev=1))
        self.bias = self.add_weight((1,), "zeros")

    def call(self, *, words: Nodes, objects: Nodes) -> Tensor:
        """Compute `(batch_size, word_count, object_count)` from the embeddings before the GRU."""
        kernel, bias = (ops.cast(weight, self.compute_dtype) for weight in (self.kernel, self.bias))
        word_features = words.packing.unpack(rms_normalize(words.states) * kernel * self.hidden_dim**-0.5)
        object_features = objects.packing.unpack(rms_normalize(objects.states))
        return ops.sigmoid(ops.matmul(word_features, ops.swapaxes(object_features, 1, 2)) + bias)


def sum_pair_features(words: Nodes, objects: Nodes, weights: Tensor) -> list[Tensor]:
    """Sum the pair features a_ij [x''_i ; x''_j] over the objects j.

    Args:
        words: The word states x''_i, after the GRU.
        objects: The object states x''_j, after the GRU.
        weights: `(batch_size, word_count, object_count)`, the matching weights a_ij; 0 for object padding.

    Returns:
        The word half and the object half of the sum, each `(row_count, hidden_dim)` with one row per word.
    """
    pack = words.packing.pack
    return [
        words.states * pack(ops.sum(weights, axis=2, keepdims=True)),
        pack(ops.matmul(weights, objects.grid())),
    ]


@keep_stored_names(word_dense="per_word")
class Readout(BuiltLayer):
    """A ReLU layer over each word's features, a sum over the words, and a linear classifier.

    Args:
        feature_count: The number of features of size `hidden_dim` per word.
        hidden_dim: The size of each feature and of the ReLU layer.
        answer_count: The number of classes.
    """

    def __init__(self, feature_count: int, hidden_dim: int, answer_count: int) -> None:
        super().__init__()
        self.word_dense = dense(feature_count * hidden_dim, hidden_dim, "relu")
        self.classifier = dense(hidden_dim, answer_count)
        # With a random classifier kernel, the first updates drive the matching weights to 0.
        self.classifier.kernel.assign(ops.zeros((hidden_dim, answer_count)))

    def call(self, *, features: list[Tensor], packing: Packing, dropout: Dropout) -> Tensor:
        """Map the packed word `features`, each `(row_count, hidden_dim)`, to `(batch_size, answer_count)`."""
        word_outputs = packing.unpack(self.word_dense(dropout(ops.concatenate(features, axis=1))))
        word_mask = ops.cast(packing.mask, word_outputs.dtype)
        return self.classifier(ops.matmul(word_mask[:, None], word_outputs)[:, 0])
