"""Decoding of text and JSON files."""

import json
import math
import re
from typing import Any

import charset_normalizer

from data_tfrecord.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what spreadsheet programs save, in order of preference
# Cyrillic, Greek or CJK text decodes as Windows-1252 without an error, but gives runs of accented letters.
_MISDECODED_TEXT = re.compile(r"[\xa1-\xff]{4}")


def decode_text(data: bytes, location: object) -> str:
    """Decode UTF-8, UTF-16 with a byte-order mark, or Windows-1252. `location` prefixes the error."""
    # The library's plausibility threshold is disabled, because OCR output and product codes are not prose.
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    for encoding in _ENCODINGS:
        for match in matches:
            is_misdecoded = encoding == "cp1252" and _MISDECODED_TEXT.search(str(match))
            if encoding in match.could_be_from_charset and not is_misdecoded:
                return str(match)
    raise InputError(f"{location}: not UTF-8, UTF-16 or Windows-1252 text; save the file as UTF-8")


def parse_json(data: bytes, location: object) -> Any:
    """Parse a JSON document, rejecting conflicting duplicate keys. `location` prefixes the error."""
    try:
        return json.loads(data, object_pairs_hook=_build_object)
    except UnicodeDecodeError:
        raise InputError(f"{location}: not UTF-8 text; save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if error.lineno > 1 else ""
        raise InputError(f"{location}: invalid JSON at {line}column {error.colno}: {error.msg}") from None
    except (RecursionError, ValueError) as error:
        raise InputError(f"{location}: invalid JSON: {error}") from None


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    if len(values) < len(pairs):
        for key, value in pairs:
            if value != values[key]:
                raise ValueError(f"the key {key[:40]!r} is duplicated")
    return values
