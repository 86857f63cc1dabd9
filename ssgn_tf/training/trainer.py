"""`ssgn train`: train a model on data, and store it in a run directory."""

import hashlib
import math
import sys
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from data_tfrecord.errors import InputError, prefix_errors
from data_tfrecord.example import has_text
from data_tfrecord.readers import BlankCellPolicy
from data_tfrecord.storage.temporary import create_temporary_directory
from ssgn_tf import runs
from ssgn_tf.config import ModelConfig
from ssgn_tf.config_overrides import apply_overrides
from ssgn_tf.layers.graph_layer import import_layer
from ssgn_tf.optimization.train_step import has_workers
from ssgn_tf.tasks import AnyTask, get_task_class
from ssgn_tf.training import callbacks, resume
from ssgn_tf.training.answer_coverage import compute_answer_coverage
from ssgn_tf.training.data import ReadingOptions, TrainingData, load_training_data
from ssgn_tf.training.distribution import broadcast_from_chief, is_chief, list_devices
from ssgn_tf.training.errors import WorkerLostError

_WORKER_LOST_ERRORS = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)


def train(
    config: ModelConfig,
    training_paths: Sequence[Path],
    validation_path: Path | None,
    run_directory: Path,
    *,
    init_from: Path | str | None = None,
    strategy: tf.distribute.Strategy | None = None,
    blank_cells: BlankCellPolicy | None = None,
    ocr_language: str | None = None,
) -> runs.RunManifest | None:
    """Start a run, or resume the run in `run_directory`. Call it outside the scope of `strategy`.

    Args:
        config: The model and its schedule.
        training_paths: Records directories or files.
        validation_path: The data that selects the checkpoint and calibrates the confidence. Without it,
            `train.hold_out` of the training questions are held out, by image.
        run_directory: The output directory. In a cluster, only the chief reads or writes it.
        init_from: The model to initialize from, as for `load_model`. The default is `train.init_from`.
        strategy: The devices to train on. The default is one device.
        blank_cells: The meaning of a blank label cell in a table, as for `read_examples`.
        ocr_language: The language of the text in images, as for `read_examples`.

    Returns:
        The manifest of the finished run, or None on a worker that is not the chief.

    Raises:
        InputError: If the config, the data or `run_directory` is unusable.
        TrainingDivergedError: If the loss or a weight is not finite.
        WorkerLostError: If another worker stops.
    """
    import_layer(config.custom_layer_name)
    strategy = strategy or tf.distribute.get_strategy()
    chief_directory = run_directory if is_chief(strategy) else None
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))
        if chief_directory:
            resume.validate_run_directory(run_directory, config)
            stack.enter_context(resume.lock_run_directory(run_directory))
        init_from = init_from or config.train.init_from
        source_model = runs.load_model(init_from) if init_from else None
        temporary_directory = stack.enter_context(create_temporary_directory())
        options = ReadingOptions(blank_cells, ocr_language)
        data = load_training_data(config, training_paths, validation_path, temporary_directory, options)
        if any(name.endswith("_appearance") for name in config.feature_dims):
            config = apply_overrides(config, {"inputs": {"feature_source": data.get_feature_source()}})
        digest = _compute_data_digest(data, source_model)
        manifest = chief_directory and resume.validate_run_directory(run_directory, config, digest)
        if manifest and (manifest.finished or (run_directory / runs.CHECKPOINT_FILE).exists()):
            model, step = _restore_model(run_directory, manifest, strategy)
        else:
            model = get_task_class(config).for_data(config, data.iter_examples, source_model)
            model, step = _clone_in_strategy_scope(model, strategy), 0
            if chief_directory:
                _create_run(run_directory, model, data, digest)
        try:
            _fit_model(model, data, _synchronize_workers(model, step, digest), chief_directory)
        except _WORKER_LOST_ERRORS as error:
            cause = error.message.splitlines()[0][:200]
            raise WorkerLostError(
                f"lost a worker; repeat the command on all workers to resume: {cause}"
            ) from None
        if not chief_directory:
            return None
        if not runs.RunManifest.read(run_directory).finished:
            runs.finalize_run(run_directory, model, data.validation.examples())
        return runs.RunManifest.read(run_directory)


def _compute_data_digest(data: TrainingData, source_model: AnyTask | None) -> str:
    digest = hashlib.sha256(data.digest)
    for weight in source_model.weights if source_model else ():
        digest.update(weight.numpy().tobytes())
    return digest.hexdigest()


def _clone_in_strategy_scope(model: AnyTask, strategy: tf.distribute.Strategy) -> AnyTask:
    """Every worker must create the same variables in the scope, so pretrained weights load outside it."""
    with strategy.scope():
        clone = model.clone_with_dtype(model.config.train.dtype)
        clone.compile()
    return clone


def _restore_model(
    run_directory: Path, manifest: runs.RunManifest, strategy: tf.distribute.Strategy
) -> tuple[AnyTask, int]:
    """Return the model of the last checkpoint and its step."""
    model = _clone_in_strategy_scope(runs.build_model_from_run(run_directory), strategy)
    if manifest.finished:
        print(f"{run_directory}: is already finished")
        return model, model.config.train.steps
    runs.load_weights(model, run_directory / runs.CHECKPOINT_FILE)
    print(f"Continuing from step {model.global_step:,}")
    return model, model.global_step


def _create_run(run_directory: Path, model: AnyTask, data: TrainingData, digest: str) -> None:
    model.validate_batch_size(data.example_count)
    with prefix_errors("the training data"):
        unanswerable_percent = 100 - compute_answer_coverage(model, data.iter_examples())
    # A validation example that the model rejects must fail now, and not after the first epoch.
    with prefix_errors("the validation data"):
        compute_answer_coverage(model, data.validation.examples(), for_prediction=True)
    print(
        f"{data.example_count:,} training and {len(data.validation):,} validation examples; "
        f"{unanswerable_percent:.1f}% of the training questions have no answer that the model can produce"
    )
    if empty_count := sum(not has_text(example.answers) for example in data.iter_examples()):
        print(f"{empty_count:,} have an empty answer, which means that the answer is not on the page")
    manifest = runs.RunManifest(
        version=runs.RunManifest.VERSION,
        data_digest=digest,
        training_examples=data.example_count,
        unproducible_percent=unanswerable_percent,
        calibration_count=0,
    )
    runs.create_run(run_directory, model, manifest)


def _synchronize_workers(model: AnyTask, step: int, digest: str) -> int:
    """Send the chief's step, weights and optimizer state to every worker, which needs no shared disk."""
    strategy = model.distribute_strategy
    worker_digest = np.frombuffer(
        hashlib.sha256((model.config.model_dump_json() + digest).encode()).digest(), np.int64
    )
    chief_digest = broadcast_from_chief(strategy, worker_digest)
    if not np.array_equal(chief_digest, worker_digest):
        raise InputError(
            f"the config and data digest {worker_digest.tobytes().hex()[:12]} on this worker does not match "
            f"{chief_digest.tobytes().hex()[:12]} on the chief; pass the same CONFIG, --train, --val and "
            "--set values to every worker"
        )
    step = int(broadcast_from_chief(strategy, np.int64(step)))
    if step and has_workers(strategy):
        for variable in (*model.weights, *model.optimizer.variables):
            variable.assign(broadcast_from_chief(strategy, variable.numpy()))
    return step


def _fit_model(model: AnyTask, data: TrainingData, step: int, chief_directory: Path | None) -> None:
    schedule = model.config.train
    steps_per_epoch = math.ceil(schedule.steps / schedule.validations)
    fit_callbacks = [callbacks.TerminateOnNonFinite(), callbacks.StopAtFinalStep()]
    if chief_directory:
        fit_callbacks += [
            callbacks.AnswerMetrics(data.validation.examples),
            callbacks.AtomicCheckpoint(chief_directory),
            keras.callbacks.TensorBoard(str(chief_directory / "logs"), write_graph=False),
            callbacks.ProgressLogger(),
        ]
    if step < schedule.steps:
        print(
            f"Training for {schedule.steps:,} steps on {', '.join(list_devices(model.distribute_strategy))}"
        )
        dataset = model.dataset(
            data.sources, first_step=step, skip_images=data.held_out_images, example_count=data.example_count
        )
        model.fit(
            dataset,
            steps_per_epoch=steps_per_epoch,
            initial_epoch=step // steps_per_epoch,
            epochs=math.ceil(schedule.steps / steps_per_epoch),
            shuffle=False,
            verbose=0,
            callbacks=fit_callbacks,
        )
    # A barrier: the other workers would report a worker that exits early as lost.
    broadcast_from_chief(model.distribute_strategy, np.int64(0))
