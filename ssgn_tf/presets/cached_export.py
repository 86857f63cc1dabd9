"""The export of a shipped model in the user's cache, which loads without Keras and without tracing."""

import fcntl
import os
import subprocess
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from data_tfrecord.errors import SetupError
from data_tfrecord.storage import atomic, user_cache
from data_tfrecord.storage.temporary import create_temporary_directory
from ssgn_tf.presets import get_preset_digest

_SOURCE_PACKAGES = ("data_tfrecord", "serving", "ssgn_tf")
_LIBRARIES = ("keras", "tensorflow", "tensorflow-text")
_CHECKSUM_FILE, _LOCK_FILE = "checksum", "export.lock"
_MAX_ENTRY_COUNT = 3  # Several environments may share the cache.
_READ_SIZE = 1 << 20


@contextmanager
def open_preset_export(name: str) -> Iterator[Path]:
    """Yield the base path of an export of the shipped model `name`. The caller must not modify it.

    The model is exported if the cache has no intact export of the same weights, code and library versions.
    If the cache is not writable, that export is temporary.

    Raises:
        SetupError: If the export fails, for example because the text encoder cannot be downloaded.
    """
    directory = user_cache.get_cache_directory() / "models"
    entry = directory / _compute_entry_name(name)
    if not _is_intact(entry, name):
        with suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
        if not os.access(directory, os.W_OK):
            print(f"Warning: {directory} is not writable; set {user_cache.CACHE_VARIABLE}", file=sys.stderr)
            with create_temporary_directory() as temporary_directory:
                _export_preset(name, temporary_directory / name)
                yield temporary_directory / name
            return
        _write_entry(entry, name)
    user_cache.mark_entry_used(entry)
    yield entry / name


def _compute_entry_name(name: str) -> str:
    """The source code also pins the revision of the pretrained text encoder."""
    source_paths = [
        path for package in _SOURCE_PACKAGES for path in sorted(Path(str(files(package))).rglob("*.py"))
    ]
    return user_cache.compute_entry_name(
        get_preset_digest(name).encode(),
        *(version(library).encode() for library in _LIBRARIES),
        *(path.read_bytes() for path in source_paths),
    )


def _write_entry(entry: Path, name: str) -> None:
    with entry.with_name(_LOCK_FILE).open("ab") as lock_file:
        with suppress(OSError):  # On a file system without locks, concurrent processes each export the model.
            fcntl.flock(lock_file, fcntl.LOCK_EX)
        if _is_intact(entry, name):  # Another process wrote it while this one waited.
            return
        with atomic.write_atomically(entry) as temporary_entry:
            _export_preset(name, temporary_entry / name)
            (temporary_entry / _CHECKSUM_FILE).write_bytes(_compute_checksum(temporary_entry / name))
        user_cache.evict_entries(entry.parent, _MAX_ENTRY_COUNT)


def _export_preset(name: str, base_path: Path) -> None:
    """Run `ssgn export` on the CPU, in a new process.

    In this process, the result would also depend on state that the entry's name does not cover: the global
    settings of TensorFlow and Keras, the devices, and modules whose source has changed since their import.
    """
    print(f"Compiling the model `{name}` for its first use", file=sys.stderr)
    process = subprocess.run(
        [sys.executable, "-P", "-m", "ssgn_tf.cli.main", "export", name, "--out", base_path],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "CUDA_VISIBLE_DEVICES": "-1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if process.returncode:
        last_line = process.stderr.strip().rpartition("\n")[2]
        cause = last_line.removeprefix("ssgn: ") or f"the export ended with status {process.returncode}"
        raise SetupError(f"cannot compile the model `{name}`: {cause}")


def _is_intact(entry: Path, name: str) -> bool:
    try:
        return (entry / _CHECKSUM_FILE).read_bytes() == _compute_checksum(entry / name)
    except OSError:
        return False


def _compute_checksum(directory: Path) -> bytes:
    """Return the CRC-32 of the names and contents of the files. It is several times faster than SHA-256."""
    checksum = 0
    for path in sorted(filter(Path.is_file, directory.rglob("*"))):
        checksum = zlib.crc32(bytes(path.relative_to(directory)), checksum)
        with path.open("rb") as file:
            while chunk := file.read(_READ_SIZE):
                checksum = zlib.crc32(chunk, checksum)
    return b"%08x" % checksum
