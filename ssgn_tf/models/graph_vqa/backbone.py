"""Graph VQA (Teney et al. 2017, "Graph-Structured Representations for Visual Question Answering")."""

from collections.abc import Mapping

from keras import ops

from ssgn_tf.layers.basic import BuiltLayer, dense
from ssgn_tf.layers.geometry import Tensor, has_box
from ssgn_tf.layers.packing import Nodes, Packing
from ssgn_tf.layers.stored_names import keep_stored_names
from ssgn_tf.models.backbone import Network
from ssgn_tf.models.graph_vqa.config import GraphVQAConfig
from ssgn_tf.models.graph_vqa.layers.count_features import CountFeatures
from ssgn_tf.models.graph_vqa.layers.gated_update import GatedGraphUpdate
from ssgn_tf.models.graph_vqa.layers.neighbor_pooling import (
    QuestionEdges,
    SceneEdges,
    create_sequential_heads,
)
from ssgn_tf.models.graph_vqa.layers.pair_readout import Matching, Readout, sum_pair_features
from ssgn_tf.models.graph_vqa.layers.phrase_matcher import PhraseMatcher
from ssgn_tf.models.graph_vqa.layers.scene_edges import compute_contact_features, compute_distinct_pair_mask
from ssgn_tf.models.graph_vqa.vocabulary import GraphVQAVocabulary


class Embedding(BuiltLayer):
    """An embedding table for the ids of a `VocabularyLookup`. Row 0 is for out-of-vocabulary terms.

    Args:
        vocabulary_size: The number of terms in the vocabulary.
        hidden_dim: The size of an embedding.
    """

    def __init__(self, vocabulary_size: int, hidden_dim: int) -> None:
        super().__init__()
        self.table = self.add_vector_table(1 + vocabulary_size, hidden_dim)

    def call(self, ids: Tensor) -> Tensor:
        """Map `ids` `(...)` to embeddings `(..., hidden_dim)`."""
        return self.gather_rows(self.table, ids)


@keep_stored_names(attribute_embedding="attributes", count_features="counts")
class GraphVQANetwork(Network):
    """Graph VQA's backbone: a GRU over each of the two graphs, word-object matching, and a classifier.

    `GraphVQAPreprocessor` produces its inputs:

    - `word_ids`, `heads` and `relation_ids`: `(batch_size, word_count)`.
    - `attribute_ids`: `(batch_size, object_count, attribute_count)`, padded with 0.
    - `word_count` and `object_count`: `(batch_size,)`.
    - `object_boxes`: `(batch_size, object_count, 4)`.
    - `image_size`: `(batch_size, 2)`.
    - `object_pose` and `object_depth`, if `scene.features` names them: `(batch_size, object_count, 10 or 1)`.
    - `dropout_seed`, for training: `(batch_size, 2)`.

    Args:
        config: The model's config.
        vocabulary: Determines the sizes of the embedding tables and of the classifier.
    """

    def __init__(self, config: GraphVQAConfig, vocabulary: GraphVQAVocabulary) -> None:
        super().__init__(config.network.dropout)
        self.config = config
        question, scene = config.question, config.scene
        hidden_dim, pass_states = config.network.width, config.network.pass_states
        self.word_embedding = Embedding(len(vocabulary.words), hidden_dim)
        self.attribute_embedding = Embedding(len(vocabulary.attributes), hidden_dim)
        pose_dim = config.feature_dims.get("object_pose")
        self.pose_dense = dense(pose_dim, hidden_dim, use_bias=False) if pose_dim else None
        self.question_edges = self.question_gru = self.scene_edges = self.scene_gru = None
        if question.iterations:
            self.question_edges = QuestionEdges(question, 1 + len(vocabulary.relations), hidden_dim)
            self.question_gru = GatedGraphUpdate(question.iterations, hidden_dim, pass_states=pass_states)
        if scene.iterations:
            self.scene_edges = SceneEdges(scene, hidden_dim)
            self.scene_gru = GatedGraphUpdate(scene.iterations, hidden_dim, pass_states=pass_states)
        self.matching = self.phrase_matcher = self.count_features = None
        if config.network.counting:
            containers = {name.lower() for name in scene.containers}
            container_indices = [
                index for index, name in enumerate(vocabulary.attributes) if name in containers
            ]
            self.phrase_matcher = PhraseMatcher(
                len(vocabulary.words), len(vocabulary.attributes), hidden_dim, container_indices
            )
            self.count_features = CountFeatures(hidden_dim)
        else:
            self.matching = Matching(hidden_dim)
        self.readout = Readout(4 if self.count_features else 2, hidden_dim, len(vocabulary.answers))
        self.built = True

    def call(self, inputs: Mapping[str, Tensor], training: bool = False) -> Tensor:
        """Compute the logits `(batch_size, answer_count)`."""
        return self.compute_logits_and_matching(inputs, training)[0]

    def compute_logits_and_matching(
        self, inputs: Mapping[str, Tensor], training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Compute the logits and zero-padded matching weights `(batch_size, word_count, object_count)`."""
        words = word_embeddings = self._embed_words(inputs)
        objects = object_embeddings = self._embed_objects(inputs)
        contacts = self._compute_contacts(inputs["object_boxes"], objects.packing.mask)
        if self.question_edges and self.question_gru:
            aggregator = self.question_edges.create_aggregator(inputs, words.packing)
            words = self.question_gru(nodes=words, aggregator=aggregator)
        if self.scene_edges and self.scene_gru:
            aggregator = self.scene_edges.create_aggregator(inputs, objects.packing, contacts)
            objects = self.scene_gru(nodes=objects, aggregator=aggregator)
        if self.phrase_matcher:
            words = self.phrase_matcher.add_sentence_context(words, word_embeddings)
            uses_parse = "parse" in self.config.question.edges
            heads = inputs["heads"] if uses_parse else create_sequential_heads(words.packing.mask)
            weights = self.phrase_matcher(inputs=inputs, words=words, heads=heads, contacts=contacts)
        if self.matching:
            weights = self.matching(words=word_embeddings, objects=object_embeddings)
        if not self.config.network.matching:
            weights = ops.ones_like(weights)
        weights *= ops.cast(objects.packing.mask, weights.dtype)[:, None]
        features = sum_pair_features(words, objects, weights)
        if self.count_features:
            features = self.count_features(
                words=words, weights=weights, contacts=contacts, pair_sums=features
            )
        dropout = self.create_dropout(inputs, training)
        logits = self.readout(features=features, packing=words.packing, dropout=dropout)
        return logits, ops.where(words.packing.mask[..., None], weights, 0)

    def _compute_contacts(self, boxes: Tensor, object_mask: Tensor) -> Tensor:
        """Compute the contact features, which are all 0 unless `scene.edges` includes "contact"."""
        pair_mask = compute_distinct_pair_mask(object_mask & has_box(boxes))
        return compute_contact_features(boxes, pair_mask & ("contact" in self.config.scene.edges))

    def _embed_words(self, inputs: Mapping[str, Tensor]) -> Nodes:
        packing = Packing.from_lengths(inputs["word_count"], ops.shape(inputs["word_ids"])[1])
        return Nodes(self.word_embedding(packing.pack(inputs["word_ids"])), packing)

    def _embed_objects(self, inputs: Mapping[str, Tensor]) -> Nodes:
        """Apply an affine map to the multi-hot attributes, as a sum of table rows with row 0 as the bias."""
        packing = Packing.from_lengths(inputs["object_count"], ops.shape(inputs["attribute_ids"])[1])
        attribute_ids = packing.pack(inputs["attribute_ids"])
        embeddings = self.attribute_embedding(attribute_ids)
        states = ops.sum(embeddings * ops.cast(attribute_ids > 0, embeddings.dtype)[..., None], axis=1)
        states = states + self.attribute_embedding(ops.zeros([1], "int32"))
        if self.pose_dense is not None:
            states = states + self.pose_dense(packing.pack(inputs["object_pose"]))
        return Nodes(states, packing)
