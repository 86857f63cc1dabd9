"""Reads MMF's answer vocabularies, which have one word per line."""

from pathlib import Path

from data_tfrecord.errors import InputError
from data_tfrecord.storage.text_files import decode_text

_SPECIAL_TOKENS = ("<pad>", "<s>", "</s>", "<unk>")


def read_vocabulary(path: Path | str) -> list[str]:
    """Return the unique words in file order, without special tokens, which only some files have."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    lines = (line.strip() for line in decode_text(path.read_bytes(), path).splitlines())
    words = list(dict.fromkeys(line for line in lines if line and line not in _SPECIAL_TOKENS))
    if not words:
        raise InputError(f"{path}: contains no words")
    return words
