"""SSGN (Zhou et al. 2023, "Exploring Sparse Spatial Relation in Graph Inference for Text-Based VQA")."""

from collections.abc import Mapping, Sequence

import keras
from keras import ops

from ssgn_tf.layers.basic import Dropout, Projection, skip_dropout
from ssgn_tf.layers.geometry import Tensor
from ssgn_tf.layers.packing import Nodes, Packing
from ssgn_tf.models.backbone import Network
from ssgn_tf.models.ssgn.config import PHOC_DIM, TOKEN_FEATURE_DIMS, SSGNConfig
from ssgn_tf.models.ssgn.layers.cascade import CascadeEncoder
from ssgn_tf.models.ssgn.layers.node_embedding import NodeEmbedding
from ssgn_tf.models.ssgn.layers.pointer_decoder import DecoderContext, GenerationOutput, PointerDecoder
from ssgn_tf.models.ssgn.layers.spatial_graphs import NODE_TYPES, SpatialGraphs
from ssgn_tf.models.ssgn.layers.text_encoder import TextEncoder
from ssgn_tf.models.ssgn.layers.transformer import Encoder
from ssgn_tf.models.ssgn.layers.transition_scorer import OcrLayout
from ssgn_tf.models.ssgn.vocabulary import SSGNVocabulary


class SSGNNetwork(Network):
    """SSGN's backbone: node embeddings, a transformer encoder, the spatial graphs and the pointer decoder.

    `SSGNPreprocessor` produces its inputs. Below, `TYPE` is `ocr` or `object`.

    - `question_token_ids`: `(batch_size, question_length)`, padded with `PAD_TOKEN_ID`.
    - `image_size`: `(batch_size, 2)`.
    - `TYPE_count`: `(batch_size,)`.
    - `TYPE_boxes`: `(batch_size, node_count, 4)`, padded with zeros.
    - `TYPE_NAME`, for each other input that `config.inputs` names: `(batch_size, node_count, ...)`.
    - `ocr_first_occurrence`, with `network.links`: `(batch_size, node_count)`.
    - `decoder_input_ids`, for teacher forcing: `(batch_size, step_count)`.
    - `dropout_seed`, for training: `(batch_size, 2)`.

    Args:
        config: The model's config. `answers.max_steps` must be set.
        vocabulary: Determines the sizes of the token embedding table and of the output layer.
    """

    def __init__(self, config: SSGNConfig, vocabulary: SSGNVocabulary) -> None:
        super().__init__(config.network.dropout)
        if config.answers.max_steps is None:
            raise ValueError(
                "answers.max_steps is not set: SSGN.for_data derives it from the training answers"
            )
        hidden_dim, text_dim, inputs = config.network.width, config.text.width, config.inputs
        input_dims = {
            **dict.fromkeys(["word_pieces", "context", "label"], text_dim),
            "appearance": inputs.appearance_width,
            "fasttext": inputs.fasttext_width,
            "phoc": PHOC_DIM,
            "box": 4,
            "cues": sum(TOKEN_FEATURE_DIMS[name] for name in inputs.cues),
        }
        token_feature_names = ("cues",) if inputs.cues else ()
        input_names: dict[str, Sequence[str]] = {
            "object": inputs.objects + token_feature_names,
            "ocr": inputs.ocr + token_feature_names,
        }
        self.empty_margin = config.answers.empty_margin
        self.text_dropout_rate = config.text.dropout
        self.text = TextEncoder(config.text, len(vocabulary.word_pieces), encodes_ocr="context" in inputs.ocr)
        self.question_projection = None if text_dim == hidden_dim else Projection(text_dim, hidden_dim)
        self.embeddings = {
            node_type: NodeEmbedding(
                {name: input_dims[name] for name in names}, hidden_dim, use_fc7=inputs.fc7 is not None
            )
            for node_type, names in input_names.items()
        }
        encoder_class = CascadeEncoder if config.network.encoder == "cascade" else Encoder
        self.encoder = encoder_class(config.network.encoder_layers, hidden_dim, config.network.heads)
        self.graphs = SpatialGraphs(config.graph, hidden_dim)
        self.decoder = PointerDecoder(
            config.network, len(vocabulary.output_tokens), config.answers.max_steps, config.answers.scoring
        )
        self.built = True

    @property
    def fc7_layers(self) -> list[keras.Layer]:
        """The fc7 layer of each node embedding that has one."""
        return [embedding.fc7 for embedding in self.embeddings.values() if embedding.fc7 is not None]

    def call(self, inputs: Mapping[str, Tensor], training: bool = False) -> Tensor:
        """Compute the teacher-forced logits `(batch_size, step_count, vocabulary_size + ocr_count)`."""
        dropout = text_dropout = self.create_dropout(inputs, training)
        if self.text_dropout_rate is not None:
            text_dropout = self.create_dropout(inputs, training, self.text_dropout_rate)
        context, _ = self.encode(inputs, dropout, text_dropout)
        return self.decoder(inputs["decoder_input_ids"], context=context, dropout=dropout)

    def decode(self, inputs: Mapping[str, Tensor]) -> tuple[GenerationOutput, dict[str, Tensor]]:
        """Generate answers greedily.

        Returns:
            The generated ids with their log-probabilities, and the edge outputs of `SpatialGraphs`.
        """
        context, edge_outputs = self.encode(inputs)
        return self.decoder.generate(context, self.empty_margin), edge_outputs

    def encode(
        self,
        inputs: Mapping[str, Tensor],
        dropout: Dropout = skip_dropout,
        text_dropout: Dropout = skip_dropout,
    ) -> tuple[DecoderContext, dict[str, Tensor]]:
        """Compute everything that does not depend on the answer.

        Args:
            inputs: See the class docstring.
            dropout: The dropout function of all layers except the text encoder.
            text_dropout: The dropout function of the text encoder.

        Returns:
            The decoder's context, and the edge outputs of `SpatialGraphs`.
        """
        boxes = {node_type: inputs[f"{node_type}_boxes"] for node_type in NODE_TYPES}
        packings = {
            node_type: Packing.from_lengths(inputs[f"{node_type}_count"], ops.shape(boxes[node_type])[1])
            for node_type in NODE_TYPES
        }
        question, contextual_states = self._encode_text(inputs, packings["ocr"], text_dropout)
        embeddings = [
            self._embed_nodes(node_type, packings[node_type], inputs, contextual_states, dropout)
            for node_type in NODE_TYPES
        ]
        question, objects, ocr = self.encoder(segments=[question, *embeddings], dropout=dropout)
        nodes, edge_outputs = self.graphs(
            nodes={"object": objects, "ocr": ocr},
            question=question,
            boxes=boxes,
            image_size=inputs["image_size"],
        )
        objects, ocr = (
            nodes[node_type].with_states(dropout(nodes[node_type].states)) for node_type in NODE_TYPES
        )
        layout = None
        if "ocr_first_occurrence" in inputs:
            layout = OcrLayout(boxes["ocr"], inputs["ocr_first_occurrence"])
        return self.decoder.compute_context(question, objects, ocr, layout, dropout), edge_outputs

    def _encode_text(
        self, inputs: Mapping[str, Tensor], ocr_packing: Packing, dropout: Dropout
    ) -> tuple[Nodes, Tensor | None]:
        """Encode the question and, if the config has the `context` input, the OCR words."""
        question_ids, contextual_states = inputs["question_token_ids"], None
        if "ocr_context" in inputs:
            question, contextual_states = self.text.encode_with_ocr(
                question_ids, inputs["ocr_context"], ocr_packing, dropout
            )
        else:
            question = self.text(question_ids, dropout=dropout)
        if self.question_projection is not None:
            question = question.with_states(self.question_projection(question.states))
        return question, contextual_states

    def _embed_nodes(
        self,
        node_type: str,
        packing: Packing,
        inputs: Mapping[str, Tensor],
        contextual_states: Tensor | None,
        dropout: Dropout,
    ) -> Nodes:
        def pack_input(name: str) -> Tensor:
            if name == "context":
                return contextual_states
            if name == "box":
                box_scale = ops.tile(inputs["image_size"], [1, 2])[:, None]
                return packing.pack(inputs[f"{node_type}_boxes"] / box_scale)
            packed = packing.pack(inputs[f"{node_type}_{name}"])
            return self.text.pool_token_embeddings(packed) if name in ("word_pieces", "label") else packed

        embedding = self.embeddings[node_type]
        return Nodes(dropout(embedding({name: pack_input(name) for name in embedding.projections})), packing)
