"""A model's base path, which has one numbered directory per version, as TF-Serving expects."""

import errno
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from data_tfrecord.errors import InputError
from data_tfrecord.storage.atomic import write_atomically
from data_tfrecord.storage.temporary import create_temporary_directory


def list_versions(base_path: Path | str) -> dict[int, Path]:
    """Return the directory of each version number under `base_path`."""
    children = Path(base_path).iterdir()
    return {int(child.name): child for child in children if re.fullmatch("[0-9]{1,18}", child.name)}


def get_latest_version(base_path: Path | str) -> Path:
    """Return the directory of the highest version, or raise `InputError` if `base_path` has no version."""
    base_path = Path(base_path)
    if not base_path.is_dir():
        raise InputError(f"{base_path}: no such directory")
    if versions := list_versions(base_path):
        return versions[max(versions)]
    if (base_path / "saved_model.pb").exists():
        raise InputError(f"{base_path}: is a single version of a model; pass its parent directory")
    raise InputError(f"{base_path}: no numbered version directories; `ssgn export` writes them")


def publish_version(base_path: Path | str, write_version: Callable[[Path], None]) -> Path:
    """Write a version under a temporary name, then rename it to the next version number.

    TF-Serving loads a numbered directory as soon as it appears, so the rename is the last step. A failure
    leaves no files, and the next call deletes those of a killed process.

    Args:
        base_path: The model's base path. It is created if necessary.
        write_version: Creates the directory at the path that it receives.

    Returns:
        The directory of the new version.
    """
    base_path = Path(base_path)
    is_new_base_path = not base_path.exists()
    base_path.mkdir(parents=True, exist_ok=True)
    try:
        with create_temporary_directory(base_path) as temporary_directory:
            staged_path = temporary_directory / "version"
            with write_atomically(staged_path) as temporary_path:  # It flushes the files to disk.
                write_version(temporary_path)
            return _rename_to_next_version(staged_path, base_path)
    except BaseException:
        if is_new_base_path:
            with suppress(OSError):  # Another publisher may be using it.
                base_path.rmdir()
        raise


def _rename_to_next_version(staged_path: Path, base_path: Path) -> Path:
    while True:
        try:
            return staged_path.rename(base_path / str(max(list_versions(base_path), default=0) + 1))
        except OSError as error:
            # A rename never replaces a non-empty directory, so the slower of two publishers retries.
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
