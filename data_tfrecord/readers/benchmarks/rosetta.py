"""Reads TextVQA's separate OCR files, such as TextVQA_Rosetta_OCR_v0.2_val.json."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from data_tfrecord.errors import InputError, convert_parse_errors, prefix_errors
from data_tfrecord.example import Example
from data_tfrecord.readers.benchmarks import benchmark_row
from data_tfrecord.storage.text_files import parse_json


class RosettaIndex:
    """The entries of the Rosetta files at `paths`, indexed by image id."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self._entries: dict[str, Any] = {}
        for path in paths:
            document = parse_json(path.read_bytes(), path)
            with prefix_errors(path), convert_parse_errors("a Rosetta OCR file"):
                self._entries |= {str(entry["image_id"]): entry for entry in document["data"]}

    def add_words(self, example: Example) -> Example:
        """Return `example` with the words of its image. An unknown image raises `InputError`."""
        if example.image_id not in self._entries:
            names = " or ".join(map(str, self._paths))
            raise InputError(f"{example.source_location}: image {example.image_id} is not in {names}")
        return benchmark_row.add_rosetta_words(example, self._entries[example.image_id])
