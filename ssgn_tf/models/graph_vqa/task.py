"""The Graph VQA task: vocabulary construction, targets, loss and predictions."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from data_tfrecord.batch import Batch
from data_tfrecord.dependency_parse import DependencyParse
from data_tfrecord.errors import InputError
from data_tfrecord.example import Example, Regions
from ssgn_tf.export.signatures import PredictionOutput
from ssgn_tf.layers.basic import MASKED_LOGIT, compute_log_probability
from ssgn_tf.metrics.scores import ANNOTATOR_COUNT
from ssgn_tf.models.graph_vqa.augmentation import WordSwapAugmenter, extend_vocabulary
from ssgn_tf.models.graph_vqa.backbone import GraphVQANetwork
from ssgn_tf.models.graph_vqa.config import GraphVQAConfig
from ssgn_tf.models.graph_vqa.layers.scene_edges import CONTACT_DIM
from ssgn_tf.models.graph_vqa.losses import compute_contrastive_loss, compute_contrastive_pair_mask
from ssgn_tf.models.graph_vqa.preprocessor import GraphVQAPreprocessor
from ssgn_tf.models.graph_vqa.vocabulary import GraphVQAVocabulary
from ssgn_tf.models.graph_vqa.vocabulary_lookup import build_vocabulary
from ssgn_tf.models.graph_vqa.word_vectors import load_word_vectors
from ssgn_tf.models.task import ExampleFactory, Task
from ssgn_tf.optimization.losses import compute_cross_entropy
from ssgn_tf.optimization.training_batch import SampledTargets
from ssgn_tf.optimization.transfer import VocabularyWeight, set_rows
from ssgn_tf.preprocessing.node_selection import NO_SOURCE


@keras.saving.register_keras_serializable("ssgn_tf")
class GraphVQA(Task[GraphVQAConfig, GraphVQAVocabulary]):
    """Classifies a parsed question and a scene's objects into a fixed list of answers.

    `Task` documents the constructor and the methods. Use `GraphVQA.for_data` to create a model to train.
    """

    CONFIG, VOCABULARY = GraphVQAConfig, GraphVQAVocabulary
    NETWORK, PREPROCESSOR = GraphVQANetwork, GraphVQAPreprocessor

    @classmethod
    def _build_from_examples(
        cls, config: GraphVQAConfig, examples: ExampleFactory, init_from: Self | None
    ) -> Self:
        model = cls.create_with_seed(config, _build_model_vocabulary(config, examples))
        if config.question.vectors and init_from is None:
            vectors = load_word_vectors(config.question.vectors, model.vocabulary.words, config.network.width)
            set_rows(
                model.network.word_embedding.table, {index + 1: vector for index, vector in vectors.items()}
            )
        if config.network.counting:
            model._initialize_attribute_words()
        return model

    def _initialize_attribute_words(self) -> None:
        """Make each word that equals an attribute, or its plural, match only objects with that attribute."""
        matcher = self.network.phrase_matcher
        attribute_indices = {name: index for index, name in enumerate(self.vocabulary.attributes)}
        attribute_indices = {
            f"{name}s": index for name, index in attribute_indices.items()
        } | attribute_indices
        rows = {
            word_id: matcher.create_attribute_logits(attribute_indices[word])
            for word_id, word in enumerate(self.vocabulary.words, 1)
            if word in attribute_indices
        }
        set_rows(matcher.word_feature_logits, rows)

    def get_pretrained_layers(self) -> Sequence[keras.Layer]:
        return [self.network.word_embedding] if self.config.question.vectors else []

    def get_vocabulary_weights(self) -> list[VocabularyWeight]:
        network, vocabulary = self.network, self.vocabulary
        classifier = network.readout.classifier
        word_names, hidden_indices = ("", *vocabulary.words), range(self.config.network.width)
        weights = [
            VocabularyWeight(network.word_embedding.table, [word_names]),
            VocabularyWeight(network.attribute_embedding.table, [("", *vocabulary.attributes)]),
            VocabularyWeight(classifier.kernel, [hidden_indices, vocabulary.answers]),
            VocabularyWeight(classifier.bias, [vocabulary.answers]),
        ]
        if edges := network.question_edges:
            edge_types = ("", *vocabulary.relations, None)  # None is the type of the word-order edges.
            weights += [
                VocabularyWeight(edges.head_embeddings, [edge_types]),
                VocabularyWeight(edges.dependent_embeddings, [edge_types]),
            ]
        if matcher := network.phrase_matcher:
            feature_names = (*vocabulary.attributes, *range(CONTACT_DIM + 1))
            weights += [
                VocabularyWeight(matcher.word_feature_logits, [word_names, feature_names]),
                VocabularyWeight(matcher.context_kernel, [hidden_indices, feature_names]),
            ]
        return weights

    def build_sample_examples(self) -> list[Example]:
        vocabulary, rng = self.vocabulary, np.random.default_rng(0)

        def build_example(word_count: int, object_count: int) -> Example:
            words = (vocabulary.words * word_count)[:word_count]
            relations = (vocabulary.relations * word_count)[:word_count]
            labels = ((*vocabulary.attributes, "") * object_count)[:object_count]
            corners = rng.integers(0, 80, (object_count, 2)).astype(np.float32)
            features = {
                name.removeprefix("object_"): rng.random((object_count, dim), np.float32)
                for name, dim in self.config.feature_dims.items()
            }
            return Example(
                question=" ".join(words),
                width=100,
                height=100,
                objects=Regions(labels, np.hstack([corners, corners + 20]), features),
                parse=DependencyParse(words, tuple(range(word_count)), relations),
            )

        return [build_example(10, 12), build_example(3, 2), build_example(1, 0)]

    def compute_answerable_mask(
        self, batch: Batch, *, for_prediction: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor]:
        is_in_vocabulary = self.preprocessor.answer_lookup.get_ids(batch["answers"]) > 0
        _, error = self.preprocessor(batch)
        return tf.reduce_any(is_in_vocabulary, 1), error

    def sample_targets(self, batch: Batch, seed: tf.Tensor) -> SampledTargets:
        inputs, error = self.preprocessor(batch)
        answer_ids = self.preprocessor.answer_lookup.get_ids(batch["answers"])
        if self.config.train.swaps:
            inputs, answer_ids = self._swap_words(batch, inputs, answer_ids, seed)
        answer_counts = self._count_answers(answer_ids)
        if self.config.answers.targets == "hard":
            targets = tf.one_hot(tf.argmax(answer_counts, 1), answer_counts.shape[1])
        else:
            full_score_counts = tf.where(batch["answer_count"] >= ANNOTATOR_COUNT, 3.0, 1.0)
            targets = tf.minimum(answer_counts / full_score_counts[:, None], 1.0)
        target_mask = tf.reduce_any(answer_counts > 0, 1, keepdims=True)
        targets = tf.where(target_mask, targets, 0.0)
        pair_count = tf.reduce_sum(compute_contrastive_pair_mask(targets, batch["group"]))
        loss_inputs = {
            "targets": targets[:, None],
            "group": batch["group"],
            "pair_weights": tf.fill(tf.shape(error), 1 / tf.maximum(pair_count, 1.0)),
        }
        return SampledTargets(inputs, loss_inputs, target_mask, error)

    def compute_batch_loss(self, logits: tf.Tensor, y: dict[str, Any]) -> tf.Tensor:
        scoring, contrastive_weight = self.config.answers.scoring, self.config.train.contrast
        loss = compute_cross_entropy(logits[:, None], y["targets"], y["step_weights"], scoring)
        if not contrastive_weight:
            return loss
        contrastive_loss = compute_contrastive_loss(logits, y["targets"][:, 0], y["group"], y["pair_weights"])
        return loss + contrastive_weight * contrastive_loss

    def compute_predictions(self, batch: Batch) -> PredictionOutput:
        """Select the highest-scoring answer, among the row's `candidates` if it has any.

        If no candidate is in the answer vocabulary, the first one is returned with probability 0.
        """
        inputs, error = self.preprocessor(batch)
        candidate_count = tf.where(error == "", batch["candidate_count"], 0)
        candidate_mask = tf.sequence_mask(candidate_count, tf.shape(batch["candidates"])[1])
        candidates = tf.where(candidate_mask, batch["candidates"], "")
        candidate_ids = self.preprocessor.answer_lookup.get_ids(candidates)
        is_allowed = (self._count_answers(candidate_ids) > 0) | (candidate_count == 0)[:, None]
        logits, matching_weights = self.network.compute_logits_and_matching(inputs)
        logits = tf.where(is_allowed, tf.cast(logits, tf.float32), MASKED_LOGIT)
        answer_indices = tf.argmax(logits, 1, tf.int32)
        candidate_indices = tf.argmax(candidate_ids == answer_indices[:, None] + 1, 1)
        log_probability = compute_log_probability(logits, answer_indices, self.config.answers.scoring)
        return PredictionOutput(
            answer=tf.where(
                candidate_count > 0,
                tf.gather(candidates, candidate_indices, batch_dims=1),
                tf.gather(self.vocabulary.answers, answer_indices),
            ),
            log_probability=tf.where(tf.reduce_any(is_allowed, 1), log_probability, MASKED_LOGIT),
            truncated=tf.zeros_like(answer_indices, tf.bool),
            evidence=tf.fill([tf.size(answer_indices), 1], NO_SOURCE),
            error=error,
            explain_outputs={"matching": tf.cast(matching_weights, tf.float32)},
        )

    def _swap_words(
        self, batch: Batch, inputs: dict[str, tf.Tensor], answer_ids: tf.Tensor, seed: tf.Tensor
    ) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """Apply `train.swaps` to `inputs` and `answer_ids`, with one permutation per group of questions."""
        augmenter, preprocessor = WordSwapAugmenter(self.config.train.swaps), self.preprocessor
        replacements = tf.gather(augmenter.sample_replacements(tf.size(batch["group"]), seed), batch["group"])
        replacements = augmenter.exclude_partial_matches(replacements, batch["answers"])
        lookups = {"word_ids": preprocessor.word_lookup, "attribute_ids": preprocessor.attribute_lookup}
        swapped_inputs = {
            name: augmenter.replace_ids(inputs[name], lookup, replacements)
            for name, lookup in lookups.items()
        }
        return inputs | swapped_inputs, augmenter.replace_ids(
            answer_ids, preprocessor.answer_lookup, replacements
        )

    def _count_answers(self, answer_ids: tf.Tensor) -> tf.Tensor:
        """Count each vocabulary answer: ids `(batch_size, length)` to `(batch_size, answer_count)`."""
        batch_size, id_count = tf.shape(answer_ids)[0], len(self.vocabulary.answers) + 1
        segment_ids = tf.range(batch_size)[:, None] * id_count + answer_ids
        counts = tf.math.unsorted_segment_sum(
            tf.ones_like(answer_ids, tf.float32), segment_ids, batch_size * id_count
        )
        return tf.reshape(counts, [-1, id_count])[:, 1:]


def _build_model_vocabulary(config: GraphVQAConfig, examples: ExampleFactory) -> GraphVQAVocabulary:
    word_counts, relation_counts, attribute_counts, answer_counts = (Counter[str]() for _ in range(4))
    parsers = set()
    for example in examples():
        if not example.parse:
            raise InputError(
                f"{example.source_location}: the question has no parse; pass model.features to read_examples"
            )
        parsers.add(example.parse.parser)
        word_counts.update(example.parse.words)
        relation_counts.update(example.parse.relations)
        attribute_counts.update(" ".join(example.objects.texts).split())
        answer_counts.update(set(example.answers))
    if len(parsers) > 1:
        raise InputError(f"the questions' parses come from different parsers: {', '.join(sorted(parsers))}")

    def select_terms(counts: Counter[str], min_count: int, config_key: str) -> tuple[str, ...]:
        if not (terms := build_vocabulary(counts, min_count)):
            raise InputError(f"{config_key}: no term occurs {min_count} times in the training data; lower it")
        return extend_vocabulary(terms, config.train.swaps)

    return GraphVQAVocabulary(
        words=select_terms(word_counts, config.question.min_count, "question.min_count"),
        relations=build_vocabulary(relation_counts),
        attributes=extend_vocabulary(build_vocabulary(attribute_counts), config.train.swaps),
        answers=select_terms(answer_counts, config.answers.min_count, "answers.min_count"),
        parser=parsers.pop(),
    )
