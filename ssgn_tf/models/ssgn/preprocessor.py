"""Convert a raw batch to the network's inputs. The same ops run in tf.data and in the SavedModel."""

from typing import NamedTuple

import tensorflow as tf
import tensorflow_text

from data_tfrecord import limits
from data_tfrecord.batch import Batch, get_batch_spec, parse_batch, select_first_error
from ssgn_tf.models.ssgn.config import MAX_QUESTION_TOKENS, SSGNConfig
from ssgn_tf.models.ssgn.cost_limits import validate_context_size, validate_graph_size
from ssgn_tf.models.ssgn.text.phoc import compute_phoc
from ssgn_tf.models.ssgn.text.token_features import compute_first_occurrences, compute_token_features
from ssgn_tf.models.ssgn.vocabulary import SSGNVocabulary
from ssgn_tf.preprocessing.input_validation import (
    ErrorMasks,
    mask_invalid_rows,
    merge_errors,
    validate_box_scale,
    validate_regions,
    validate_texts,
)
from ssgn_tf.preprocessing.node_selection import (
    NodeBatch,
    clear_rows,
    gather_padded,
    select_object_nodes,
    select_ocr_nodes,
)
from ssgn_tf.preprocessing.word_pieces import WordPieceTokenizer

_NODE_TYPES = ("ocr", "object")


class PreprocessorOutput(NamedTuple):
    """The result of `SSGNPreprocessor`.

    Attributes:
        inputs: The network's numeric inputs.
        tokens: The OCR nodes that the pointer logits index.
        objects: The object nodes.
        truncated: `(batch_size,)`, whether a cap dropped part of the input.
        error: `(batch_size,)` strings, empty for a valid row. An invalid row has no nodes.
    """

    inputs: dict[str, tf.Tensor]
    tokens: NodeBatch
    objects: NodeBatch
    truncated: tf.Tensor
    error: tf.Tensor


def select_tokens(batch: Batch, config: SSGNConfig) -> NodeBatch:
    """Select the OCR nodes of a raw `batch` that a model with `config` reads and can copy."""
    return select_ocr_nodes(
        batch,
        config.caps.ocr,
        # A feature row describes its whole entry, so a model that reads any keeps lines whole.
        split_lines=not any(name.startswith("ocr") for name in config.feature_dims),
        reading_order=config.inputs.reading_order,
        word_parts=config.inputs.word_parts,
    )


class SSGNPreprocessor:
    """Validates a raw batch, selects its nodes, and computes the inputs that `config` names.

    Args:
        config: Determines the truncation limits and the input features.
        vocabulary: The word pieces of the tokenizer.

    Attributes:
        spec: The inputs of the `serving_default` signature.
        tables: The lookup tables that an export must track.
    """

    def __init__(self, config: SSGNConfig, vocabulary: SSGNVocabulary) -> None:
        self.config, self.feature_dims = config, config.feature_dims
        self.spec = get_batch_spec(self.feature_dims)
        self.tables: list[tf.lookup.StaticHashTable] = []
        self.tokenizer = WordPieceTokenizer(vocabulary.word_pieces, vocabulary.lower_case)

    def parse(self, serialized: tf.Tensor) -> Batch:
        """Parse `(batch_size,)` serialized examples into a raw batch."""
        return parse_batch(serialized, self.feature_dims, self.config.inputs.feature_source)

    def __call__(self, batch: Batch, *, for_prediction: bool = False) -> PreprocessorOutput:
        """Preprocess `batch`.

        Args:
            batch: The tensors of `spec`, with `candidates`, `candidate_count` and `error`.
            for_prediction: Whether to also reject rows whose boxes are on another scale than the image, or
                that exceed the limits in `cost_limits`.
        """
        batch = self._validate_batch(batch, for_prediction)
        question = self._normalize_nfkc(tf.where(batch["error"] == "", batch["question"], ""))
        image_size = tf.cast(tf.maximum(batch["image_size"], 1), tf.float32)
        nodes = {
            "ocr": select_tokens(batch, self.config),
            "object": select_object_nodes(batch, self.config.caps.objects),
        }
        question_ids, is_question_truncated = self._tokenize_question(question)

        unit = "words or word parts" if self.config.inputs.word_parts else "words"
        error_masks = {f"more than {limits.MAX_WORDS} {unit}": nodes["ocr"].uncapped_count > limits.MAX_WORDS}
        if self.config.caps.question is None:
            error_masks[f"the question has more than {MAX_QUESTION_TOKENS} word pieces"] = (
                is_question_truncated
            )
        if for_prediction:
            error_masks |= self._validate_cost(batch, nodes, question_ids, image_size)
        error = merge_errors(batch["error"], select_first_error(error_masks))
        is_invalid = error != ""

        def clear_invalid_rows() -> tuple[tf.Tensor, tf.Tensor, NodeBatch, NodeBatch]:
            cleared_question = tf.where(is_invalid, "", question)
            tokens, objects = (clear_rows(nodes[node_type], is_invalid) for node_type in _NODE_TYPES)
            return cleared_question, self._tokenize_question(cleared_question)[0], tokens, objects

        question, question_ids, tokens, objects = tf.cond(
            tf.reduce_any(is_invalid),
            clear_invalid_rows,
            lambda: (question, question_ids, nodes["ocr"], nodes["object"]),
        )

        normalized_tokens = tokens._replace(text=self._normalize_nfkc(tokens.text))
        inputs = {
            "question_token_ids": question_ids,
            "image_size": image_size,
            **self._compute_node_inputs("ocr", normalized_tokens, batch),
            **self._compute_node_inputs("object", objects, batch),
        }
        if cues := self.config.inputs.cues:
            inputs["ocr_cues"], inputs["object_cues"] = compute_token_features(
                cues, normalized_tokens, objects, question
            )
        if self.config.network.links:
            inputs["ocr_first_occurrence"] = compute_first_occurrences(normalized_tokens)
        is_capped = (tokens.uncapped_count > tokens.count) | (objects.uncapped_count > objects.count)
        return PreprocessorOutput(inputs, tokens, objects, is_question_truncated | is_capped, error)

    def _validate_batch(self, batch: Batch, for_prediction: bool) -> Batch:
        question = batch["question"]
        error_masks = validate_texts("question", question[:, None], tf.ones_like(batch["ocr_count"]))
        error_masks["question is empty"] = tf.strings.strip(question) == ""
        for node_type in _NODE_TYPES:
            error_masks |= validate_regions(batch, node_type, self.feature_dims)
            if for_prediction:
                error_masks |= validate_box_scale(batch, node_type)
        return mask_invalid_rows(batch, error_masks)

    def _validate_cost(
        self, batch: Batch, nodes: dict[str, NodeBatch], question_ids: tf.Tensor, image_size: tf.Tensor
    ) -> ErrorMasks:
        error_masks: ErrorMasks = {}
        tokens = nodes["ocr"]
        if "context" in self.config.inputs.ocr:
            error_masks |= validate_context_size(
                question_ids,
                lambda: self.tokenizer.tokenize_words(self._normalize_nfkc(tokens.text)),
                tokens.count,
            )
        node_limit = batch.get("node_limit", tf.zeros_like(tokens.count) + limits.MAX_WORDS)
        return error_masks | validate_graph_size(nodes, image_size, node_limit, self.config.graph)

    def _normalize_nfkc(self, text: tf.Tensor) -> tf.Tensor:
        """With `inputs.word_parts`, the network reads full-width forms as ASCII."""
        return tensorflow_text.normalize_utf8(text, "NFKC") if self.config.inputs.word_parts else text

    def _tokenize_question(self, question: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self.tokenizer.tokenize_sentences(question, self.config.caps.question or MAX_QUESTION_TOKENS)

    def _compute_node_inputs(self, node_type: str, nodes: NodeBatch, batch: Batch) -> dict[str, tf.Tensor]:
        config = self.config.inputs
        inputs = {"count": nodes.count, "boxes": nodes.boxes}
        for name in config.ocr if node_type == "ocr" else config.objects:
            if name in ("word_pieces", "context", "label"):
                inputs[name] = self.tokenizer.tokenize_words(nodes.text)
            elif name == "phoc":
                inputs[name] = compute_phoc(nodes.text)
            elif name != "box":
                inputs[name] = gather_padded(batch[f"{node_type}_{name}"], nodes.source)
        return {f"{node_type}_{name}": values for name, values in inputs.items()}
