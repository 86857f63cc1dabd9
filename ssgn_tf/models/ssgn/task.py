"""The SSGN task: its vocabulary, training targets, loss and predictions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import keras
import tensorflow as tf

from data_tfrecord.batch import Batch
from data_tfrecord.errors import InputError, prefix_errors
from data_tfrecord.example import Example, Regions
from data_tfrecord.synthetic.features import generate_random_example
from ssgn_tf.config_overrides import apply_overrides
from ssgn_tf.export.signatures import PredictionOutput
from ssgn_tf.models.ssgn.backbone import SSGNNetwork
from ssgn_tf.models.ssgn.config import TOKEN_FEATURE_DIMS, SSGNConfig
from ssgn_tf.models.ssgn.explain_outputs import get_edge_outputs, get_node_outputs
from ssgn_tf.models.ssgn.losses import compute_anls_reward, compute_policy_gradient_loss
from ssgn_tf.models.ssgn.page_parts import iter_page_parts
from ssgn_tf.models.ssgn.preprocessor import SSGNPreprocessor
from ssgn_tf.models.ssgn.pretrained import copy_bert_weights, load_fc7, validate_text_config
from ssgn_tf.models.ssgn.sparsity import compute_model_sparsity
from ssgn_tf.models.ssgn.text.answer_vocabulary import build_answer_vocabulary
from ssgn_tf.models.ssgn.text.detokenizer import detokenize, get_output_mask
from ssgn_tf.models.ssgn.text.m4c_targets import sample_m4c_targets
from ssgn_tf.models.ssgn.text.matching import AnswerMatcher
from ssgn_tf.models.ssgn.text.span_targets import sample_span_targets
from ssgn_tf.models.ssgn.vocabulary import END, SSGNVocabulary
from ssgn_tf.models.task import ExampleFactory, Task
from ssgn_tf.optimization.losses import compute_cross_entropy
from ssgn_tf.optimization.pretrained import Bert
from ssgn_tf.optimization.training_batch import SampledTargets
from ssgn_tf.optimization.transfer import VocabularyWeight
from ssgn_tf.preprocessing.node_selection import NO_SOURCE, gather_padded
from ssgn_tf.preprocessing.word_pieces import build_wordpiece_vocabulary


@keras.saving.register_keras_serializable("ssgn_tf")
class SSGN(Task[SSGNConfig, SSGNVocabulary]):
    """Answers a question with words that it copies from the OCR or takes from an answer vocabulary.

    `Task` documents the methods, and `Task.for_data` builds a model that is ready to train.
    """

    CONFIG, VOCABULARY, NETWORK, PREPROCESSOR = SSGNConfig, SSGNVocabulary, SSGNNetwork, SSGNPreprocessor

    @classmethod
    def _build_from_examples(
        cls, config: SSGNConfig, examples: ExampleFactory, init_from: Self | None
    ) -> Self:
        if init_from is not None:
            _validate_compatible_inputs(init_from.config, config)
        answer_words, step_count = build_answer_vocabulary(
            examples(), config.answers, word_parts=config.inputs.word_parts
        )
        config = apply_overrides(config, {"answers": {"max_steps": config.answers.max_steps or step_count}})

        def build_vocabulary(word_pieces: tuple[str, ...], lower_case: bool) -> SSGNVocabulary:
            return SSGNVocabulary(word_pieces=word_pieces, lower_case=lower_case, answer_words=answer_words)

        if init_from is not None:
            return cls.create_with_seed(
                config, build_vocabulary(init_from.vocabulary.word_pieces, init_from.vocabulary.lower_case)
            )
        if config.text.preset:
            with prefix_errors("text.preset"):
                bert = Bert(config.text.preset)
                validate_text_config(bert, config.text)
            model = cls.create_with_seed(config, build_vocabulary(bert.word_pieces, bert.lower_case))
            copy_bert_weights(bert, model.network.text)
        else:
            texts = (
                text
                for example in examples()
                for text in (example.question, *example.ocr.texts, *example.objects.texts)
            )
            word_pieces = build_wordpiece_vocabulary(texts, config.text.learnt_pieces)
            model = cls.create_with_seed(config, build_vocabulary(word_pieces, lower_case=True))
        if config.inputs.fc7 is not None:
            load_fc7(config.inputs.fc7, model.network.fc7_layers)
        return model

    @classmethod
    def iter_page_parts(
        cls, config: SSGNConfig, examples: Iterable[Example]
    ) -> Iterator[list[tuple[str, bool]]]:
        return iter_page_parts(config, examples)

    @cached_property
    def matcher(self) -> AnswerMatcher:
        """The matcher of answers to output ids. Only training needs its lookup table."""
        with tf.init_scope():
            answers = self.config.answers
            return AnswerMatcher(
                self.vocabulary.answer_words,
                split_possessive=answers.split_possessive,
                lenient=answers.targets == "spans",
                word_parts=self.config.inputs.word_parts,
            )

    def get_pretrained_layers(self) -> Sequence[keras.Layer]:
        return [self.network.text] * bool(self.config.text.preset) + self.network.fc7_layers

    def get_vocabulary_weights(self) -> list[VocabularyWeight]:
        decoder, words = self.network.decoder, self.vocabulary.output_tokens
        steps = range(decoder.max_steps)
        feature_rows = [
            (feature_name, index)
            for feature_name in self.config.inputs.cues
            for index in range(TOKEN_FEATURE_DIMS[feature_name])
        ]
        return [
            VocabularyWeight(decoder.words, [words]),
            VocabularyWeight(decoder.word_bias, [words]),
            VocabularyWeight(decoder.positions, [steps]),
            *(
                VocabularyWeight(embedding.projections["cues"].linear.kernel, [feature_rows])
                for embedding in self.network.embeddings.values()
                if feature_rows
            ),
        ]

    def build_sample_examples(self) -> list[Example]:
        inputs = self.config.inputs
        feature_dims = {"appearance_width": inputs.appearance_width, "fasttext_width": inputs.fasttext_width}
        example = generate_random_example(0, object_count=20, **feature_dims)
        return [
            example,
            generate_random_example(1, object_count=3, word_count=4, **feature_dims),
            replace(example, ocr=Regions()),
        ]

    def compute_answerable_mask(
        self, batch: Batch, *, for_prediction: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor]:
        preprocessed = self.preprocessor(batch, for_prediction=for_prediction)
        is_answerable = self.matcher.compute_answerable_mask(
            batch["answers"], batch["answer_count"], preprocessed.tokens.text
        )
        return is_answerable, preprocessed.error

    def compute_sparsity(self, examples: Iterable[Example]) -> dict[str, float | None]:
        return compute_model_sparsity(self.config, self.preprocessor, self.network, examples)

    def sample_targets(self, batch: Batch, seed: tf.Tensor) -> SampledTargets:
        assert self.config.answers.max_steps is not None
        preprocessed = self.preprocessor(batch)
        answers = {name: batch[name] for name in ("answers", "answer_count")}
        tokens = preprocessed.tokens.text
        sample_function = (
            sample_span_targets if self.config.answers.targets == "spans" else sample_m4c_targets
        )
        decoder_input_ids, targets, step_mask = sample_function(
            self.matcher, batch["answers"], batch["answer_count"], tokens, self.config.answers.max_steps, seed
        )
        inputs = preprocessed.inputs | {"decoder_input_ids": decoder_input_ids}
        labels = {"targets": targets, "tokens": tokens, **answers}
        if self.config.inputs.word_parts:
            labels["is_joined"] = tf.cast(preprocessed.tokens.is_joined, tf.int32)
        return SampledTargets(inputs, labels, step_mask, preprocessed.error)

    def compute_batch_loss(self, logits: tf.Tensor, y: dict[str, Any]) -> tf.Tensor:
        """Compute Eq. 14: the cross-entropy plus the weighted policy-gradient loss."""
        scoring = self.config.answers.scoring
        loss = compute_cross_entropy(logits, y["targets"], y["step_weights"], scoring)
        if not self.config.train.policy_weight:
            return loss
        step_mask = y["step_weights"] > 0
        output_ids = tf.where(step_mask, tf.argmax(logits, -1, tf.int32), END)
        is_joined = y["is_joined"] > 0 if self.config.inputs.word_parts else None
        with tf.device("CPU"):  # Otherwise the ops between the string ops would run on a GPU.
            rewards = compute_anls_reward(
                output_ids,
                self.vocabulary.output_tokens,
                y["tokens"],
                y["answers"],
                y["answer_count"],
                is_joined,
            )
        decoded_step_mask = step_mask & tf.pad(
            get_output_mask(output_ids)[:, :-1], [[0, 0], [1, 0]], constant_values=True
        )
        return loss + self.config.train.policy_weight * compute_policy_gradient_loss(
            logits, decoded_step_mask, rewards * y["example_weights"], scoring
        )

    def compute_predictions(self, batch: Batch) -> PredictionOutput:
        preprocessed = self.preprocessor(batch, for_prediction=True)
        vocabulary = self.vocabulary.output_tokens
        (output_ids, log_probs), edge_outputs = self.network.decode(preprocessed.inputs)
        copied_indices = output_ids - len(vocabulary)
        tokens = preprocessed.tokens
        is_joined = tokens.is_joined if self.config.inputs.word_parts else None
        return PredictionOutput(
            answer=detokenize(output_ids, vocabulary, tokens.text, is_joined),
            log_probability=tf.reduce_sum(log_probs, 1),
            truncated=preprocessed.truncated | get_output_mask(output_ids)[:, -1],
            evidence=tf.where(copied_indices >= 0, gather_padded(tokens.source, copied_indices), NO_SOURCE),
            error=preprocessed.error,
            explain_outputs=get_node_outputs(tokens, preprocessed.objects, copied_indices)
            | get_edge_outputs(edge_outputs, self.config.graph),
            copied_text=gather_padded(tokens.text, copied_indices),
            copied_boxes=gather_padded(tokens.boxes, copied_indices),
            input_truncated=preprocessed.truncated,
        )


def _validate_compatible_inputs(source: SSGNConfig, target: SSGNConfig) -> None:
    """Reject the differences in `inputs` that `ARCHITECTURE_KEYS` cannot express."""
    source_inputs, target_inputs = source.inputs, target.inputs
    if bool(source_inputs.cues) != bool(target_inputs.cues):
        raise InputError(
            f"the init_from model has a different architecture: inputs.cues was {list(source_inputs.cues)}, "
            f"not {list(target_inputs.cues)}; either both models or neither must have cues"
        )
    if (
        "appearance" in (*target_inputs.ocr, *target_inputs.objects)
        and source_inputs.feature_source != target_inputs.feature_source
    ):
        raise InputError(
            "the init_from model reads appearance features of another extractor: "
            f"inputs.feature_source was {source_inputs.feature_source!r}, "
            f"not {target_inputs.feature_source!r}"
        )
