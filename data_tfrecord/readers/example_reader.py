"""Converts the rows of input files to complete, validated examples."""

import logging
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

from data_tfrecord.errors import ExampleError, InputError, SetupError
from data_tfrecord.example import Example, has_text
from data_tfrecord.raw_example import RawExample
from data_tfrecord.readers import formats
from data_tfrecord.readers.feature_extractor import FeatureExtractor
from data_tfrecord.readers.options import (
    AuxiliaryPaths,
    BlankCellPolicy,
    PageSelection,
    ReadOptions,
    RequiredField,
)
from data_tfrecord.readers.page_selection import select_labelled_page
from data_tfrecord.readers.unread_text import format_unread_text_warning, has_much_unread_text

_QUESTION_ATTRIBUTES = ("question", "answers", "question_id", "field_name")


def read_examples(
    paths: Iterable[Path | str] | Path | str,
    required_fields: Collection[RequiredField] = (),
    features: Collection[str] | None = None,
    *,
    read_images: bool = True,
    ocr_language: str | None = None,
    blank_cells: BlankCellPolicy | None = None,
    page_selection: PageSelection | None = None,
    auxiliary_paths: AuxiliaryPaths | None = None,
    select: Callable[[Example], bool] | None = None,
    on_invalid: Callable[[ExampleError], None] | None = None,
) -> Iterator[Example]:
    """Read examples lazily, in the order of `paths` and of their rows.

    A document yields one example per field, and its image is read once. A default `question_id` is the line
    number; in a later file, numbering continues from the highest id so far.

    Args:
        paths: Files or records directories, or a single one.
        required_fields: What each example must have: "question", "answers", or "layout" (words, objects or
            an image). With "answers", unlabelled fields of documents are skipped.
        features: What to compute, usually a model's `features`. Stored features are always returned.
            The object detector runs if this is None or contains `OBJECTS_FEATURE`.
        read_images: If False, images and OCR files are not read, so examples may lack their words.
        ocr_language: The language of the OCR model.
        blank_cells: Whether a blank label cell of a table is "unlabelled", or "absent" from the page.
            If None, ambiguous blank cells are rejected.
        page_selection: The policy for a multi-page file whose row has no `page`. "labelled" takes the page
            that contains the answer, which is only valid for training. "all" yields consecutive examples
            with the same `question_id`, one per page. If None, the row is rejected.
        auxiliary_paths: Files that complete the examples.
        select: A filter, which receives each example before its image is read.
        on_invalid: Called with the error of each invalid example, in row order, instead of raising it.

    Raises:
        InputError: If a file is unreadable or empty, or if an example is invalid and `on_invalid` is None.
    """
    for name, value, choices in (
        ("blank_cells", blank_cells, BlankCellPolicy),
        ("page_selection", page_selection, PageSelection),
    ):
        if value not in (None, *get_args(choices)):
            raise SetupError(f"`{name}` must be one of {get_args(choices)}. Received: {name}={value!r}")
    options = ReadOptions(required_fields, read_images, blank_cells, auxiliary_paths or AuxiliaryPaths())
    extractor = None
    if read_images:
        extractor = FeatureExtractor(features, ocr_language=ocr_language, auxiliary_paths=auxiliary_paths)
    reader = _ExampleReader(options, extractor, page_selection, select)
    unread_image_ids: dict[str, None] = {}
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        for result in reader.read_file(Path(path)):
            if isinstance(result, Example):
                if has_much_unread_text(result.unread_region_count, result.word_count):
                    unread_image_ids[result.image_id] = None
                yield result
            elif on_invalid is None:
                raise result
            else:
                on_invalid(result)
    if unread_image_ids:
        warning = format_unread_text_warning(next(iter(unread_image_ids)), len(unread_image_ids))
        logging.getLogger(__name__).warning("Warning: %s", warning)


def validate_required_fields(example: Example, required_fields: Collection[RequiredField]) -> None:
    """Raise `InputError` if `example` lacks a question or answers that `required_fields` lists."""
    if "question" in required_fields and not example.question.strip():
        raise InputError(f"{example.source_location}: 'question' is missing")
    if "answers" in required_fields and not example.answers:
        raise InputError(f"{example.source_location}: 'answers' is missing")


@dataclass
class _ExampleReader:
    """Holds the state that the files of one `read_examples` call share."""

    options: ReadOptions
    extractor: FeatureExtractor | None
    page_selection: PageSelection | None
    select: Callable[[Example], bool] | None
    id_locations: dict[str, str] = field(default_factory=dict)
    max_id: int = 0

    def read_file(self, path: Path) -> Iterator[Example | ExampleError]:
        # Training streams a records directory as it is, so skipping an example there would not exclude it.
        skips_unlabelled = self.options.blank_cells == "unlabelled" and not path.is_dir()
        row_count = valid_row_count = 0
        has_answer = False
        for row in formats.read_rows(path, replace(self.options, id_offset=self.max_id)):
            row_count += 1
            row_id = row.question_id if isinstance(row, ExampleError) else row.example.question_id
            if isinstance(row_id, int):
                self.max_id = max(self.max_id, row_id)
            if isinstance(row, ExampleError):
                yield row
                continue
            valid_row_count += 1
            has_answer |= any(map(has_text, (row.example.answers, *(row.fields or {}).values())))
            yield from self._read_row(row, skips_unlabelled=skips_unlabelled or row.fields is not None)
        if not row_count:
            raise InputError(f"{path}: contains no examples")
        if "answers" in self.options.required_fields and valid_row_count and not has_answer:
            raise InputError(f"{path}: every answer is empty; label it, or join it to a file with answers")

    def _read_row(self, row: RawExample, *, skips_unlabelled: bool) -> Sequence[Example | ExampleError]:
        questions = [row.example]
        try:
            questions = row.expand_questions()
            if skips_unlabelled and "answers" in self.options.required_fields:
                questions = [question for question in questions if question.answers]
            for question in questions:
                self._validate_question(question, row)
            questions = list(filter(self.select, questions)) if self.select else questions
            if not questions or self.extractor is None:
                return questions
            return self._complete_questions(questions, row, self.extractor)
        except SetupError:
            raise
        except InputError as error:
            return [
                ExampleError(str(error), question.question_id, question.question, question.field_name)
                for question in questions
            ]

    def _validate_question(self, example: Example, row: RawExample) -> None:
        location, key = example.source_location, str(example.question_id)
        validate_required_fields(example, self.options.required_fields)
        if "layout" in self.options.required_fields and not row.has_layout:
            raise InputError(f"{location}: has none of 'image', 'ocr' and 'objects'")
        if key in self.id_locations:
            raise InputError(f"{location}: question_id {key} is repeated from {self.id_locations[key]}")
        self.id_locations[key] = location

    def _complete_questions(
        self, questions: list[Example], row: RawExample, extractor: FeatureExtractor
    ) -> list[Example]:
        pages = extractor.extract_pages(row) if self.page_selection else [extractor.extract_layout(row)]
        examples = []
        for question in questions:
            values = {name: getattr(question, name) for name in _QUESTION_ATTRIBUTES}
            layouts = [select_labelled_page(pages, question)] if self.page_selection == "labelled" else pages
            for layout in layouts:
                examples.append(extractor.add_parse(replace(layout, **values) if row.fields else layout))
        return examples
