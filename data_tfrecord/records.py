"""A records directory: TFRecord shards and a manifest.

A record is the `tf.train.Example` of a question. Because feature rows are large, consecutive questions about
an image with features are stored in a single record. Each additional question is a serialized message under
`more_questions`, and appending it to the record's bytes gives that question's own `tf.train.Example`.
"""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import pydantic
import tensorflow as tf

from data_tfrecord.errors import InputError
from data_tfrecord.example import Example
from data_tfrecord.storage import atomic, proto
from data_tfrecord.storage.manifest import Manifest

MAX_SHARD_BYTES = 64 << 20
MAX_SHARD_EXAMPLES = 4096
MORE_QUESTIONS_KEY = "more_questions"
_MAX_QUESTIONS_PER_RECORD = 16


class Shard(pydantic.BaseModel):
    """A TFRecord file's name, its number of examples, and its size in bytes."""

    name: Annotated[str, pydantic.Field(pattern=r"^[\w-]+\.tfrecord$")]
    examples: int
    size: int


class RecordsManifest(Manifest):
    """The manifest of a records directory.

    Attributes:
        shards: The TFRecord files, in order.
        feature_widths: The dimension of each stored feature tensor.
        feature_source: The name of the extractor of the appearance features, if it is known.
        ocr_sources: The names of the OCR engines that produced the words.
        parsed: Whether every question has a dependency parse.
    """

    FILE = "manifest.json"
    KIND = "records"
    VERSION = 1

    shards: list[Shard]
    feature_widths: dict[str, int]
    feature_source: str = ""
    ocr_sources: list[str] = pydantic.Field(default_factory=list)
    parsed: bool = True

    def update_from_example(self, example: Example) -> Example:
        """Record the features and sources of `example`, and return it.

        Raises:
            InputError: If its feature dimensions or its feature source differ from an earlier example's.
        """
        for name, rows in example.features.items():
            if len(rows) and self.feature_widths.setdefault(name, rows.shape[1]) != rows.shape[1]:
                raise InputError(
                    f"{example.source_location}: {name} has dimension {rows.shape[1]}, "
                    f"but {self.feature_widths[name]} in earlier examples"
                )
        self.feature_source = self.feature_source or example.feature_source
        if example.feature_source not in ("", self.feature_source):
            raise InputError(
                f"{example.source_location}: feature_source is {example.feature_source!r}, "
                f"but {self.feature_source!r} in earlier examples"
            )
        if example.ocr_source and example.ocr_source not in self.ocr_sources:
            self.ocr_sources.append(example.ocr_source)
        self.parsed &= bool(example.parse)
        return example


class Records:
    """An opened records directory. Its length is the number of examples.

    Args:
        directory: A directory from `write_records` or `ssgn prepare`.

    Raises:
        InputError: If a shard is missing, or its size differs from the manifest's.
    """

    def __init__(self, directory: Path | str) -> None:
        self.directory = Path(directory)
        self.manifest = RecordsManifest.read(self.directory)
        for shard, path in zip(self.manifest.shards, self.paths, strict=True):
            if not path.is_file():
                raise InputError(f"{path}: this shard is missing")
            if path.stat().st_size != shard.size:
                intact_record_count = sum(1 for _ in _read_shard(path))
                raise InputError(
                    f"{path}: record {intact_record_count + 1}: truncated or modified: "
                    f"the file has {path.stat().st_size:,} bytes, but the manifest lists {shard.size:,}"
                )

    def __len__(self) -> int:
        return sum(shard.examples for shard in self.manifest.shards)

    @property
    def paths(self) -> list[Path]:
        """The paths of the shards, in order."""
        return [self.directory / shard.name for shard in self.manifest.shards]

    def examples(self) -> Iterator[Example]:
        """Yield the examples in the order in which they were written."""
        for path in self.paths:
            for record_number, record in enumerate(_read_shard(path), 1):
                message = tf.train.Example.FromString(record)
                for question in (b"", *message.features.feature[MORE_QUESTIONS_KEY].bytes_list.value):
                    message.MergeFromString(question)
                    yield proto.from_message(message, f"{path}: record {record_number}")


def _read_shard(path: Path) -> Iterator[bytes]:
    record_number = 1
    try:
        for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
            yield record
            record_number += 1
    except tf.errors.DataLossError:
        raise InputError(
            f"{path}: record {record_number}: truncated or corrupt; prepare the records again"
        ) from None


def write_records(examples: Iterable[Example], directory: Path | str) -> Records:
    """Write a records directory atomically.

    Args:
        examples: The examples, which are consumed as a stream.
        directory: The output directory. It must be new, be empty, or contain only records, which it replaces.

    Returns:
        The new records.
    """
    directory = Path(directory)
    atomic.validate_output(directory, contains_only_records, is_directory=True)
    manifest = RecordsManifest(version=RecordsManifest.VERSION, shards=[], feature_widths={})
    with atomic.write_atomically(directory) as temporary_path:
        temporary_path.mkdir()
        records = _encode_records(map(manifest.update_from_example, examples))
        manifest.shards = [
            _write_shard(
                temporary_path / f"shard-{index:05}.tfrecord", itertools.chain([first_record], records)
            )
            for index, first_record in enumerate(records)
        ]
        manifest.write(temporary_path)
        # Writing can take hours, and a file that was added in that time must not be deleted.
        atomic.validate_output(directory, contains_only_records, is_directory=True)
    return Records(directory)


def contains_only_records(directory: Path) -> bool:
    """Return whether every file in `directory` is listed in its manifest, which must be valid."""
    expected_names = {RecordsManifest.FILE, *(shard.name for shard in RecordsManifest.read(directory).shards)}
    return all(path.name in expected_names for path in directory.iterdir())


def _encode_records(examples: Iterable[Example]) -> Iterator[tuple[bytes, int]]:
    """Yield each serialized record with its number of questions."""
    for _, group in itertools.groupby(examples, _get_record_key):
        for first_example in group:
            message = proto.to_record_message(first_example)
            more_questions = [
                proto.to_question_message(example).SerializeToString(deterministic=True)
                for example in itertools.islice(group, _MAX_QUESTIONS_PER_RECORD - 1)
            ]
            message.features.feature[MORE_QUESTIONS_KEY].bytes_list.value.extend(more_questions)
            yield message.SerializeToString(deterministic=True), 1 + len(more_questions)


def _get_record_key(example: Example) -> object:
    """Consecutive examples with equal keys can be stored in the same record."""
    if not example.features:
        return object()
    # An empty field name is not stored, so merging it would not clear the previous question's.
    metadata = [bool(example.field_name), example.ocr_source, example.feature_source]
    metadata += [getattr(example, key) for key in proto.PAGE_METADATA_KEYS]
    return example.image_id, example.width, example.height, metadata, example.ocr, example.objects


def _write_shard(path: Path, records: Iterator[tuple[bytes, int]]) -> Shard:
    example_count = byte_count = 0
    with tf.io.TFRecordWriter(str(path)) as writer:
        for record, question_count in records:
            writer.write(record)
            example_count += question_count
            byte_count += len(record)
            if byte_count >= MAX_SHARD_BYTES or example_count >= MAX_SHARD_EXAMPLES:
                break
    return Shard(name=path.name, examples=example_count, size=path.stat().st_size)
