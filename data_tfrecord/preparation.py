"""Conversion of input files to a records directory. An interrupted conversion reuses its image features."""

import json
import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Literal

from data_tfrecord.errors import InputError
from data_tfrecord.example import Example
from data_tfrecord.progress import create_progress_bar
from data_tfrecord.readers import AuxiliaryPaths, BlankCellPolicy, read_examples, validate_required_fields
from data_tfrecord.records import Records, contains_only_records, write_records
from data_tfrecord.split import SplitGroups, is_validation
from data_tfrecord.storage import atomic, user_cache

Split = Literal["all", "train", "val"]


@dataclass
class PreparationSummary:
    """Counts of the examples that `prepare_records` wrote or skipped.

    Attributes:
        example_count: The examples written.
        wordless_count: The examples written that have no OCR words.
        unlabelled_count: The unlabelled fields and table rows that were skipped.
        invalid_count: The invalid examples that were skipped.
    """

    example_count: int = 0
    wordless_count: int = 0
    unlabelled_count: int = 0
    invalid_count: int = 0


def prepare_records(
    input_paths: Sequence[Path],
    output_directory: Path,
    *,
    auxiliary_paths: AuxiliaryPaths,
    features: Collection[str] = (),
    split: Split = "all",
    validation_fraction: float = 0.1,
    ocr_language: str | None = None,
    blank_cells: BlankCellPolicy | None = None,
    skip_invalid: bool = False,
    overwrite: bool = False,
) -> tuple[Records, PreparationSummary]:
    """Read `input_paths` and write their examples as records.

    An example needs a question only if it has answers. If the input has labels, its unlabelled fields are
    skipped, as in training.

    Args:
        input_paths: Files or records directories.
        output_directory: The records directory to write.
        auxiliary_paths: As for `read_examples`.
        features: As for `read_examples`.
        split: The split to write. `SplitGroups` defines which examples stay together.
        validation_fraction: The expected fraction of groups in the "val" split.
        ocr_language: As for `read_examples`.
        blank_cells: As for `read_examples`.
        skip_invalid: List invalid examples in `get_rejects_path(output_directory)` instead of raising.
        overwrite: Allow `output_directory` to be an input.

    Returns:
        The records, and the counts of written and skipped examples.
    """
    rejects_path = get_rejects_path(output_directory)
    validate_output = partial(atomic.validate_output, inputs=input_paths, overwrite=overwrite)
    validate_output(output_directory, contains_only_records, is_directory=True)
    if skip_invalid:
        validate_output(rejects_path, _is_rejects_file)
    summary, errors = PreparationSummary(), list[InputError]()
    resume_cache_directory = _get_resume_cache_directory(output_directory)
    scan_examples = partial(_scan_examples, input_paths, auxiliary_paths.images, blank_cells)
    has_labels = cache(lambda: any(example.answers for example in scan_examples()))
    groups = SplitGroups()
    if split != "all":  # This needs a separate pass, because any of an image's rows can name its group.
        for example in scan_examples():
            groups.add(example)

    def is_selected(example: Example) -> bool:
        validate_required_fields(example, ["question"] if example.answers else [])
        is_held_out = is_validation(groups.get_group_id(example.image_id), validation_fraction)
        if split != "all" and is_held_out != (split == "val"):
            return False
        if not example.answers and (example.field_name or blank_cells == "unlabelled") and has_labels():
            summary.unlabelled_count += 1
            return False
        return True

    def iter_examples() -> Iterator[Example]:
        examples = read_examples(
            input_paths,
            features=features,
            ocr_language=ocr_language,
            blank_cells=blank_cells,
            page_selection="labelled" if split == "train" else None,
            auxiliary_paths=replace(
                auxiliary_paths, image_cache=auxiliary_paths.image_cache or resume_cache_directory
            ),
            select=is_selected,
            on_invalid=errors.append if skip_invalid else None,
        )
        with create_progress_bar("Preparing", examples) as progress_bar:
            for example in progress_bar:
                summary.example_count += 1
                summary.wordless_count += not example.ocr
                yield example
        if not summary.example_count:
            raise InputError(f"no example is valid: {errors[0]}" if errors else f"the {split} split is empty")

    records = write_records(iter_examples(), output_directory)
    summary.invalid_count = len(errors)
    if errors:
        atomic.write_text(rejects_path, "".join(json.dumps({"error": str(error)}) + "\n" for error in errors))
    elif rejects_path.is_file() and _is_rejects_file(rejects_path):
        rejects_path.unlink()
    shutil.rmtree(resume_cache_directory, ignore_errors=True)
    return records, summary


def get_rejects_path(output_directory: Path) -> Path:
    """Return the path of the JSON Lines file that lists the errors of skipped examples."""
    return Path(f"{os.path.normpath(output_directory)}.rejects.jsonl")


def _is_rejects_file(path: Path) -> bool:
    with path.open("rb") as file:
        return all(line.startswith(b'{"error": "') for line in file)


def _scan_examples(
    input_paths: Sequence[Path], image_directory: Path | None, blank_cells: BlankCellPolicy | None
) -> Iterator[Example]:
    """Read the examples without OCR or features. Invalid rows are reported by the pass that writes."""
    return read_examples(
        input_paths,
        read_images=False,
        blank_cells=blank_cells,
        auxiliary_paths=AuxiliaryPaths(images=image_directory),
        on_invalid=lambda _: None,
    )


def _get_resume_cache_directory(output_directory: Path) -> Path:
    """The cache outlives a failed run, so it is stored where it cannot be mistaken for partial output."""
    entry_name = user_cache.compute_entry_name(bytes(output_directory.resolve()))
    return user_cache.get_cache_directory() / "prepare" / entry_name
