"""A cache of the layouts extracted from images, keyed by a digest of everything that they depend on."""

import hashlib
import io
import json
import threading
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from data_tfrecord.example import Example, Regions
from data_tfrecord.storage import atomic

MAX_MEMORY_BYTES = 32 << 20

_SCALAR_FIELDS = ("width", "height", "ocr_source", "feature_source", "rotation", "unread_region_count")
_REGION_FIELDS = ("ocr", "objects")
LAYOUT_FIELDS = _SCALAR_FIELDS + _REGION_FIELDS


class LayoutCache:
    """A thread-safe cache of layouts. A layout is an `Example` with only its `LAYOUT_FIELDS` set.

    Args:
        directory: The directory for the entries. With None, nothing is written to disk, and the most
            recently used entries stay in memory, up to `MAX_MEMORY_BYTES`.
    """

    def __init__(self, directory: Path | None) -> None:
        self._directory = directory
        self._entries: OrderedDict[str, bytes] = OrderedDict()
        self._byte_count = 0
        self._lock = threading.Lock()
        self._key_locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()

    def get_or_compute(self, key: str, compute_layout: Callable[[], Example]) -> Example:
        """Return the layout stored under `key`. Concurrent callers share one call of `compute_layout`."""
        with self._lock:
            key_lock = self._key_locks.setdefault(key, threading.Lock())
        with key_lock:
            try:
                return _deserialize_layout(self._read_entry(key))
            except FileNotFoundError, KeyError, EOFError, ValueError, zipfile.BadZipFile:
                pass  # a missing or corrupt entry is recomputed
            layout = compute_layout()
            self._write_entry(key, _serialize_layout(layout))
            return layout

    def _read_entry(self, key: str) -> bytes:
        if self._directory:
            return (self._directory / f"{key}.layout").read_bytes()
        with self._lock:
            self._entries.move_to_end(key)
            return self._entries[key]

    def _write_entry(self, key: str, entry: bytes) -> None:
        if self._directory:
            with atomic.write_atomically(self._directory / f"{key}.layout") as temporary_path:
                temporary_path.write_bytes(entry)
            return
        with self._lock:
            self._entries[key] = entry
            self._byte_count += len(entry)
            while self._byte_count > MAX_MEMORY_BYTES and len(self._entries) > 1:
                self._byte_count -= len(self._entries.popitem(last=False)[1])


def compute_cache_key(image_bytes: bytes, input_layout: Example, settings: object) -> str:
    """Return a digest of an encoded image, the layout supplied with it, and the repr of `settings`."""
    digest = hashlib.sha256()
    for part in (image_bytes, _serialize_layout(input_layout), repr(settings).encode()):
        digest.update(hashlib.sha256(part).digest())
    return digest.hexdigest()


def _serialize_layout(layout: Example) -> bytes:
    header = {name: getattr(layout, name) for name in _SCALAR_FIELDS}
    arrays = {}
    for name in _REGION_FIELDS:
        regions = getattr(layout, name)
        header[name] = [regions.texts, list(regions.features)]
        arrays[name] = regions.boxes
        arrays |= {f"{name}_{feature}": values for feature, values in regions.features.items()}
    np.savez(buffer := io.BytesIO(), header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return buffer.getvalue()


def _deserialize_layout(entry: bytes) -> Example:
    with np.load(io.BytesIO(entry), allow_pickle=False) as arrays:
        fields = json.loads(arrays["header"].tobytes())
        for name in _REGION_FIELDS:
            texts, feature_names = fields[name]
            features = {feature: arrays[f"{name}_{feature}"] for feature in feature_names}
            fields[name] = Regions(tuple(texts), arrays[name], features)
    return Example(**fields)
