"""Completes a `RawExample` with its words, objects, features and dependency parse."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from data_tfrecord.dependency_parse import PARSE_FEATURE
from data_tfrecord.errors import InputError, prefix_errors
from data_tfrecord.example import OBJECTS_FEATURE, Example
from data_tfrecord.extractors.conllu_file import ParseFile
from data_tfrecord.extractors.dependency_parser import parse_question
from data_tfrecord.extractors.fasttext_vectors import WordVectors
from data_tfrecord.raw_example import RawExample
from data_tfrecord.readers import image_files
from data_tfrecord.readers.ocr import loader
from data_tfrecord.readers.options import AuxiliaryPaths

if TYPE_CHECKING:
    from data_tfrecord.extractors.image_features import ImageFeatureExtractor


class FeatureExtractor:
    """Computes what a model needs and a row does not give. The image models are loaded on first use.

    Args:
        features: A model's `features`. The object detector runs if this is None or contains
            `OBJECTS_FEATURE`.
        ocr_language: The language of the OCR model.
        auxiliary_paths: The fastText model, CoNLL-U file and image cache to use.
    """

    def __init__(
        self,
        features: Collection[str] | None,
        *,
        ocr_language: str | None = None,
        auxiliary_paths: AuxiliaryPaths | None = None,
    ) -> None:
        paths = auxiliary_paths or AuxiliaryPaths()
        self._appearance_features = {name for name in features or () if name.endswith("_appearance")}
        self._detects_objects = (
            features is None or OBJECTS_FEATURE in features or "object_appearance" in features
        )
        self._parses_questions = PARSE_FEATURE in (features or ())
        self._ocr_language = ocr_language
        self._cache_directory = paths.image_cache
        self._word_vectors = WordVectors(paths.fasttext) if paths.fasttext else None
        self._parse_file = ParseFile(paths.conllu) if paths.conllu else None

    def __call__(self, row: RawExample) -> Example:
        """Return the complete example for a row with one question and one page."""
        return self.add_parse(self.extract_layout(row))

    def extract_pages(self, row: RawExample) -> list[Example]:
        """Return `extract_layout` of the page that `row` names, or else of every page of its file."""
        page_numbers = self.list_page_numbers(row)
        if len(page_numbers) == 1:
            return [self.extract_layout(row)]
        return [self.extract_layout(row.with_page(number)) for number in page_numbers]

    def list_page_numbers(self, row: RawExample) -> list[int]:
        """Return the 1-based numbers of the pages that `row` refers to, without running OCR."""
        example = row.example
        with prefix_errors(example.source_location):
            if not example.page and row.ocr_path:
                return sorted(loader.read_ocr_file(row.ocr_path).pages)
            if not example.page and example.image and not row.has_words:
                return list(range(1, image_files.count_pages(example.image.source) + 1))
        return [example.page or 1]

    def extract_layout(self, row: RawExample) -> Example:
        """Return `row.example` with the words, objects and region features of its page."""
        example = row.example
        with prefix_errors(example.source_location):
            if row.ocr_path:
                example = _add_ocr_file(example, row.ocr_path)
            if example.image and (not row.has_words or self._appearance_features - example.features.keys()):
                example = self._image_extractor.extract(
                    example,
                    read_words=not row.has_words,
                    detect_objects=self._detects_objects and not row.has_objects,
                    appearance=self._appearance_features,
                )
            if self._word_vectors:
                features = {
                    **example.ocr.features,
                    "fasttext": self._word_vectors.get_vectors(example.ocr.texts),
                }
                example = replace(example, ocr=replace(example.ocr, features=features))
        return example

    def add_parse(self, example: Example) -> Example:
        """Return `example` with the dependency parse of its question, if the model needs one."""
        with prefix_errors(example.source_location):
            if self._parse_file:
                return replace(example, parse=self._parse_file.get_parse(example))
            if self._parses_questions and not example.parse:
                return replace(example, parse=parse_question(example.question))
        return example

    @cached_property
    def _image_extractor(self) -> ImageFeatureExtractor:
        from data_tfrecord.extractors.image_features import ImageFeatureExtractor  # slow to import

        return ImageFeatureExtractor(self._cache_directory, ocr_language=self._ocr_language)


def _add_ocr_file(example: Example, path: Path) -> Example:
    document = loader.read_ocr_file(path)
    with prefix_errors(path):
        page = document.get_page(example.page)
        size = (example.width, example.height) if example.width and example.height else page.size
    size = size or (image_files.get_image_size(example.image) if example.image else None)
    with prefix_errors(path):
        if size is None and page.is_blank:
            size = 0, 0
        if size is None:
            raise InputError(
                "does not state the page's size: its example needs 'image', or 'width' and 'height'"
            )
        source = example.ocr_source or document.source
        return replace(example, ocr=page.to_regions(size), width=size[0], height=size[1], ocr_source=source)
