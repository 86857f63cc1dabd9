"""The user's cache directory. Every entry is derived data, and is rebuilt if it is deleted."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

CACHE_VARIABLE = "SSGN_CACHE_DIR"


def get_cache_directory() -> Path:
    """Return `$SSGN_CACHE_DIR`, or else `ssgn-tf` in the XDG cache directory. It may not exist yet."""
    # Without a home directory, `~` is not expanded, and must not be relative to the working directory.
    xdg_directory = os.environ.get("XDG_CACHE_HOME") or Path("/", os.path.expanduser("~/.cache"))  # noqa: PTH111
    return Path(os.environ.get(CACHE_VARIABLE) or Path(xdg_directory, "ssgn-tf")).absolute()


def compute_entry_name(*key_parts: bytes) -> str:
    """Return the file name of the entry that is derived from `key_parts`, a hexadecimal digest."""
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in key_parts)).hexdigest()


def mark_entry_used(path: Path) -> None:
    """Record the use of the entry at `path` for `evict_entries`, unless the cache is read-only."""
    with suppress(OSError):
        os.utime(path)


def evict_entries(directory: Path, max_entry_count: int) -> None:
    """Delete the entries of `directory`, except for the `max_entry_count` that were used most recently."""
    with suppress(OSError):  # Another process may evict the same entries.
        entries = sorted(directory.glob("[0-9a-f]" * 64), key=lambda path: path.stat().st_mtime_ns)
        for path in entries[:-max_entry_count]:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
