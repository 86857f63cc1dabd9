"""A user-defined graph layer, written against the interface that version 0.1.0 documents."""

from keras import ops

from ssgn_tf.layers.basic import dense, masked_softmax
from ssgn_tf.layers.graph_layer import GraphLayer


class MeanAggregation(GraphLayer):
    def __init__(self, config, width):
        super().__init__(config, width)
        self.node_dense = dense(width, width)
        self.edge_dense = dense(5, 1)

    def call(self, *, receivers, senders, edges, question):
        scores = self.edge_dense(ops.tanh(edges.features))[:, 0]
        weights = masked_softmax(ops.scatter(edges.places, scores, ops.shape(edges.mask)), edges.mask)
        messages = receivers.packing.pack(ops.matmul(weights, senders.grid()))
        return receivers.states + self.node_dense(messages), weights
