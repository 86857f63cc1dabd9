"""Reads TextVQA's question files. Version 0.5 holds its words; 0.5.1 needs a Rosetta file or the images."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from data_tfrecord.errors import InputError
from data_tfrecord.example import Example, ImageSource
from data_tfrecord.raw_example import RawExample, RowResult
from data_tfrecord.readers.benchmarks import benchmark_row
from data_tfrecord.readers.benchmarks.rosetta import RosettaIndex
from data_tfrecord.readers.options import ReadOptions


def read_rows(path: Path, entries: Sequence[Any], options: ReadOptions) -> Iterator[RowResult]:
    """Yield one result for each of `entries`, the `data` list of the file at `path`."""
    has_inline_words = bool(entries[0].keys() & {"ocr_tokens", "ocr_info"})
    if "question" not in entries[0] and "image_width" not in entries[0]:
        raise InputError(f"{path}: contains OCR and no questions; pass it to prepare with --rosetta")
    split = path.stem.rpartition("_")[2]
    sibling_paths = (
        [] if has_inline_words else sorted(path.parent.glob(f"TextVQA_Rosetta_OCR_*_{split}.json"))
    )
    rosetta_paths = tuple(options.auxiliary_paths.rosetta or sibling_paths[-1:])
    rosetta = RosettaIndex(rosetta_paths) if rosetta_paths and options.read_images else None
    image_directory = options.auxiliary_paths.images
    has_words = bool(rosetta_paths) or has_inline_words
    if options.read_images and not (has_words or image_directory):
        raise InputError(
            f"{path}: contains no words; put TextVQA_Rosetta_OCR_v0.2_{split}.json in its directory, "
            "or run prepare with --rosetta or --images"
        )

    def add_layout(example: Example, entry: Any) -> RawExample:
        if rosetta:
            example = rosetta.add_words(example)
        elif has_inline_words:
            example = benchmark_row.add_rosetta_words(example, entry)
        if image_directory:
            example = replace(example, image=ImageSource(image_directory / f"{example.image_id}.jpg"))
        return RawExample(example, has_words=has_words, has_objects=False, dependencies=rosetta_paths)

    for number, entry in enumerate(entries, 1):
        yield benchmark_row.read_entry(
            entry, options.id_offset + number, f"{path}: entry {number}", add_layout
        )
