"""Context managers that shorten the import of TensorFlow and the tracing of a model."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_KERAS_MODULE_IMPORTED_BY_TENSORFLOW = "keras.src.optimizers"


@contextmanager
def defer_keras_import() -> Iterator[None]:
    """Keep an import of TensorFlow in the block from importing Keras, which an export does not need."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault(_KERAS_MODULE_IMPORTED_BY_TENSORFLOW, None)
    try:
        yield
    finally:
        if modules.get(_KERAS_MODULE_IMPORTED_BY_TENSORFLOW) is None:
            modules.pop(_KERAS_MODULE_IMPORTED_BY_TENSORFLOW, None)


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the cycle collector in a block that creates many objects and frees few."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
