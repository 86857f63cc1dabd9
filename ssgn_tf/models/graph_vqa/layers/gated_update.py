"""Graph VQA's recurrent node update: h_i = GRU(h_i, [x'_i ; n_i]), starting from h_i = 0."""

import keras
from keras import ops

from ssgn_tf.layers.basic import BuiltLayer
from ssgn_tf.layers.geometry import Tensor
from ssgn_tf.layers.packing import Nodes
from ssgn_tf.layers.stored_names import keep_stored_names
from ssgn_tf.models.graph_vqa.layers.neighbor_pooling import Aggregator


@keep_stored_names("Propagation", input_dense="from_input", recurrent_dense="from_state")
class GatedGraphUpdate(BuiltLayer):
    """A GRU whose input is a node's embedding x'_i and the aggregate n_i of its neighbors' messages.

    `keras.layers.GRUCell` is not used, because it would project the same input again in every iteration,
    and a zero state in the first.

    Args:
        iteration_count: The number of GRU steps, at least 1.
        hidden_dim: The size of the embeddings and states.
        pass_states: If False, as in the paper, a node's message is x'_j, so information travels one hop.
            If True, it is x'_j + h_j, so information travels one hop per iteration.
    """

    def __init__(self, iteration_count: int, hidden_dim: int, *, pass_states: bool) -> None:
        super().__init__()
        self.iteration_count = iteration_count
        self.pass_states = pass_states
        self.input_dense = keras.layers.Dense(3 * hidden_dim)
        self.input_dense.build((None, 2 * hidden_dim))
        self.recurrent_dense = None
        if iteration_count > 1:
            self.recurrent_dense = keras.layers.Dense(
                3 * hidden_dim, use_bias=False, kernel_initializer="zeros"
            )
            self.recurrent_dense.build((None, hidden_dim))
            # The QR decomposition has no bfloat16 kernel, so initialize in float32.
            kernel = keras.initializers.Orthogonal()((hidden_dim, 3 * hidden_dim), "float32")
            self.recurrent_dense.kernel.assign(ops.cast(kernel, self.variable_dtype))

    def call(self, *, nodes: Nodes, aggregator: Aggregator) -> Nodes:
        """Return `nodes`, whose states are the embeddings x', with the final states h."""

        def compute_input_gates(messages: Tensor) -> list[Tensor]:
            gru_inputs = ops.concatenate([nodes.states, aggregator(messages)], axis=1)
            return ops.split(self.input_dense(gru_inputs), 3, axis=1)

        input_update, input_reset, input_candidate = compute_input_gates(nodes.states)
        states = ops.sigmoid(-input_update) * ops.tanh(input_candidate)
        for _ in range(self.iteration_count - 1):
            assert self.recurrent_dense is not None
            if self.pass_states:
                input_update, input_reset, input_candidate = compute_input_gates(nodes.states + states)
            state_update, state_reset, state_candidate = ops.split(self.recurrent_dense(states), 3, axis=1)
            candidate = ops.tanh(input_candidate + ops.sigmoid(input_reset + state_reset) * state_candidate)
            states = candidate + ops.sigmoid(input_update + state_update) * (states - candidate)
        return nodes.with_states(states)
