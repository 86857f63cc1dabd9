"""Graph attention (Velickovic et al. 2018), which Table X substitutes for Eq. 4-5."""

from keras import ops

from ssgn_tf.config import GraphConfig
from ssgn_tf.layers.basic import LayerNorm, dense, masked_softmax
from ssgn_tf.layers.geometry import Tensor
from ssgn_tf.layers.graph_layer import Edges, GraphLayer
from ssgn_tf.layers.packing import Nodes


class GraphAttention(GraphLayer, name="gat"):
    """Single-head graph attention over the node states. It ignores the question and the edge features.

    The paper gives no details. This layer adds a receiver's transformed state to its message, because the
    object-token graph has no self edges. Soft pruning removes the edges whose weight is below a threshold
    and renormalizes the rest.

    Args:
        config: Its `soft_pruning` is the threshold: a number, or the "median" or "mean" of each receiver's
            weights. None disables soft pruning.
        hidden_dim: The size of the node states.
    """

    def __init__(self, config: GraphConfig, hidden_dim: int) -> None:
        super().__init__(config, hidden_dim)
        self.soft_pruning = config.soft_pruning
        self.transform = dense(hidden_dim, hidden_dim, use_bias=False)
        self.norm = LayerNorm(hidden_dim)
        self.receiver_score = dense(hidden_dim, 1)
        self.sender_score = dense(hidden_dim, 1, use_bias=False)

    def call(
        self, *, receivers: Nodes, senders: Nodes, edges: Edges, question: Nodes
    ) -> tuple[Tensor, Tensor]:
        receiver_states, sender_states = self.transform(receivers.states), self.transform(senders.states)
        receiver_scores = receivers.packing.unpack(self.receiver_score(receiver_states))
        sender_scores = senders.packing.unpack(self.sender_score(sender_states)[:, 0])
        logits = ops.leaky_relu(receiver_scores + sender_scores[:, None], 0.2)
        weights = masked_softmax(logits, edges.mask)
        if self.soft_pruning is not None:
            threshold = self._compute_pruning_threshold(weights, edges.mask)
            weights = masked_softmax(logits, edges.mask & (weights >= threshold))
        messages = receivers.packing.pack(ops.matmul(weights, senders.packing.unpack(sender_states)))
        return self.norm(receiver_states + ops.elu(messages)), weights

    def _compute_pruning_threshold(self, weights: Tensor, edge_mask: Tensor) -> Tensor:
        degrees = ops.sum(ops.cast(edge_mask, "int32"), axis=2, keepdims=True)
        if self.soft_pruning == "mean":
            # Slightly below the mean, so that rounding cannot prune any of a set of equal weights.
            return 0.999 / ops.cast(ops.maximum(degrees, 1), weights.dtype)
        if self.soft_pruning == "median":
            sender_count = ops.shape(edge_mask)[2]
            # Masked edges are 0 and sort first.
            sorted_weights = ops.sort(ops.stop_gradient(weights), axis=2)
            median_indices = sender_count - ops.maximum((degrees + 1) // 2, 1)
            is_median = ops.equal(ops.arange(sender_count, dtype="int32"), median_indices)
            return ops.sum(sorted_weights * ops.cast(is_median, sorted_weights.dtype), axis=2, keepdims=True)
        return self.soft_pruning
