"""Output paths: what an output may replace, and atomic replacement."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from data_tfrecord.errors import InputError
from data_tfrecord.storage.temporary import STAGING_PREFIX, create_temporary_directory, replace_directory


def validate_output(
    path: Path,
    is_previous_output: Callable[[Path], bool],
    *,
    inputs: Iterable[Path | str] = (),
    overwrite: bool = False,
    is_directory: bool = False,
) -> None:
    """Check that writing to `path` destroys nothing but a previous output of the same kind.

    The content check also protects the files that a command reads indirectly, such as an OCR file that a
    table names or the manifest in an input directory.

    Args:
        path: The output path. It is always accepted if it does not exist or is empty.
        is_previous_output: Returns whether the existing `path` has the content of this command's output.
            A `ValueError` counts as False.
        inputs: The command's input paths. Those that do not exist, such as a URL, are ignored.
        overwrite: Also accept an input, or a regular file with other content. A special file and a
            directory with other content are never accepted.
        is_directory: Whether the output is a directory.

    Raises:
        InputError: If `path` must not be replaced.
    """
    if not path.exists():
        return
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path}: is a special file (a device, FIFO or socket); choose another output path")
    if path.is_dir() != is_directory:
        actual, expected = ("file", "directory") if is_directory else ("directory", "file")
        raise InputError(f"{path}: is a {actual}, but the output is a {expected}; choose another output path")
    if not (any(path.iterdir()) if is_directory else path.stat().st_size):
        return
    if overwrite and not is_directory:
        return
    hint = "choose another output path, or pass --overwrite to replace it"
    is_input = any(Path(input_path).exists() and path.samefile(input_path) for input_path in inputs)
    if is_input and not overwrite:
        raise InputError(f"{path}: is also an input; {hint}")
    try:
        is_replaceable = is_previous_output(path)
    except ValueError:
        is_replaceable = False
    if is_replaceable:
        return
    if is_directory:
        raise InputError(f"{path}: contains files that this command did not write; choose another directory")
    raise InputError(f"{path}: exists and is not a previous output of this command; {hint}")


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Write a file or directory under a temporary name, and rename it to `target` if the block succeeds.

    Args:
        target: The final path. If it exists, it is replaced and its permissions are preserved, so call
            `validate_output` first on a path from the user.

    Yields:
        The temporary path, which has the name of `target` and does not exist yet.

    Raises:
        OSError: If the disk is full. `target` is unchanged.
    """
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with create_temporary_directory(target.parent) as temporary_directory:
        temporary_path = temporary_directory / target.name
        yield temporary_path
        for path in filter(Path.is_file, [temporary_path, *temporary_path.rglob("*")]):
            with path.open("rb") as file:
                os.fsync(file)  # Otherwise a power failure can leave an empty file under the final name.
        if target.exists():
            shutil.copymode(target, temporary_path)
        if temporary_path.is_dir() and target.is_dir():
            replace_directory(temporary_path, target)
        else:
            temporary_path.replace(target)


def find_temporary_directories(directory: Path) -> list[Path]:
    """Return the temporary directories of `write_atomically` in `directory`, whether stale or in use."""
    return list(directory.glob(f"{STAGING_PREFIX}*"))


def write_text(target: Path, text: str) -> None:
    """Write `text` to `target` atomically, as UTF-8 and without newline translation."""
    with write_atomically(target) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")
