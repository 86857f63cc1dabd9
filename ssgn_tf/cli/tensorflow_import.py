"""Reduces TensorFlow's start-up time and suppresses its start-up messages."""

import functools
import gc
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ssgn_tf.startup import defer_keras_import, pause_garbage_collection

_STDERR_DESCRIPTOR = 2


def import_tensorflow() -> None:
    """Import TensorFlow without its log messages, and select it as Keras' backend."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with _suppress_stderr(), defer_keras_import(), pause_garbage_collection():
        import tensorflow as tf

        tf.config.list_physical_devices()
        gc.freeze()  # Objects created by an import live until exit, so later collections can skip them.
    tf.get_logger().setLevel("ERROR")


def with_tensorflow(command: Callable[..., None]) -> Callable[..., None]:
    """Decorate `command` to call `import_tensorflow` first, after its arguments have been parsed."""

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        import_tensorflow()
        command(**arguments)

    return run_command


@contextmanager
def run_functions_eagerly() -> Iterator[None]:
    """Disable `tf.function` in the block. For a single batch, tracing takes far longer than the ops."""
    import tensorflow as tf

    was_eager = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        with warnings.catch_warnings():
            # Eager shapes are static, so Keras warns about a graph that has a single node.
            warnings.filterwarnings("ignore", "You are using a softmax over axis")
            yield
    finally:
        tf.config.run_functions_eagerly(was_eager)


@contextmanager
def _suppress_stderr() -> Iterator[None]:
    """TensorFlow's libraries write to the file descriptor while loading, before they read any setting."""
    saved_descriptor = os.dup(_STDERR_DESCRIPTOR)
    try:
        with Path(os.devnull).open("wb") as null_file:
            os.dup2(null_file.fileno(), _STDERR_DESCRIPTOR)
        yield
    finally:
        os.dup2(saved_descriptor, _STDERR_DESCRIPTOR)
        os.close(saved_descriptor)
