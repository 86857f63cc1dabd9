"""Question-guided message passing over one edge set (Eq. 4-5)."""

from keras import ops

from ssgn_tf.config import GraphConfig
from ssgn_tf.layers.basic import Projection, dense, masked_softmax
from ssgn_tf.layers.geometry import Tensor
from ssgn_tf.layers.graph_layer import EDGE_FEATURE_DIM, Edges, GraphLayer
from ssgn_tf.layers.packing import Nodes
from ssgn_tf.layers.stored_names import keep_stored_names
from ssgn_tf.models.ssgn.layers.edge_scores import compute_edge_scores


@keep_stored_names(
    "GraphStep", self_projection="own", node_projection="from_nodes", edge_projection="from_edges"
)
class QuestionGuidedGraphConv(GraphLayer, name="ssgn"):
    """Updates each receiver from the attention-weighted sum of its senders' states and edge features.

    Departures from Eq. 4-5:

    - Each of the three terms of Eq. 5 is layer-normalized, because the features of Eq. 1 are unbounded.
    - Two consecutive linear maps are merged into one.
    - Pruned edges are excluded from the softmax and are never projected to `edge_width`.
    - A receiver with no sender gets no message.

    Args:
        config: Its `edge_width` is the hidden dimension of the attention in Eq. 4.
        hidden_dim: The size of the node states.
    """

    def __init__(self, config: GraphConfig, hidden_dim: int) -> None:
        super().__init__(config, hidden_dim)
        self.word_score = dense(hidden_dim, 1, use_bias=False)
        self.question_key = dense(hidden_dim, config.edge_width)
        self.edge_key = dense(EDGE_FEATURE_DIM, config.edge_width, use_bias=False)
        self.edge_score = dense(config.edge_width, 1, use_bias=False)
        self.self_projection = Projection(hidden_dim, hidden_dim)
        self.node_projection = Projection(hidden_dim, hidden_dim)
        self.edge_projection = Projection(EDGE_FEATURE_DIM, hidden_dim)

    def call(
        self, *, receivers: Nodes, senders: Nodes, edges: Edges, question: Nodes
    ) -> tuple[Tensor, Tensor]:
        weights = self.compute_attention_weights(edges, question)
        pack = receivers.packing.pack
        pooled_edges = pack(edges.aggregate_features(weights))
        pooled_senders = pack(ops.matmul(weights, senders.grid()))
        messages = self.edge_projection(pooled_edges) + self.node_projection(pooled_senders)
        has_sender = pack(ops.cast(ops.any(edges.mask, axis=2, keepdims=True), messages.dtype))
        return self.self_projection(receivers.states) + has_sender * messages, weights

    def compute_attention_weights(self, edges: Edges, question: Nodes) -> Tensor:
        """Compute the attention of each receiver over its connected senders (Eq. 4).

        Args:
            edges: The edges after pruning.
            question: The question's token states, which attention pooling reduces to one vector per example.

        Returns:
            A tensor of shape `(batch_size, receiver_count, sender_count)`; 0 for a pruned edge.
        """
        word_scores = question.packing.unpack(self.word_score(question.states)[:, 0])
        word_weights = masked_softmax(word_scores, question.packing.mask)
        question_keys = self.question_key(ops.matmul(word_weights[:, None], question.grid())[:, 0])
        kernels = (
            ops.convert_to_tensor(layer.kernel, self.compute_dtype)
            for layer in (self.edge_key, self.edge_score)
        )
        scores = compute_edge_scores(edges.features, edges.indices[:, 0], question_keys, *kernels)
        return masked_softmax(edges.scatter_to_dense(scores), edges.mask)
