"""Reads the parquet copies of TextVQA and ST-VQA on the Hugging Face Hub, with their embedded images."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from data_tfrecord.errors import InputError, require_extra
from data_tfrecord.example import Example, ImageSource
from data_tfrecord.raw_example import RawExample, RowResult
from data_tfrecord.readers.benchmarks import benchmark_row
from data_tfrecord.readers.benchmarks.rosetta import RosettaIndex
from data_tfrecord.readers.options import ReadOptions

_READ_BATCH_SIZE = 16


def read_rows(path: Path, options: ReadOptions) -> Iterator[RowResult]:
    """Yield one result per row. Words come from a Rosetta file, the `ocr_tokens` column or the image."""
    paths = options.auxiliary_paths
    rosetta = RosettaIndex(paths.rosetta) if paths.rosetta else None

    def add_layout(example: Example, row: dict[str, Any]) -> RawExample:
        has_inline_words = row.get("ocr_tokens") is not None
        if rosetta:
            example = rosetta.add_words(example)
        elif has_inline_words:
            example = benchmark_row.add_rosetta_words(example, row)
        elif options.read_images and not row["image"]:
            raise InputError(f"{example.source_location}: has neither 'ocr_tokens' nor 'image'")
        if row["image"]:
            example = replace(example, image=ImageSource(row["image"]))
        return RawExample(example, has_words=bool(rosetta) or has_inline_words, has_objects=False)

    for number, row in enumerate(_read_parquet(path), 1):
        row["image"] = _get_image_source(row.get("image"), paths.images or path.parent)
        if row["image"] and row.get("image_id") is None:
            row["image_id"] = hashlib.sha256(bytes(row["image"])).hexdigest()[:16]
        if isinstance(row.get("question_id"), str) and row["question_id"].isdecimal():
            row["question_id"] = int(row["question_id"])  # the evaluation servers require integer ids
        yield benchmark_row.read_entry(row, options.id_offset + number, f"{path}: row {number}", add_layout)


def _get_image_source(image: Any, directory: Path) -> Path | bytes | None:
    if isinstance(image, dict):
        image = image.get("bytes") or image.get("path")
    if isinstance(image, str):
        return directory / image
    return image if isinstance(image, bytes) else None


def _read_parquet(path: Path) -> Iterator[dict[str, Any]]:
    with require_extra("parquet"):
        import pyarrow
        import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(_READ_BATCH_SIZE):
                yield from batch.to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path}: not a valid parquet file: {str(error).splitlines()[0]}") from None
