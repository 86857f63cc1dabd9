"""Determine whether a run directory can be started or resumed, and lock it."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from data_tfrecord.errors import InputError
from data_tfrecord.storage import atomic
from ssgn_tf import runs
from ssgn_tf.config import ModelConfig
from ssgn_tf.config_files import load_config
from ssgn_tf.config_overrides import apply_overrides, diff_configs, resolve_epochs


def validate_run_directory(
    run_directory: Path, config: ModelConfig, data_digest: str | None = None
) -> runs.RunManifest | None:
    """Check that `run_directory` is empty, or contains a run of the same config and data.

    Args:
        run_directory: The output directory. It need not exist.
        config: The config as the user specified it.
        data_digest: The digest of the data and the initial weights, once it is known.

    Returns:
        The manifest of the existing run, or None for a new run.
    """
    if not (run_directory / runs.RunManifest.FILE).exists():
        temporary_directories = atomic.find_temporary_directories(run_directory)
        if run_directory.is_file() or set(run_directory.glob("*")).difference(temporary_directories):
            raise InputError(f"{run_directory}: already exists and is not a run; choose a new directory")
        return None
    manifest, config_path = runs.RunManifest.read(run_directory), run_directory / runs.CONFIG_FILE
    if config_path.exists():
        stored_config = load_config(config_path)
        if stored_config.model == config.model:
            config = _copy_data_dependent_values(config, stored_config, manifest.training_examples)
        if differences := diff_configs(stored_config, config):
            raise InputError(
                f"{run_directory}: contains a run of another config ({'; '.join(differences)}); choose a new "
                f"directory, or resume it with {config_path} as the config"
            )
    if data_digest not in (None, manifest.data_digest):
        raise InputError(
            f"{run_directory}: contains a run on other data, or from other weights; choose a new directory"
        )
    return manifest


def _copy_data_dependent_values(
    config: ModelConfig, stored_config: ModelConfig, example_count: int
) -> ModelConfig:
    metric = stored_config.train.metric if config.train.metric == "auto" else config.train.metric
    config = apply_overrides(config, {"fields": stored_config.fields, "train": {"metric": metric}})
    return resolve_epochs(
        apply_overrides(config, config.get_data_dependent_values(stored_config)), example_count
    )


@contextmanager
def lock_run_directory(run_directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on `run_directory`. The operating system releases it when the process exits."""
    is_new = not run_directory.exists()
    run_directory.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(run_directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise InputError(f"{run_directory}: another job is training this run") from None
    try:
        for temporary_directory in atomic.find_temporary_directories(run_directory):
            shutil.rmtree(temporary_directory)
        yield
    finally:
        if is_new and not any(run_directory.iterdir()):
            run_directory.rmdir()
        os.close(descriptor)
