"""Stores optimized subgraphs in the user's cache, because Grappler takes seconds for each signature."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.util._pywrap_util_port import IsMklEnabled

from data_tfrecord.storage import atomic, user_cache
from serving.saved_model import subgraph

_MAX_ENTRY_COUNT = 100


def get_or_build_subgraph(key_parts: list[bytes], build_subgraph: Callable[[], bytes]) -> bytes:
    """Return a serialized subgraph from the cache. A missing or corrupt entry is built and stored.

    Args:
        key_parts: The arguments that determine the result of `build_subgraph`. The code, the library
            versions and the processor's features are added to them.
        build_subgraph: Returns the serialized `GraphDef`.
    """
    directory = user_cache.get_cache_directory() / "graphs"
    code = Path(subgraph.__file__).read_bytes()
    path = directory / user_cache.compute_entry_name(*key_parts, code, _describe_runtime().encode())
    with suppress(OSError, zlib.error):  # zlib verifies a checksum of the content.
        serialized_graph = zlib.decompress(path.read_bytes())
        user_cache.mark_entry_used(path)
        return serialized_graph
    serialized_graph = build_subgraph()
    with suppress(OSError), atomic.write_atomically(path) as temporary_path:  # The cache may be read-only.
        temporary_path.write_bytes(zlib.compress(serialized_graph, level=1))
    user_cache.evict_entries(directory, _MAX_ENTRY_COUNT)
    return serialized_graph


def _describe_runtime() -> str:
    """Which ops Grappler fuses depends on oneDNN and on the instruction set."""
    instruction_sets = np.show_config("dicts")["SIMD Extensions"]
    return repr((tf.__version__, version("tensorflow-text"), IsMklEnabled(), instruction_sets))
