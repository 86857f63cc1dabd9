"""Choose the devices and workers that train, and communicate between workers."""

import json
import os
from pathlib import Path

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike, NDArray

from data_tfrecord.errors import InputError, SetupError
from ssgn_tf.optimization.train_step import has_workers

DEVICE_DIRECTORY = Path("/dev")


def create_strategy(cpu_replica_count: int | None = None) -> tf.distribute.Strategy:
    """Create the strategy for the cluster in `TF_CONFIG` or, without one, for every visible GPU.

    Call it before TensorFlow runs any op.

    Args:
        cpu_replica_count: Split the CPU into this many devices instead, and use no GPU.
    """
    is_in_cluster = bool(os.environ.get("TF_CONFIG"))
    if cpu_replica_count is not None:
        if is_in_cluster:
            raise InputError("--replicas splits one machine's CPU, and cannot be used with TF_CONFIG")
        cpu = tf.config.list_physical_devices("CPU")[0]
        tf.config.set_logical_device_configuration(
            cpu, [tf.config.LogicalDeviceConfiguration()] * cpu_replica_count
        )
        return tf.distribute.MirroredStrategy([f"CPU:{index}" for index in range(cpu_replica_count)])
    _validate_gpu_access()
    if is_in_cluster:
        try:
            return tf.distribute.MultiWorkerMirroredStrategy()
        except (json.JSONDecodeError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"TF_CONFIG: {error}") from None
    has_multiple_gpus = len(tf.config.get_visible_devices("GPU")) > 1
    return tf.distribute.MirroredStrategy() if has_multiple_gpus else tf.distribute.get_strategy()


def _validate_gpu_access() -> None:
    """TensorFlow falls back to the CPU without an error when NVIDIA's libraries are missing."""
    is_gpu_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    has_gpu = any(DEVICE_DIRECTORY.glob("nvidia[0-9]*"))
    if has_gpu and not is_gpu_hidden and not tf.config.list_physical_devices("GPU"):
        raise SetupError(
            "this machine has an NVIDIA GPU that TensorFlow cannot use; install the `gpu` extra "
            f'(pip install "tensorflow[and-cuda]=={tf.__version__}"), or set CUDA_VISIBLE_DEVICES=-1 to '
            "train on the CPU"
        )


def list_devices(strategy: tf.distribute.Strategy) -> list[str]:
    """Return the local devices that `strategy` trains on, such as `["GPU:0", "GPU:1"]`."""
    if strategy is tf.distribute.get_strategy():
        return ["GPU:0" if tf.config.get_visible_devices("GPU") else "CPU:0"]
    return [device.rpartition("device:")[2] for device in strategy.extended.worker_devices]


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    """Return whether this process validates and writes the run directory."""
    return not has_workers(strategy) or strategy.extended.should_checkpoint


def broadcast_from_chief(strategy: tf.distribute.Strategy, value: ArrayLike) -> NDArray[np.generic]:
    """Return the chief's `value` on every worker. The call is also a barrier."""
    if not has_workers(strategy):
        return np.asarray(value)
    replica_values = strategy.experimental_distribute_values_from_function(
        lambda replica: tf.constant(value if replica.replica_id_in_sync_group == 0 else np.zeros_like(value))
    )
    return strategy.reduce("SUM", replica_values, axis=None).numpy()
