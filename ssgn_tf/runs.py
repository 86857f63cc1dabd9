"""Read and write run directories, and load any stored model."""

import errno
import math
import os
import shutil
import zipfile
from collections.abc import Iterable
from pathlib import Path

import keras
import pydantic

from data_tfrecord.errors import InputError, prefix_errors
from data_tfrecord.example import Example
from data_tfrecord.storage import atomic
from data_tfrecord.storage.manifest import Manifest
from ssgn_tf.config_files import load_config, to_yaml
from ssgn_tf.presets import get_preset_directory, is_preset
from ssgn_tf.presets.serialization import load_preset
from ssgn_tf.tasks import AnyTask, Task, get_task_class

CONFIG_FILE, VOCABULARY_FILE, WEIGHTS_FILE = "config.yaml", "vocabularies.json", "best.weights.h5"
CHECKPOINT_FILE = "last.weights.h5"  # includes the optimizer state; only needed to resume training

_HDF5_OVERHEAD_BYTES = 8192  # per variable


class RunManifest(Manifest):
    """The state of a run, stored in `run.json`.

    Attributes:
        data_digest: A digest of the data and the initial weights, which a resumed run must match.
        training_examples: The number of training examples.
        unproducible_percent: The percentage of them whose answer the model cannot generate.
        finished: Whether training has ended and the best weights are calibrated.
        best_step: The step of the best checkpoint, or None before the first validation.
        validation: The validation scores of the best checkpoint.
        calibration_count: The number of questions that the confidence was calibrated on, if recorded.
    """

    FILE = "run.json"
    KIND = "run"
    VERSION = 1

    data_digest: str
    training_examples: int
    unproducible_percent: float
    finished: bool = False
    best_step: int | None = None
    validation: dict[str, float] = pydantic.Field(default_factory=dict)
    calibration_count: int | None = None


def load_model(path: Path | str) -> AnyTask:
    """Load a Keras model.

    Args:
        path: `"default"` for the shipped model, a run directory, or a `.keras` file.

    Raises:
        InputError: If `path` does not hold a readable model of this package.
    """
    if is_preset(path):
        return load_preset(get_preset_directory(path))
    if Path(path).is_dir():
        return load_run(path)
    try:
        model = keras.saving.load_model(path, compile=False)
    except (ValueError, KeyError, TypeError, OSError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: not a readable .keras file: {str(error).splitlines()[0]}") from None
    if not isinstance(model, Task):
        raise InputError(f"{path}: contains a {type(model).__name__}, not a model of ssgn-tf")
    return model


def load_run(run_directory: Path | str) -> AnyTask:
    """Load the model of `run_directory` with its best weights. Nothing is downloaded."""
    run_directory = Path(run_directory)
    manifest = RunManifest.read(run_directory)
    if manifest.best_step is None:
        raise InputError(f"{run_directory}: training has not saved any weights yet")
    model = build_model_from_run(run_directory)
    load_weights(model.network, run_directory / WEIGHTS_FILE)
    model.calibration_count = manifest.calibration_count
    return model


def build_model_from_run(run_directory: Path) -> AnyTask:
    """Build a model with random weights from the config and the vocabulary of `run_directory`."""
    config = load_config(run_directory / CONFIG_FILE)
    task_class, vocabulary_path = get_task_class(config), run_directory / VOCABULARY_FILE
    try:
        vocabulary = task_class.VOCABULARY.model_validate_json(vocabulary_path.read_bytes())
    except pydantic.ValidationError as error:
        raise InputError(f"{vocabulary_path}: corrupt file: {error.errors()[0]['msg']}") from None
    with prefix_errors(run_directory):
        return task_class(config, vocabulary)


def create_run(run_directory: Path, model: AnyTask, manifest: RunManifest) -> None:
    """Write `manifest` and the config and vocabulary of `model` to `run_directory`."""
    manifest.write(run_directory)  # first, because it marks the directory as a run that can be resumed
    atomic.write_text(run_directory / VOCABULARY_FILE, model.vocabulary.model_dump_json(indent=0))
    atomic.write_text(run_directory / CONFIG_FILE, to_yaml(model.config))


def save_best_checkpoint(run_directory: Path, model: AnyTask, step: int, scores: dict[str, float]) -> None:
    """Save the weights of `model` as the run's best, with their `step` and validation `scores`."""
    save_weights(model.network, run_directory / WEIGHTS_FILE)
    _update_manifest(run_directory, best_step=step, validation=scores)


def finalize_run(run_directory: Path, model: AnyTask, validation_examples: Iterable[Example]) -> None:
    """Calibrate the run's best weights on `validation_examples`, and mark the run as finished."""
    load_weights(model.network, run_directory / WEIGHTS_FILE)
    model.calibrate(validation_examples)
    save_weights(model.network, run_directory / WEIGHTS_FILE)
    _update_manifest(run_directory, finished=True, calibration_count=model.calibration_count)


def save_weights(model: keras.Model, path: Path) -> None:
    """Write the weights and any optimizer state of `model` to `path` atomically."""
    variables = [*model.weights, *(model.optimizer.variables if model.compiled else ())]
    byte_count = sum(4 * math.prod(variable.shape) + _HDF5_OVERHEAD_BYTES for variable in variables)
    # h5py crashes the process when the disk fills during a write, so check the free space first.
    if shutil.disk_usage(path.parent).free < byte_count:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
    with atomic.write_atomically(path) as temporary_path:
        model.save_weights(temporary_path)


def load_weights(model: keras.Model, path: Path) -> None:
    """Load the weights at `path` into `model`, or raise `InputError`."""
    try:
        model.load_weights(path)
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path}: corrupt file, or it does not match {CONFIG_FILE}: {cause}") from None


def _update_manifest(run_directory: Path, **values: object) -> None:
    RunManifest.read(run_directory).model_copy(update=values).write(run_directory)
