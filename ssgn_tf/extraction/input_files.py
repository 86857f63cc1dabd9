"""Expands the INPUT arguments of `ssgn extract` to a list of files."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from data_tfrecord.errors import InputError
from data_tfrecord.readers.image_files import is_image_name


class InputFiles(NamedTuple):
    """The files to read, and those that a directory or a pattern holds without an image or PDF suffix."""

    paths: list[Path]
    skipped_paths: list[Path]


def expand_inputs(inputs: Iterable[str | os.PathLike[str]]) -> InputFiles:
    """List each file once, in the order of `inputs`, and sorted by path within each of them.

    Args:
        inputs: Files, directories and glob patterns. A directory is searched recursively, except for hidden
            entries. A file that is named explicitly is read regardless of its suffix.

    Raises:
        InputError: If an input does not exist, or holds no image or PDF.
    """
    paths: dict[Path, Path] = {}
    skipped_paths: dict[Path, Path] = {}
    for name in (os.fspath(value) for value in inputs):
        if os.path.lexists(name) and not Path(name).is_dir():
            image_paths = [Path(name)]
        else:
            matches = sorted(_expand_directory_or_pattern(name))
            image_paths = [path for path in matches if is_image_name(path.name)]
            skipped_paths |= {resolve_parent(path): path for path in matches if not is_image_name(path.name)}
            if not image_paths:
                raise InputError(f"{name}: contains no image or PDF file")
        for path in image_paths:
            paths.setdefault(resolve_parent(path), path)
    return InputFiles(list(paths.values()), [path for key, path in skipped_paths.items() if key not in paths])


def resolve_parent(path: Path) -> Path:
    """Return the absolute path of a directory entry. A symbolic link to a file retains its own name."""
    return path.parent.resolve() / path.name


def _expand_directory_or_pattern(name: str) -> Iterator[Path]:
    # `Path.glob` accepts no absolute pattern, and matches hidden files.
    matches = [name] if Path(name).is_dir() else glob.glob(name, recursive=True)  # noqa: PTH207
    if not matches:
        raise InputError(f"{name}: no such file or directory, and no match as a pattern")
    for path in map(Path, matches):
        yield from _walk_directory(path) if path.is_dir() else [path]


def _walk_directory(root: Path) -> Iterator[Path]:
    def raise_error(error: OSError) -> None:
        raise error

    visited_directories = set()
    for directory, subdirectory_names, filenames in root.walk(on_error=raise_error, follow_symlinks=True):
        if directory.resolve() in visited_directories:  # a cycle of symbolic links
            subdirectory_names.clear()
            continue
        visited_directories.add(directory.resolve())
        subdirectory_names[:] = sorted(name for name in subdirectory_names if not name.startswith("."))
        yield from (directory / name for name in filenames if not name.startswith("."))
