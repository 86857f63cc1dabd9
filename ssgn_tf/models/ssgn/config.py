"""SSGN's config. The defaults are the paper's, and docs/configs.md lists every key."""

from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from data_tfrecord import limits
from ssgn_tf.config import BaseConfig, Fraction, GraphConfig, ModelConfig, Scoring, TrainingConfig

TokenFeature = Literal["shape", "size", "order", "asked", "overlap", "key"]
TOKEN_FEATURE_DIMS: dict[TokenFeature, int] = {
    "shape": 19,
    "size": 6,
    "order": 15,
    "asked": 1,
    "overlap": 2,
    "key": 24,
}
PHOC_DIM = 604
MAX_QUESTION_TOKENS = 512  # the size of BERT's position table


class InputConfig(BaseConfig):
    """The `inputs` section: how nodes are selected, and which features they have."""

    ocr: Annotated[
        tuple[Literal["fasttext", "phoc", "appearance", "box", "word_pieces", "context"], ...],
        Field(min_length=1),
    ] = ("fasttext", "phoc", "appearance", "box")
    objects: Annotated[tuple[Literal["appearance", "box", "label"], ...], Field(min_length=1)] = (
        "appearance",
        "box",
    )
    cues: tuple[TokenFeature, ...] = ()
    appearance_width: PositiveInt = 2048
    fasttext_width: PositiveInt = 300
    feature_source: str = ""
    fc7: str | None = None
    detect_objects: bool = True
    reading_order: bool = False
    word_parts: bool = False

    @pydantic.model_validator(mode="after")
    def _validate_word_parts(self) -> Self:
        if self.word_parts and {"fasttext", "appearance"}.intersection(self.ocr):
            raise ValueError(f"word_parts cannot split entries with stored features; ocr={list(self.ocr)}")
        return self


class TruncationConfig(BaseConfig):
    """The `caps` section: the largest number of question pieces, objects and OCR nodes; None for no cap."""

    question: Annotated[int, Field(ge=3, le=MAX_QUESTION_TOKENS)] | None = 20
    objects: PositiveInt | None = 100
    ocr: PositiveInt | None = 50


class TransformerConfig(BaseConfig):
    """The keys that the `text` and `network` sections share."""

    width: PositiveInt = 768
    heads: PositiveInt = 12

    @pydantic.model_validator(mode="after")
    def _validate_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} is not a multiple of heads {self.heads}")
        return self


class TextEncoderConfig(TransformerConfig):
    """The `text` section: the BERT that encodes the question and, optionally, the OCR words."""

    preset: str | None = "hf://google-bert/bert-base-uncased"
    layers: NonNegativeInt = 3
    learnt_pieces: PositiveInt = 4000
    train_table: bool = True
    dropout: Fraction | None = None
    page_layers: NonNegativeInt = 0

    @pydantic.model_validator(mode="after")
    def _validate_page_layers(self) -> Self:
        if self.page_layers > self.layers:
            raise ValueError(f"page_layers {self.page_layers} exceeds layers {self.layers}")
        return self


class NetworkConfig(TransformerConfig):
    """The `network` section: the multimodal encoder and the decoder."""

    encoder: Literal["joint", "cascade"] = "joint"
    encoder_layers: NonNegativeInt = 2
    decoder_layers: PositiveInt = 4
    dropout: Fraction = 0.1
    links: bool = False


class AnswerConfig(BaseConfig):
    """The `answers` section: the answer vocabulary, the training targets and decoding."""

    vocabulary_size: Annotated[int, Field(ge=4)] = 5000
    vocabulary_file: str | None = None
    min_count: PositiveInt = 1
    count_copyable: bool = True
    max_steps: Annotated[int, Field(ge=1, le=limits.MAX_ANSWER_WORDS + 1)] | None = 12
    split_possessive: bool = True
    scoring: Scoring = "sigmoid"
    targets: Literal["m4c", "spans"] = "m4c"
    copy_only: bool = False
    align_labels: bool = False
    empty_margin: NonNegativeFloat = 0

    @pydantic.model_validator(mode="after")
    def _validate_copy_only(self) -> Self:
        if self.copy_only and self.vocabulary_file is not None:
            raise ValueError(f"copy_only cannot be combined with vocabulary_file={self.vocabulary_file!r}")
        return self


class SSGNTrainingConfig(TrainingConfig):
    """The `train` section, with the weight of Eq. 14's policy-gradient loss."""

    policy_weight: NonNegativeFloat = 1.0


class SSGNConfig(ModelConfig):
    """The complete config of an SSGN model."""

    ARCHITECTURE_KEYS = (
        *("inputs.ocr", "inputs.objects", "inputs.fc7"),
        *("inputs.appearance_width", "inputs.fasttext_width"),
        *("text.layers", "text.width", "text.heads", "network.width", "network.heads"),
        *("network.encoder", "network.decoder_layers", "graph.stages", "graph.layer", "graph.edge_width"),
        *("network.links", "text.train_table"),
    )

    model: Literal["ssgn"] = "ssgn"
    inputs: InputConfig = InputConfig()
    caps: TruncationConfig = TruncationConfig()
    text: TextEncoderConfig = TextEncoderConfig()
    network: NetworkConfig = NetworkConfig()
    graph: GraphConfig = GraphConfig()
    answers: AnswerConfig = AnswerConfig()
    train: SSGNTrainingConfig = SSGNTrainingConfig()

    @property
    def feature_dims(self) -> dict[str, int]:
        widths = {"appearance": self.inputs.appearance_width, "fasttext": self.inputs.fasttext_width}
        return {
            f"{node_type}_{name}": widths[name]
            for node_type, names in (("ocr", self.inputs.ocr), ("object", self.inputs.objects))
            for name in names
            if name in widths
        }

    @property
    def detects_objects(self) -> bool:
        return self.inputs.detect_objects

    @property
    def aligns_labels(self) -> bool:
        return self.answers.align_labels

    @property
    def shares_pages(self) -> bool:
        return self.text.page_layers > 0

    @property
    def has_answer_vocabulary(self) -> bool:
        return not self.answers.copy_only

    @property
    def custom_layer_name(self) -> str:
        return self.graph.layer

    def get_data_dependent_values(self, stored: Self) -> dict[str, Any]:
        return {
            "answers": {"max_steps": self.answers.max_steps or stored.answers.max_steps},
            "inputs": {"feature_source": stored.inputs.feature_source},
        }
