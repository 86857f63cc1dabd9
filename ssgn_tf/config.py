"""The config sections that all models share. docs/configs.md lists every key."""

from typing import Annotated, Any, ClassVar, Literal, Self

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from data_tfrecord.example import OBJECTS_FEATURE

GraphName = Literal["otsg", "osg", "tsg"]
Overlap = Literal["diou", "iou", "giou", "ciou"]
Scoring = Literal["sigmoid", "softmax"]
Metric = Literal["accuracy", "anls", "exact", "consistency"]
Optimizer = Literal["adam", "adadelta"]
Fraction = Annotated[float, Field(ge=0, lt=1)]


class BaseConfig(pydantic.BaseModel):
    """An immutable config section that rejects unknown keys."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class PruningConfig(BaseConfig):
    """The `graph.pruning` section: the thresholds of Eq. 3, 6 and 9, under the paper's symbols."""

    otsg_theta: NonNegativeFloat = 0.5
    osg_theta: NonNegativeFloat = 0.5
    overlap: Overlap = "diou"
    epsilon: float = 0.3
    alpha: NonNegativeFloat = 5.0
    beta: NonNegativeFloat = 0.3
    gamma: NonNegativeFloat = 2.0
    delta: NonNegativeFloat = 0.5


class GraphConfig(BaseConfig):
    """The `graph` section, which every `GraphLayer` receives."""

    stages: tuple[tuple[GraphName, ...], ...] = (("otsg",), ("osg", "tsg"))
    pruned: tuple[GraphName, ...] = ("otsg", "osg", "tsg")
    pruning: PruningConfig = PruningConfig()
    pruned_edges: Literal["removed", "zeroed"] = "removed"
    layer: Annotated[str, Field(pattern=r"^(ssgn|gat|\w+(\.\w+)*:\w+)$")] = "ssgn"
    soft_pruning: Fraction | Literal["median", "mean"] | None = None
    edge_width: PositiveInt = 768
    log_edges: bool = False
    residual: bool = False

    @pydantic.model_validator(mode="after")
    def _validate_unique_graphs(self) -> Self:
        names = [name for stage in self.stages for name in stage]
        if len(names) != len(set(names)):
            raise ValueError(f"stages name a graph twice: {', '.join(names)}")
        return self

    @pydantic.model_validator(mode="after")
    def _validate_soft_pruning(self) -> Self:
        if self.soft_pruning is not None and self.layer == "ssgn":
            raise ValueError("soft_pruning needs layer: gat")
        return self


class TrainingConfig(BaseConfig):
    """The `train` section. The defaults are the SSGN paper's."""

    steps: PositiveInt = 24000
    epochs: PositiveFloat | None = None
    init_from: str | None = None
    batch_size: PositiveInt = 128
    accumulation: PositiveInt = 1
    mixed_precision: bool = False
    optimizer: Optimizer = "adam"
    learning_rate: PositiveFloat = 1e-4
    pretrained_rate: NonNegativeFloat = 0.1
    warmup_steps: NonNegativeInt = 1000
    warmup_factor: Annotated[float, Field(ge=0, le=1)] = 0.2
    decay_steps: tuple[NonNegativeInt, ...] = (10000, 21000)
    decay_factor: Annotated[float, Field(gt=0, le=1)] = 0.1
    clip_norm: PositiveFloat | None = 0.25
    validations: PositiveInt = 24
    metric: Metric | Literal["auto"] = "auto"
    hold_out: Annotated[float, Field(gt=0, lt=1)] = 0.1

    @property
    def dtype(self) -> str:
        """The name of the Keras dtype policy to train under."""
        return "mixed_bfloat16" if self.mixed_precision else "float32"


class ModelConfig(BaseConfig):
    """The base class of each model's config.

    Attributes:
        ARCHITECTURE_KEYS: Prefixes of the keys that determine the model's weights.
    """

    ARCHITECTURE_KEYS: ClassVar[tuple[str, ...]]

    model: str
    seed: Annotated[int, Field(ge=0, lt=2**31 - 1)] = 0
    fields: tuple[str, ...] = ()
    train: TrainingConfig = TrainingConfig()

    @property
    def feature_dims(self) -> dict[str, int]:
        """The dimension of each stored feature tensor that the model reads."""
        raise NotImplementedError

    @property
    def features(self) -> set[str]:
        """The `features` argument of `read_examples` for this model."""
        return set(self.feature_dims) | ({OBJECTS_FEATURE} if self.detects_objects else set())

    @property
    def detects_objects(self) -> bool:
        """Whether the object detector runs on an image whose example has no objects."""
        return True

    @property
    def aligns_labels(self) -> bool:
        """Whether training replaces each label with the nearest span of its page."""
        return False

    @property
    def shares_pages(self) -> bool:
        """Whether adjacent questions about one page cost less, so that training batches them together."""
        return False

    @property
    def has_answer_vocabulary(self) -> bool:
        """Whether the model can output words that are not on the page."""
        return True

    @property
    def custom_layer_name(self) -> str | None:
        """The name of a layer whose module may have to be imported."""
        return None

    def get_data_dependent_values(self, stored: Self) -> dict[str, Any]:
        """Return the model-specific values of a run's `stored` config that were derived from its data."""
        return {}
