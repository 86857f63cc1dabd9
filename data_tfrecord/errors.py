"""Exception types, and context managers that raise them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata


class InputError(ValueError):
    """Invalid user input. The message is one line: the location, then the cause."""


class OperationError(RuntimeError):
    """A failure that the input did not cause, such as an unavailable server or a diverged training run."""


class SetupError(InputError):
    """An invalid option or a missing dependency. It affects every example, so it is never skipped."""


class ExampleError(InputError):
    """An error that affects a single example.

    Attributes:
        question_id: The example's id, or its default id if the row could not be parsed.
        question: The example's question; empty if the row could not be parsed.
        field_name: The field that the example asks for; empty outside documents.
    """

    def __init__(
        self, message: str, question_id: int | str = 0, question: str = "", field_name: str = ""
    ) -> None:
        super().__init__(message)
        self.question_id = question_id
        self.question = question
        self.field_name = field_name


@contextmanager
def prefix_errors(location: object) -> Iterator[None]:
    """Prepend `location` to the message of any `InputError` raised in the block."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{location}: {error}") from None


@contextmanager
def require_extra(name: str) -> Iterator[None]:
    """Convert a failed import in the block to a `SetupError` with the install command of the extra `name`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(
            f"{error.name} is not installed. It comes with ssgn-tf[{name}]: run {_get_install_command(name)}"
        ) from None


def _get_install_command(extra: str) -> str:
    # Listing the extra's packages works whether ssgn-tf was installed from a directory, a wheel or git.
    packages = []
    with suppress(metadata.PackageNotFoundError):
        for requirement in metadata.requires("ssgn-tf") or ():
            if match := re.fullmatch(rf"""(.+?)\s*; extra == ["']{extra}["']""", requirement):
                packages.append(match[1])
    return "pip install " + " ".join(f'"{package}"' for package in packages or [f".[{extra}]"])


@contextmanager
def convert_parse_errors(format_name: str) -> Iterator[None]:
    """Convert lookup and type errors in the block to an `InputError` with the text "not `format_name`"."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"not {format_name}: {error} is missing") from None
    except (AttributeError, IndexError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"not {format_name}: {error}") from None


def format_value(value: object) -> str:
    """Return `repr(value)`, truncated to fit in an error message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
