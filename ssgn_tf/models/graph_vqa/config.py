"""Graph VQA's config. The defaults are Teney et al.'s; docs/graph-vqa.md lists every key."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from data_tfrecord.dependency_parse import PARSE_FEATURE
from ssgn_tf.config import BaseConfig, Fraction, Metric, ModelConfig, Scoring, TrainingConfig

_FEATURE_DIMS = {"pose": 10, "depth": 1}


class QuestionConfig(BaseConfig):
    """The `question` section: the word embeddings and the graph over the question's words."""

    edges: Annotated[tuple[Literal["parse", "order"], ...], Field(min_length=1)] = ("parse",)
    iterations: NonNegativeInt = 4
    min_count: PositiveInt = 1
    vectors: str | None = "hf://google-bert/bert-base-uncased"


class SceneConfig(BaseConfig):
    """The `scene` section: the object features and the graph over the objects."""

    features: tuple[Literal["pose", "depth"], ...] = ("pose", "depth")
    edges: tuple[Literal["offsets", "contact"], ...] = ("offsets",)
    containers: tuple[str, ...] = ()
    iterations: NonNegativeInt = 4


class NetworkConfig(BaseConfig):
    """The `network` section: the hidden dimension, dropout and optional layers."""

    width: PositiveInt = 300
    dropout: Fraction = 0.3
    matching: bool = True
    pass_states: bool = False
    counting: bool = False


class AnswerConfig(BaseConfig):
    """The `answers` section: the answer vocabulary and the training targets."""

    min_count: PositiveInt = 5
    scoring: Scoring = "softmax"
    targets: Literal["hard", "soft"] = "hard"


def list_swap_forms(groups: Sequence[Sequence[str]]) -> list[str]:
    """Flatten `train.swaps` to lower-cased word forms: `[["Cat/cats"]]` gives `["cat", "cats"]`."""
    return [form for group in groups for word in group for form in word.lower().split("/")]


class GraphVQATrainingConfig(TrainingConfig):
    """The `train` section, with the contrastive loss weight and the word swap augmentation."""

    metric: Metric = "accuracy"
    contrast: NonNegativeFloat = 0.0
    swaps: tuple[tuple[str, ...], ...] = ()

    @pydantic.model_validator(mode="after")
    def _validate_swaps(self) -> Self:
        forms = list_swap_forms(self.swaps)
        if duplicates := sorted({form for form in forms if forms.count(form) > 1}):
            raise ValueError(f"swaps must not repeat a word. Received duplicates: {', '.join(duplicates)}")
        for group in self.swaps:
            if len({word.count("/") for word in group}) != 1:
                raise ValueError(
                    "the words of a group in swaps must have the same number of forms, as cat/cats and "
                    f"dog/dogs do. Received: {list(group)}"
                )
        return self


class GraphVQAConfig(ModelConfig):
    """The config of a `GraphVQA` model."""

    ARCHITECTURE_KEYS = (
        *("network.width", "network.counting", "question.edges", "question.iterations"),
        *("scene.features", "scene.edges", "scene.iterations"),
    )

    model: Literal["graph-vqa"] = "graph-vqa"
    question: QuestionConfig = QuestionConfig()
    scene: SceneConfig = SceneConfig()
    network: NetworkConfig = NetworkConfig()
    answers: AnswerConfig = AnswerConfig()
    train: GraphVQATrainingConfig = GraphVQATrainingConfig()

    @property
    def feature_dims(self) -> dict[str, int]:
        return {f"object_{name}": _FEATURE_DIMS[name] for name in self.scene.features}

    @property
    def features(self) -> set[str]:
        return super().features | {PARSE_FEATURE}
