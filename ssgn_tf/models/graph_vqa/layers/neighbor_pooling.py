"""Graph VQA's neighborhood context: n_i is the mean over neighbors j of the product e'_ij * x_j."""

from collections.abc import Callable, Mapping

from keras import ops

from ssgn_tf.layers.basic import BuiltLayer
from ssgn_tf.layers.geometry import Tensor, has_box
from ssgn_tf.layers.packing import Packing
from ssgn_tf.models.graph_vqa.config import QuestionConfig, SceneConfig
from ssgn_tf.models.graph_vqa.layers import scene_edges

# Maps the nodes' outgoing messages x to their contexts n. Both are `(row_count, hidden_dim)`.
Aggregator = Callable[[Tensor], Tensor]


def create_sequential_heads(word_mask: Tensor) -> Tensor:
    """Create 1-based head indices `(1, word_count)` in which each word's head is the previous word."""
    return ops.arange(ops.shape(word_mask)[1], dtype="int32")[None]


def compute_head_adjacency(heads: Tensor, word_mask: Tensor, dtype: str) -> Tensor:
    """Compute `(batch_size, word_count, word_count)`, with 1 where the column's word is the row's head.

    Args:
        heads: `(batch_size, word_count)` or `(1, word_count)`, 1-based, with 0 for the root.
        word_mask: `(batch_size, word_count)`; False for padding.
        dtype: The dtype of the result.
    """
    is_head = ops.equal(heads[:, :, None] - 1, ops.arange(ops.shape(word_mask)[1], dtype="int32"))
    return ops.cast(is_head & word_mask[:, :, None] & word_mask[:, None], dtype)


class QuestionEdges(BuiltLayer):
    """The edge embeddings e'_ij of the question graph, one per edge type and direction.

    Args:
        config: Its `edges` selects the neighbors: a word's head and dependents ("parse"), the adjacent
            words ("order"), or both.
        relation_count: The number of dependency relation ids. One more row is added for the order edges.
        hidden_dim: The size of an embedding.
    """

    def __init__(self, config: QuestionConfig, relation_count: int, hidden_dim: int) -> None:
        super().__init__()
        self.edge_sets = config.edges
        self.order_edge_type = relation_count
        self.head_embeddings = self.add_vector_table(relation_count + 1, hidden_dim)
        self.dependent_embeddings = self.add_vector_table(relation_count + 1, hidden_dim)

    def create_aggregator(self, inputs: Mapping[str, Tensor], packing: Packing) -> Aggregator:
        """Create the `Aggregator` for the backbone's `inputs`, whose words `packing` describes."""
        heads_and_edge_types = {
            "parse": (inputs["heads"], packing.pack(inputs["relation_ids"])),
            "order": (
                create_sequential_heads(packing.mask),
                ops.full_like(packing.positions, self.order_edge_type),
            ),
        }
        edge_sets, degrees = [], 0
        for name in self.edge_sets:
            heads, edge_types = heads_and_edge_types[name]
            adjacency = compute_head_adjacency(heads, packing.mask, self.compute_dtype)
            head_edges = self.gather_rows(self.head_embeddings, edge_types)
            dependent_edges = self.gather_rows(self.dependent_embeddings, edge_types)
            edge_sets.append((adjacency, head_edges, dependent_edges))
            degrees += ops.sum(adjacency, axis=2) + ops.sum(adjacency, axis=1)
        inverse_degrees = packing.pack(1 / ops.maximum(degrees, 1))[:, None]

        def sum_neighbors(adjacency: Tensor, messages: Tensor) -> Tensor:
            return packing.pack(ops.matmul(adjacency, packing.unpack(messages)))

        def aggregate_messages(messages: Tensor) -> Tensor:
            return inverse_degrees * sum(
                head_edges * sum_neighbors(adjacency, messages)
                + sum_neighbors(ops.swapaxes(adjacency, 1, 2), dependent_edges * messages)
                for adjacency, head_edges, dependent_edges in edge_sets
            )

        return aggregate_messages


class SceneEdges(BuiltLayer):
    """The edge embeddings e'_ij of the scene graph, which is fully connected.

    e'_ij is an affine function of a few edge features. The messages are therefore pooled once per feature
    and projected afterwards, so no tensor has both a pair axis and `hidden_dim`.

    Args:
        config: Its `edges` selects the edge features. With none, e'_ij is 1.
        hidden_dim: The size of an embedding.
    """

    def __init__(self, config: SceneConfig, hidden_dim: int) -> None:
        super().__init__()
        self.config = config
        feature_dims = {
            "offsets": scene_edges.OFFSET_DIM + ("depth" in config.features),
            "contact": scene_edges.CONTACT_DIM,
        }
        feature_dim = sum(feature_dims[name] for name in config.edges)
        # The last row is the bias.
        self.table = self.add_vector_table(feature_dim + 1, hidden_dim) if feature_dim else None

    def create_aggregator(
        self, inputs: Mapping[str, Tensor], packing: Packing, contacts: Tensor
    ) -> Aggregator:
        """Create the `Aggregator` for the backbone's `inputs`.

        Args:
            inputs: The backbone's inputs.
            packing: The packing of the objects.
            contacts: From `compute_contact_features`.
        """
        boxes = inputs["object_boxes"]
        adjacency = ops.cast(scene_edges.compute_distinct_pair_mask(packing.mask), "float32")[..., None]
        degrees = ops.maximum(ops.sum(adjacency, axis=2, keepdims=True), 1.0)
        features = []
        if "offsets" in self.config.edges:
            box_mask = scene_edges.compute_distinct_pair_mask(packing.mask & has_box(boxes))
            offsets = scene_edges.compute_offset_features(boxes, inputs["image_size"])
            features.append(ops.where(box_mask[..., None], offsets, 0.0) / degrees)
            if "depth" in self.config.features:
                features.append(scene_edges.compute_depth_order(inputs["object_depth"]) * adjacency / degrees)
        if "contact" in self.config.edges:
            # Summed instead of averaged, so that a container can count its contents.
            features.append(contacts)
        edge_weights = ops.swapaxes(ops.concatenate([*features, adjacency / degrees], axis=-1), 2, 3)
        batch_size, object_count, feature_dim, _ = ops.shape(edge_weights)
        edge_weights = ops.reshape(edge_weights, [batch_size, object_count * feature_dim, object_count])
        edge_weights = ops.cast(edge_weights, self.compute_dtype)

        def aggregate_messages(messages: Tensor) -> Tensor:
            pooled = ops.matmul(edge_weights, packing.unpack(messages))
            pooled = packing.pack(
                ops.reshape(pooled, [batch_size, object_count, feature_dim, messages.shape[1]])
            )
            if self.table is None:
                return pooled[:, 0]
            return ops.sum(pooled * ops.cast(self.table, pooled.dtype), axis=1)

        return aggregate_messages
