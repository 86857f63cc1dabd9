"""Reads ST-VQA's task files. They hold no words, so OCR runs on their images."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from data_tfrecord.example import Example, ImageSource
from data_tfrecord.raw_example import RawExample, RowResult
from data_tfrecord.readers.benchmarks import benchmark_row
from data_tfrecord.readers.options import ReadOptions


def read_rows(path: Path, entries: Sequence[Any], options: ReadOptions) -> Iterator[RowResult]:
    """Yield one result for each of `entries`, the `data` list of the file at `path`."""
    image_directory = options.auxiliary_paths.images or path.parent

    def add_layout(example: Example, _entry: Any) -> RawExample:
        image = ImageSource(image_directory / example.image_id)
        return RawExample(replace(example, image=image), has_words=False, has_objects=False)

    for number, entry in enumerate(entries, 1):
        yield benchmark_row.read_entry(
            entry, options.id_offset + number, f"{path}: entry {number}", add_layout
        )
