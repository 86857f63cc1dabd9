"""The Keras callbacks of `ssgn train`."""

import math
import sys
from pathlib import Path
from typing import Any, get_args

import keras
import numpy as np

from data_tfrecord.progress import create_progress_bar
from ssgn_tf import runs
from ssgn_tf.config import Metric
from ssgn_tf.metrics.evaluation import answer_and_score, compute_mean_scores
from ssgn_tf.models.task import ExampleFactory
from ssgn_tf.training.errors import TrainingDivergedError

METRICS = get_args(Metric)


class AnswerMetrics(keras.callbacks.Callback):
    """Answers the validation examples after each epoch, and logs `val_accuracy`, `val_anls` and `val_exact`.

    List it before the callbacks that monitor those scores, such as `ModelCheckpoint` or `EarlyStopping`.

    Args:
        examples: Returns the validation examples. It is called once per epoch.
    """

    def __init__(self, examples: ExampleFactory) -> None:
        super().__init__()
        self.examples = examples

    def on_epoch_end(self, epoch: int, logs: dict[str, Any]) -> None:
        results = answer_and_score(self.model.answer, self.examples())
        scores = compute_mean_scores(results, self.model.config.train.metric)
        logs.update({f"val_{name}": scores[name] for name in METRICS if name in scores})


class AtomicCheckpoint(keras.callbacks.Callback):
    """After each epoch, saves the weights if they are the best so far, then the state needed to resume.

    Keras' `ModelCheckpoint` and `BackupAndRestore` overwrite their file, which a crash would corrupt.

    Args:
        run_directory: The directory of the run.
    """

    def __init__(self, run_directory: Path) -> None:
        super().__init__()
        self.run_directory = run_directory

    def on_epoch_end(self, epoch: int, logs: dict[str, Any]) -> None:
        metric = self.model.config.train.metric
        if logs[f"val_{metric}"] >= runs.RunManifest.read(self.run_directory).validation.get(metric, 0):
            scores = {name: logs[f"val_{name}"] for name in METRICS if f"val_{name}" in logs}
            runs.save_best_checkpoint(self.run_directory, self.model, self.model.global_step, scores)
        runs.save_weights(self.model, self.run_directory / runs.CHECKPOINT_FILE)


class ProgressLogger(keras.callbacks.Callback):
    """Shows the progress of the whole schedule on stderr, and prints the scores of each validation."""

    def on_train_begin(self, logs: dict[str, Any] | None = None) -> None:
        step_count = self.model.config.train.steps
        self._progress_bar = create_progress_bar("Training", total=step_count, initial=self.model.global_step)

    def on_train_batch_end(self, batch: int, logs: dict[str, Any]) -> None:
        self._progress_bar.set_postfix(loss=f"{logs['loss']:.3f}", refresh=False)
        self._progress_bar.update()

    def on_epoch_end(self, epoch: int, logs: dict[str, Any]) -> None:
        self._progress_bar.clear()
        scores = "  ".join(f"{name} {value:.4g}" for name, value in logs.items())
        print(f"Step {self.model.global_step:,}: {scores}", file=sys.stderr)

    def on_train_end(self, logs: dict[str, Any] | None = None) -> None:
        self._progress_bar.close()


class StopAtFinalStep(keras.callbacks.Callback):
    """Stops training after `train.steps` steps, which may be in the middle of an epoch."""

    def on_train_batch_end(self, batch: int, logs: dict[str, Any]) -> None:
        self.model.stop_training = self.model.global_step >= self.model.config.train.steps


class TerminateOnNonFinite(keras.callbacks.Callback):
    """Raises `TrainingDivergedError` before a non-finite loss or weight reaches a checkpoint."""

    def on_train_batch_end(self, batch: int, logs: dict[str, Any]) -> None:
        if not math.isfinite(logs["loss"]):
            raise self._create_error("the loss")

    def on_epoch_end(self, epoch: int, logs: dict[str, Any]) -> None:
        if not all(np.isfinite(weight.numpy()).all() for weight in self.model.weights):
            raise self._create_error("a weight")

    def _create_error(self, subject: str) -> TrainingDivergedError:
        learning_rate = self.model.config.train.learning_rate
        return TrainingDivergedError(
            f"{subject} is not finite at step {self.model.global_step:,}, so training stopped at the last "
            f"checkpoint; start a new run with train.learning_rate below {learning_rate}"
        )
