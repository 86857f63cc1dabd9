"""Read, validate and split the training and validation data of a run."""

import sys
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import starmap
from pathlib import Path

from data_tfrecord.dependency_parse import PARSE_FEATURE
from data_tfrecord.errors import InputError
from data_tfrecord.example import Example
from data_tfrecord.progress import create_progress_bar
from data_tfrecord.readers import BlankCellPolicy, read_examples
from data_tfrecord.records import Records, write_records
from ssgn_tf.config import ModelConfig
from ssgn_tf.training.alignment import (
    add_printed_answer,
    apply_alignment,
    format_unaligned_label,
    iter_alignments,
)
from ssgn_tf.training.dataset_index import DatasetIndex


@dataclass(frozen=True)
class ReadingOptions:
    """The arguments of `read_examples` that the user chooses."""

    blank_cells: BlankCellPolicy | None = None
    ocr_language: str | None = None


@dataclass(frozen=True)
class TrainingData:
    """The records of a run.

    Attributes:
        sources: The training records, which may include held-out images.
        held_out_images: The `image_id` values in `sources` that are not trained on.
        example_count: The number of training examples, without the held-out ones.
        validation: The validation records. Their labels are never replaced.
        digest: A digest of every example and of their order.
    """

    sources: Sequence[Records]
    held_out_images: frozenset[str]
    example_count: int
    validation: Records
    digest: bytes

    def iter_examples(self) -> Iterator[Example]:
        """Yield the training examples."""
        return (
            example
            for example in _iter_examples(self.sources)
            if example.image_id not in self.held_out_images
        )

    def get_feature_source(self) -> str:
        """Return the name of the extractor of the data's appearance features, or the empty string."""
        names = {records.manifest.feature_source for records in (*self.sources, self.validation)} - {""}
        if len(names) > 1:
            raise InputError(
                f"the data's features come from different extractors: {', '.join(sorted(names))}"
            )
        return "".join(names)


def load_training_data(
    config: ModelConfig,
    training_paths: Sequence[Path],
    validation_path: Path | None,
    temporary_directory: Path,
    options: ReadingOptions,
) -> TrainingData:
    """Validate the data, and convert files to records.

    Args:
        config: The run's config.
        training_paths: Records directories or files.
        validation_path: A records directory or a file. Without it, some training images are held out.
        temporary_directory: Where to write records. It must outlive the result.
        options: How to read files.
    """
    index = DatasetIndex()
    sources = [
        _load_records(config, path, temporary_directory / f"train-{number}", index, options)
        for number, path in enumerate(training_paths)
    ]
    digest, held_out_images = index.hash.digest(), frozenset[str]()
    validation_directory = temporary_directory / "validation"
    if validation_path is None:
        held_out_images = index.select_held_out_images(config.train.hold_out)
        held_out_examples = (
            example for example in _iter_examples(sources) if example.image_id in held_out_images
        )
        renumbered = (
            replace(example, question_id=number) for number, example in enumerate(held_out_examples)
        )
        validation = write_records(renumbered, validation_directory)
    else:
        validation_index = DatasetIndex()
        validation = _load_records(config, validation_path, validation_directory, validation_index, options)
        index.validate_no_overlap(validation_index)
        digest += validation_index.hash.digest()
    if config.train.metric == "consistency" and not any(
        example.group_id for example in validation.examples()
    ):
        raise InputError("train.metric: consistency needs validation questions with a group_id")
    example_count = sum(
        count for image_id, count in index.question_counts.items() if image_id not in held_out_images
    )
    data = TrainingData(sources, held_out_images, example_count, validation, digest)
    if config.aligns_labels:
        examples = starmap(add_printed_answer, iter_alignments(config, validation.examples()))
        data = replace(data, validation=write_records(examples, temporary_directory / "aligned-validation"))
        return _align_training_labels(config, data, index.source_locations, temporary_directory / "aligned")
    return data


def _iter_examples(sources: Sequence[Records]) -> Iterator[Example]:
    return (example for records in sources for example in records.examples())


def _load_records(
    config: ModelConfig, path: Path, output_directory: Path, index: DatasetIndex, options: ReadingOptions
) -> Records:
    def iter_validated_examples() -> Iterator[Example]:
        examples = read_examples(
            [path],
            ["question", "answers"],
            config.features,
            blank_cells=options.blank_cells,
            ocr_language=options.ocr_language,
            page_selection="labelled",
        )
        for example in create_progress_bar(f"Reading {path.name}", examples):
            _validate_features(config, example)
            index.add(example)
            yield example

    records = Records(path) if path.is_dir() else None
    if records is None or (PARSE_FEATURE in config.features and not records.manifest.parsed):
        records = write_records(iter_validated_examples(), output_directory)
    else:
        deque(iter_validated_examples(), 0)
    index.hash.update(bytes(str([shard.examples for shard in records.manifest.shards]), "ascii"))
    return records


def _validate_features(config: ModelConfig, example: Example) -> None:
    for name, expected_dim in config.feature_dims.items():
        regions = example.ocr if name.startswith("ocr") else example.objects
        rows = example.features.get(name)
        if len(regions) and rows is None:
            raise InputError(f"{example.source_location}: no {name} features, which the config's inputs need")
        if rows is not None and len(rows) and rows.shape[1] != expected_dim:
            raise InputError(
                f"{example.source_location}: {name} has dimension {rows.shape[1]}; expected {expected_dim}"
            )


def _align_training_labels(
    config: ModelConfig, data: TrainingData, source_locations: Sequence[str], output_directory: Path
) -> TrainingData:
    """Write the training examples with aligned labels, and list the labels that could not be aligned."""

    def iter_aligned_examples() -> Iterator[Example]:
        alignments = iter_alignments(config, _iter_examples(data.sources))
        progress_bar = create_progress_bar("Aligning labels", alignments, total=len(source_locations))
        for (example, alignment), location in zip(progress_bar, source_locations, strict=True):
            aligned_example = apply_alignment(config, example, alignment)
            if aligned_example is None and alignment is not None:
                line = format_unaligned_label(replace(example, source_location=location), alignment)
                print(f"Not trained on: {line}", file=sys.stderr)
            elif aligned_example is not None and example.image_id not in data.held_out_images:
                yield aligned_example

    records = write_records(iter_aligned_examples(), output_directory)
    if not len(records):
        raise InputError("none of the training labels is on its page; check the labels that are listed above")
    return replace(data, sources=[records], held_out_images=frozenset(), example_count=len(records))
