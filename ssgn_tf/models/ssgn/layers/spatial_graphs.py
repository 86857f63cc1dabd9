"""The three spatial graphs (Section III-B): object-token (OTSG), object (OSG) and token (TSG)."""

from collections.abc import Mapping

from keras import ops

from ssgn_tf.config import GraphConfig, GraphName
from ssgn_tf.layers import geometry
from ssgn_tf.layers.backend import find_true_indices, gather_nd
from ssgn_tf.layers.basic import BuiltLayer, dense
from ssgn_tf.layers.geometry import Tensor
from ssgn_tf.layers.graph_layer import Edges, get_layer_class
from ssgn_tf.layers.packing import Nodes
from ssgn_tf.layers.stored_names import keep_stored_names
from ssgn_tf.models.ssgn.layers import graph_attention, graph_conv  # noqa: F401  (registers the built-in layers)

NODE_TYPES = ("object", "ocr")

# The edge sets of each graph, as (receiver type, sender type).
EDGE_SETS: dict[GraphName, tuple[tuple[str, str], ...]] = {
    "otsg": (("object", "ocr"), ("ocr", "object")),
    "osg": (("object", "object"),),
    "tsg": (("ocr", "ocr"),),
}


@keep_stored_names(graph_layers="steps", merge_layers="merges")
class SpatialGraphs(BuiltLayer):
    """Runs the stages of `config.stages` in order, with one graph layer per edge set.

    All layers of a stage read the states from before that stage. If two of them update the same node type,
    their outputs are concatenated (Section IV-E3) and projected back to `hidden_dim`.

    Args:
        config: The stages, the layer class and the pruning rules.
        hidden_dim: The size of the node states.
    """

    def __init__(self, config: GraphConfig, hidden_dim: int) -> None:
        super().__init__()
        self.config = config
        layer_class = get_layer_class(config.layer)
        stages = [[edge_set for graph in stage for edge_set in EDGE_SETS[graph]] for stage in config.stages]
        self.graph_layers = {
            f"{sender_type}_to_{receiver_type}": layer_class(config, hidden_dim)
            for edge_sets in stages
            for receiver_type, sender_type in edge_sets
        }
        self.merge_layers = {
            node_type: dense(2 * hidden_dim, hidden_dim)
            for edge_sets in stages
            for node_type in NODE_TYPES
            if [receiver_type for receiver_type, _ in edge_sets].count(node_type) == 2
        }

    def call(
        self, *, nodes: Mapping[str, Nodes], question: Nodes, boxes: Mapping[str, Tensor], image_size: Tensor
    ) -> tuple[dict[str, Nodes], dict[str, Tensor]]:
        """Pass messages through every stage.

        Args:
            nodes: The nodes of each type.
            question: The question's token states.
            boxes: `(batch_size, node_count, 4)` for each node type.
            image_size: `(batch_size, 2)`.

        Returns:
            The updated `nodes`, and the edge outputs: `SENDER_to_RECEIVER_mask` and
            `SENDER_to_RECEIVER_weights` for each edge set, of shape
            `(batch_size, receiver_count, sender_count)`.
        """
        nodes, edge_outputs = dict(nodes), {}
        for stage in self.config.stages:
            updates: dict[str, list[Tensor]] = {}
            for graph in stage:
                for receiver_type, sender_type in EDGE_SETS[graph]:
                    name = f"{sender_type}_to_{receiver_type}"
                    edges = self.build_edges(graph, boxes[receiver_type], boxes[sender_type], image_size)
                    states, edge_outputs[f"{name}_weights"] = self.graph_layers[name](
                        receivers=nodes[receiver_type],
                        senders=nodes[sender_type],
                        edges=edges,
                        question=question,
                    )
                    edge_outputs[f"{name}_mask"] = edges.mask
                    updates.setdefault(receiver_type, []).append(states)
            for node_type, outputs in updates.items():
                states = outputs[0]
                if len(outputs) > 1:
                    states = self.merge_layers[node_type](ops.concatenate(outputs, axis=1))
                if self.config.residual:
                    states = nodes[node_type].states + states
                nodes[node_type] = nodes[node_type].with_states(states)
        return nodes, edge_outputs

    def build_edges(
        self, graph: GraphName, receiver_boxes: Tensor, sender_boxes: Tensor, image_size: Tensor
    ) -> Edges:
        """Prune one edge set and compute its features. The arguments are those of `compute_edge_mask`.

        With `pruned_edges: zeroed`, a pruned edge remains in the result with all-zero features.
        """
        unpruned_mask = geometry.compute_edge_mask(
            graph, receiver_boxes, sender_boxes, image_size, self.config
        )
        zero_pruned = self.config.pruned_edges == "zeroed"
        edge_mask = geometry.compute_pair_mask(receiver_boxes, sender_boxes) if zero_pruned else unpruned_mask
        indices = find_true_indices(edge_mask)
        features = geometry.compute_edge_features(
            gather_nd(receiver_boxes, indices[:, :2]), gather_nd(sender_boxes, indices[:, ::2])
        )
        if zero_pruned:
            features = features * ops.cast(gather_nd(unpruned_mask, indices), features.dtype)[:, None]
        if self.config.log_edges:
            features = geometry.compute_signed_log(features)
        return Edges(edge_mask, indices, ops.cast(features, self.compute_dtype))
