"""Temporary directories that a later process deletes if their owner was killed.

The owner holds an exclusive `flock` on a file in the directory. The kernel releases the lock when the owner
exits for any reason, so a lock file that can be locked marks a stale directory.
"""

import errno
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from data_tfrecord.errors import InputError

STAGING_PREFIX = ".partial-"
_SYSTEM_PREFIX = "ssgn-"
_LOCK_FILE = "ssgn-owner.lock"
_CONTENT_DIRECTORY = "content"
_BACKUP_DIRECTORY = "backup"
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def create_temporary_directory(parent: Path | None = None) -> Iterator[Path]:
    """Create a private directory that is deleted on exit, after deleting stale directories in `parent`.

    Args:
        parent: An existing directory, for output that will be renamed within its file system. The default
            is the system's temporary directory.

    Yields:
        The path of an empty directory.

    Raises:
        OSError: If the disk fills inside the block, whichever exception type reported it.
    """
    prefix = _SYSTEM_PREFIX if parent is None else STAGING_PREFIX
    parent = parent or Path(tempfile.gettempdir())
    for candidate in parent.glob(f"{prefix}*"):
        _delete_if_stale(candidate)
    with (
        _convert_disk_full_errors(parent, prefix),
        tempfile.TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True) as root,
        Path(root, f"{_LOCK_FILE}.new").open("wb") as lock_file,
    ):
        # The file gets its final name once it is locked, so that a new directory never appears stale.
        with suppress(OSError):  # On a file system without locks, the directory is never considered stale.
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            Path(lock_file.name).rename(Path(root, _LOCK_FILE))
        directory = Path(root, _CONTENT_DIRECTORY)
        directory.mkdir()
        try:
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)


def replace_directory(source: Path, target: Path) -> None:
    """Replace the directory `target` with `source`, a child of `create_temporary_directory(target.parent)`.

    POSIX requires two renames for this. If the process is killed between them, the next call to
    `create_temporary_directory(target.parent)` restores `target` from its backup.
    """
    root = source.parents[1]
    backup_directory = root / _BACKUP_DIRECTORY
    backup_directory.mkdir()
    try:
        target.rename(backup_directory / target.name)
        source.rename(target)
    finally:
        _restore_backup(root)
    # Deletion is not atomic, and a partly deleted backup must never be restored.
    backup_directory.rename(source)


def _restore_backup(root: Path) -> None:
    for backup_path in root.glob(f"{_BACKUP_DIRECTORY}/*"):
        target = root.parent / backup_path.name
        # A script may have created an empty directory since, which `rename` replaces.
        if not target.exists() or (target.is_dir() and not any(target.iterdir())):
            backup_path.rename(target)


def _delete_if_stale(root: Path) -> None:
    with suppress(OSError):  # The directory is locked, has no lock file, or was deleted concurrently.
        if root.is_symlink() or root.stat().st_uid != os.getuid():
            return
        with (root / _LOCK_FILE).open("r+b") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _restore_backup(root)
            # The lock file is deleted last, so that the next process repeats an interrupted deletion.
            shutil.rmtree(root / _CONTENT_DIRECTORY, ignore_errors=True)
        shutil.rmtree(root)


@contextmanager
def _convert_disk_full_errors(parent: Path, prefix: str) -> Iterator[None]:
    """TensorFlow and h5py raise their own exception types, with only the C library's text for the errno."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        filename = getattr(error, "filename", None)
        if filename is None or str(filename).startswith(str(parent.absolute() / prefix)):
            for code in _DISK_FULL_ERRNOS:
                if os.strerror(code) in str(error):
                    raise OSError(code, os.strerror(code), str(parent)) from error
        raise
