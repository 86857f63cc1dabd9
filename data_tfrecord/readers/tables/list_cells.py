"""Parses a list that JSON, pandas or NumPy wrote into a table cell."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from data_tfrecord.errors import InputError, format_value

_STRING_LITERAL = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(\s*(?=['"]))?""")


def is_text_list(cell: str) -> bool:
    """Return whether `cell` looks like a list of quoted texts, unlike the literal answer `[1]`."""
    return bool(re.match(r"""\[\s*['"]""", cell)) and cell.endswith("]")


def parse_list(cell: str, column: str) -> list[Any]:
    """Return the non-null items of the list in `cell`. `column` names the cell in the error message."""
    with suppress(ValueError, RecursionError):
        return _remove_nulls(json.loads(cell))
    # NumPy separates items with spaces, which Python would parse as string concatenation.
    source = _STRING_LITERAL.sub(lambda match: match[1] if match[2] is None else f"{match[1]},", cell)
    try:
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            return _remove_nulls(ast.literal_eval(source))
    except SyntaxError, ValueError, TypeError, RecursionError, MemoryError:
        raise InputError(f'{column}: expected a list such as ["a", "b"], got {format_value(cell)}') from None


def _remove_nulls(items: Any) -> list[Any]:
    return [item for item in items if item is not None]
