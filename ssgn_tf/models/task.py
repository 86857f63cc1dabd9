"""The base class of the task models: training data, prediction, calibration, saving and export."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import keras
import pydantic
import tensorflow as tf

from data_tfrecord.batch import Batch
from data_tfrecord.dataset import build_shuffled_batches
from data_tfrecord.errors import InputError
from data_tfrecord.example import Example
from data_tfrecord.label_alignment import PagePart
from data_tfrecord.records import Records
from data_tfrecord.storage import atomic
from serving.answers import Answer, answer_examples
from serving.model_info import ModelInfo
from ssgn_tf.config import ModelConfig
from ssgn_tf.config_overrides import apply_overrides, resolve_epochs
from ssgn_tf.export.frozen_weights import freeze_vectors
from ssgn_tf.export.saved_model import export_model
from ssgn_tf.export.signatures import PredictionOutput, Signatures
from ssgn_tf.layers.basic import dtype_policy
from ssgn_tf.layers.device import use_device_type
from ssgn_tf.layers.graph_layer import import_layer
from ssgn_tf.metrics.evaluation import answer_and_score
from ssgn_tf.metrics.scores import get_confidence_target, infer_metric
from ssgn_tf.optimization.calibration import IDENTITY_CALIBRATION, fit_calibration
from ssgn_tf.optimization.optimizer import LayerwiseRateOptimizer, WarmupStepDecay
from ssgn_tf.optimization.train_step import SummedLossModel
from ssgn_tf.optimization.training_batch import SampledTargets, TrainingBatch, add_loss_weights
from ssgn_tf.optimization.transfer import VocabularyWeight, transfer_weights, validate_same_architecture

KERAS_FORMAT_VERSION = 1
ExampleFactory = Callable[[], Iterable[Example]]


class Task[C: ModelConfig, V: pydantic.BaseModel](SummedLossModel):
    """A Keras model from examples to answers: a backbone with its preprocessor, vocabulary and loss.

    A subclass sets the four class attributes, and implements the methods that raise `NotImplementedError`.
    The constructor gives random weights. Use `for_data` to build a model that is ready to train.

    Args:
        config: The model's config.
        vocabulary: The tokens that the model reads and outputs.
        dtype: The name of a Keras dtype policy.

    Attributes:
        network: The backbone, which takes and returns numeric tensors only.
        calibration_count: The number of questions that the confidence was calibrated on, or None if the
            stored model does not record it.

    Example:
        ```python
        model = SSGN.for_data(load_config("small"), records.examples)
        model.compile()
        model.fit(model.dataset([records]))
        answers = list(model.answer(read_examples(["dev.jsonl"], features=model.features)))
        ```
    """

    CONFIG: type[C]
    VOCABULARY: type[V]
    NETWORK: ClassVar[Any]
    PREPROCESSOR: ClassVar[Any]

    def __init__(self, config: C, vocabulary: V, dtype: str = "float32") -> None:
        super().__init__(config.train.accumulation)
        self.config, self.vocabulary = config, vocabulary
        self.calibration_count: int | None = 0
        with dtype_policy(dtype):
            self.network = self.NETWORK(config, vocabulary)
        self.preprocessor = self.PREPROCESSOR(config, vocabulary)
        self.signatures = self._create_signatures()
        # Shapes change with every batch, and SSGN's reward uses string ops, so XLA cannot compile the step.
        self.supports_jit = False
        self.built = True

    @classmethod
    def _build_from_examples(cls, config: C, examples: ExampleFactory, init_from: Self | None) -> Self:
        """Build the vocabulary and the model. Load pretrained weights unless there is an `init_from`."""
        raise NotImplementedError

    @classmethod
    def iter_page_parts(cls, config: C, examples: Iterable[Example]) -> Iterator[list[PagePart]]:
        """Yield the copyable text of each example in model order. Required if `config.aligns_labels`."""
        raise NotImplementedError

    def get_pretrained_layers(self) -> Sequence[keras.Layer]:
        """Return the layers whose learning rate is multiplied by `train.pretrained_rate`."""
        raise NotImplementedError

    def get_vocabulary_weights(self) -> list[VocabularyWeight]:
        """Return the weights whose shapes may differ between two models of the same architecture."""
        raise NotImplementedError

    def build_sample_examples(self) -> list[Example]:
        """Build a few examples of different sizes, to verify an export and to warm it up."""
        raise NotImplementedError

    def compute_answerable_mask(
        self, batch: Batch, *, for_prediction: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Check which examples have a reference answer that the model can generate.

        Args:
            batch: Tensors from `preprocessor.parse`.
            for_prediction: Whether `errors` also reports the rows that exceed the limits of a prediction.

        Returns:
            A bool tensor `is_answerable` and a string tensor `errors`, both of shape `(batch_size,)`.
        """
        raise NotImplementedError

    def compute_sparsity(self, examples: Iterable[Example]) -> dict[str, float | None] | None:
        """Compute the mean percentage of pruned edges of each graph, or None if the model prunes none."""
        return None

    def sample_targets(self, batch: Batch, seed: tf.Tensor) -> SampledTargets:
        """Preprocess `batch` and sample its training targets, given a stateless `seed` of shape `(2,)`."""
        raise NotImplementedError

    def compute_batch_loss(self, logits: tf.Tensor, y: dict[str, Any]) -> tf.Tensor:
        """Compute this replica's term of the global batch loss, a scalar."""
        raise NotImplementedError

    def compute_predictions(self, batch: Batch) -> PredictionOutput:
        """Compute the uncalibrated outputs of the signatures for `batch`."""
        raise NotImplementedError

    @classmethod
    def for_data(cls, config: C, examples: ExampleFactory, init_from: Self | None = None) -> Self:
        """Build a model for a training set.

        The vocabulary, the document fields, an `auto` metric and a schedule in epochs come from the data.

        Args:
            config: The model's config.
            examples: Returns the training examples. It is called several times.
            init_from: A model to copy the weights from. Without it, the config's pretrained weights load.
        """
        if not isinstance(config, cls.CONFIG):
            raise InputError(f"{cls.__name__} cannot be built from a config of {config.model}")
        import_layer(config.custom_layer_name)
        if init_from is not None:
            validate_same_architecture(init_from.config, config)
        model = cls._build_from_examples(_resolve_config(config, examples()), examples, init_from)
        if init_from is not None:
            transfer_weights(
                init_from.network,
                model.network,
                init_from.get_vocabulary_weights(),
                model.get_vocabulary_weights(),
            )
        return model

    @classmethod
    def create_with_seed(cls, config: C, vocabulary: V) -> Self:
        """Create a model whose initial weights are determined by `config.seed`."""
        keras.utils.set_random_seed(config.seed)
        return cls(config, vocabulary, config.train.dtype)

    @property
    def features(self) -> set[str]:
        """The `features` argument of `read_examples` for this model."""
        return self.config.features

    def _create_signatures(self) -> Signatures:
        return Signatures(
            self.preprocessor.spec,
            self.preprocessor.parse,
            self.compute_predictions,
            self.network.calibration,
            self.get_info,
        )

    def get_info(self) -> ModelInfo:
        """Return what the `describe` signature reports."""
        return ModelInfo(
            detect_objects=self.config.detects_objects,
            fields=self.config.fields,
            metric=self.config.train.metric,
            calibration_count=self.calibration_count,
        )

    def preprocess_training_batch(self, step: tf.Tensor, serialized: tf.Tensor) -> TrainingBatch:
        """Convert serialized examples `(batch_size,)` to the inputs and targets of `fit`.

        The sampled targets and the dropout masks are determined by `config.seed` and `step`.
        """
        seed = tf.stack([self.config.seed, tf.cast(step, tf.int32)])
        return add_loss_weights(self.sample_targets(self.preprocessor.parse(serialized), seed), seed)

    def dataset(
        self,
        sources: Sequence[Records],
        *,
        first_step: int = 0,
        skip_images: Collection[str] = (),
        example_count: int | None = None,
    ) -> tf.data.Dataset:
        """Build the dataset for `fit`, with one batch for each step of the config's schedule.

        Args:
            sources: The training records.
            first_step: The step to start from, when a run is resumed.
            skip_images: The `image_id` values to exclude.
            example_count: The number of examples that remain. Required with `skip_images`.
        """
        train = self.config.train
        self.validate_batch_size(example_count or sum(map(len, sources)))
        batches = build_shuffled_batches(
            sources,
            train.batch_size,
            self.config.seed,
            first_step=first_step,
            skip_images=skip_images,
            example_count=example_count,
            group_by_image=self.config.shares_pages,
        )
        step_count = train.steps - first_step
        preprocess = tf.autograph.experimental.do_not_convert(
            lambda *batch: self.preprocess_training_batch(*batch)
        )
        options = tf.data.Options()
        # Shard each batch between workers. Sharding by file would not reproduce a single device's batches.
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
        batches = batches.take(step_count).apply(tf.data.experimental.assert_cardinality(step_count))
        return batches.map(preprocess, 2).prefetch(2).with_options(options)

    def validate_batch_size(self, example_count: int) -> None:
        """Raise `InputError` unless a batch of `example_count` examples splits evenly over the replicas."""
        row_count = min(self.config.train.batch_size, example_count)
        replica_count = self.distribute_strategy.num_replicas_in_sync
        if row_count % replica_count:
            raise InputError(
                f"train.batch_size: a batch of {row_count} does not split evenly over "
                f"{replica_count} replicas"
            )

    def compile(self, optimizer: Any = None, **options: Any) -> None:
        """Compile the model. The default `optimizer` has the config's schedule, clipping and layer rates."""
        if optimizer is None:
            train = self.config.train
            pretrained_ids = {
                id(weight) for layer in self.get_pretrained_layers() for weight in layer.weights
            }
            rate_factors = [
                train.pretrained_rate if id(weight) in pretrained_ids else 1.0
                for weight in self.trainable_weights
            ]
            optimizer = LayerwiseRateOptimizer(
                WarmupStepDecay(train), rate_factors, train.clip_norm, train.optimizer
            )
        super().compile(optimizer, **options)
        self.optimizer.build(self.trainable_weights)

    def compile_from_config(self, config: Mapping[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))

    def call(self, inputs: Mapping[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        """Compute the backbone's logits for the `inputs` of a training batch."""
        return self.network(inputs, training=training)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> tf.Tensor:
        return self.compute_batch_loss(tf.cast(y_pred, tf.float32), y)

    def answer(self, examples: Iterable[Example], batch_size: int = 16) -> Iterator[Answer]:
        """Yield an `Answer` for each of `examples`, in order. `batch_size` does not change the answers."""
        return answer_examples(
            lambda batch: self.signatures.run("serve_examples", {"examples": batch}), examples, batch_size
        )

    def calibrate(self, examples: Iterable[Example]) -> None:
        """Fit `confidence` to the expected `train.metric` on held-out `examples`. Answers do not change."""
        self.network.calibration.assign(IDENTITY_CALIBRATION)
        results = list(answer_and_score(self.answer, examples))
        probabilities = [result.confidence for result in results]
        targets = [get_confidence_target(result.scores, self.config.train.metric) for result in results]
        self.network.calibration.assign(fit_calibration(probabilities, targets))
        self.calibration_count = len(results)

    def clone_with_dtype(self, dtype: str) -> Self:
        """Return a copy of the model under the Keras dtype policy `dtype`."""
        clone = type(self)(self.config, self.vocabulary, dtype)
        clone.calibration_count = self.calibration_count
        for source_weight, target_weight in zip(self.network.weights, clone.network.weights, strict=True):
            target_weight.assign(tf.cast(source_weight.value, target_weight.dtype))
        return clone

    def export(self, base_path: Path | str) -> Path:
        """Publish a SavedModel as the next version under `base_path`, and return its directory.

        The export is tuned for a CPU, even on a machine with a GPU.
        """
        samples = self.build_sample_examples()
        with use_device_type("cpu"), freeze_vectors(self.network) as variables:
            resources = [*variables, *self.preprocessor.tables]
            return export_model(self._create_signatures(), resources, samples, Path(base_path))

    def save(self, filepath: Path | str, **options: Any) -> None:
        """Write a `.keras` file atomically."""
        with atomic.write_atomically(Path(filepath)) as temporary_path:
            super().save(temporary_path, **options)

    def get_config(self) -> dict[str, Any]:
        # JSON strings, because Keras would serialize a list of 30,000 word pieces item by item.
        return {
            "version": KERAS_FORMAT_VERSION,
            "config": self.config.model_dump_json(),
            "vocabularies": self.vocabulary.model_dump_json(),
            "calibration_count": self.calibration_count,
        }

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        if config["version"] > KERAS_FORMAT_VERSION:
            raise InputError(f"this .keras file has format version {config['version']}; upgrade ssgn-tf")
        model = cls(
            cls.CONFIG.model_validate_json(config["config"]),
            cls.VOCABULARY.model_validate_json(config["vocabularies"]),
        )
        model.calibration_count = config.get("calibration_count")
        return model


def _resolve_config[C: ModelConfig](config: C, examples: Iterable[Example]) -> C:
    labels = [(example.field_name, example.answers) for example in examples]
    metric: str = config.train.metric
    if metric == "auto":
        metric = infer_metric(answers for _, answers in labels)
    field_names = tuple(dict.fromkeys(field_name for field_name, _ in labels if field_name))
    config = apply_overrides(config, {"fields": field_names, "train": {"metric": metric}})
    return resolve_epochs(config, len(labels))
