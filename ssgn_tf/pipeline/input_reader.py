"""Reads an image, a PDF or given words into one question-less example per page."""

import io
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from PIL import Image

from data_tfrecord.errors import InputError, SetupError
from data_tfrecord.example import Example
from data_tfrecord.extractors.image_decoding import count_pages
from data_tfrecord.readers import AuxiliaryPaths, FeatureExtractor, build_raw_example

type ImageInput = str | os.PathLike[str] | bytes | Image.Image
type OcrInput = Sequence[Any] | str | os.PathLike[str]

_PNG_MODES = ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")
_NUMERIC_MODES = ("I", "I;16B", "F")  # converting these to RGB would clip them at 255


class InputReader:
    """Extracts the layout that a model requires. Instances with equal arguments share their OCR engine.

    Args:
        features: The model's `features`. Without any, only words are read.
        ocr_language: The language of the text in the images.
        fasttext: The fastText `.bin` file, for a model that requires one.
    """

    def __init__(
        self, features: Collection[str] = (), *, ocr_language: str | None = None, fasttext: Path | None = None
    ) -> None:
        self._arguments = frozenset(features), ocr_language, fasttext

    def read_pages(
        self,
        image: ImageInput | None = None,
        *,
        ocr: OcrInput | None = None,
        page: int | None = None,
        width: int | None = None,
        height: int | None = None,
        name: str | None = None,
    ) -> list[Example]:
        """See `QuestionAnsweringPipeline.read_pages`."""
        if image is None and ocr is None:
            raise InputError("`image` or `ocr` is required. Received: image=None, ocr=None")
        if page is not None and page < 1:
            raise InputError(f"`page` counts from 1. Received: page={page}")
        source = _convert_image(image)
        words = Path(ocr) if isinstance(ocr, str | os.PathLike) else ocr
        name = name or (str(source) if isinstance(source, Path) else "image" if source is not None else "ocr")
        extractor = _get_feature_extractor(*self._arguments)
        with _prefix_errors_once(name):
            if source is not None and words is None and page is not None:
                _validate_page(source, page)
            row = build_raw_example(source, ocr=words, page=page, width=width, height=height)
            pages = extractor.extract_pages(row)
        return [replace(layout, source_location=name) for layout in pages]

    def add_question(self, page: Example, question: str) -> Example:
        """Return `page` with `question`, and with its dependency parse if the model requires one."""
        return _get_feature_extractor(*self._arguments).add_parse(replace(page, question=question))


@lru_cache(maxsize=2)
def _get_feature_extractor(
    features: frozenset[str], ocr_language: str | None, fasttext: Path | None
) -> FeatureExtractor:
    if "ocr_fasttext" in features and fasttext is None:
        raise SetupError("the model requires fastText vectors; pass its .bin file with --fasttext")
    return FeatureExtractor(
        features, ocr_language=ocr_language, auxiliary_paths=AuxiliaryPaths(fasttext=fasttext)
    )


def _convert_image(image: ImageInput | None) -> Path | bytes | None:
    match image:
        case None:
            return None
        case bytes() | bytearray() | memoryview():
            return bytes(image)
        case str() | os.PathLike():
            return Path(image)
        case Image.Image():
            return _encode_image(image)
    raise InputError(f"`image` must be a path, bytes or a PIL image. Received: {type(image).__name__}")


def _encode_image(image: Image.Image) -> bytes:
    """Encode losslessly and without EXIF data, so that boxes refer to the pixels of `image`."""
    buffer = io.BytesIO()
    if image.mode in _NUMERIC_MODES:
        image.convert("F").save(buffer, "TIFF")
    else:
        (image if image.mode in _PNG_MODES else image.convert("RGBA")).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def _validate_page(source: Path | bytes, page: int) -> None:
    """The decoder validates `page` for multi-page files only."""
    page_count = None
    with suppress(InputError):  # One page of a file over the page limit is readable.
        page_count = count_pages(source)
    if page_count == 1 and page > 1:
        raise InputError(f"has only 1 page. Received: page={page}")


@contextmanager
def _prefix_errors_once(name: str) -> Iterator[None]:
    """Replace the locations that the row parser and the decoder each prepend with a single `name`."""
    try:
        yield
    except InputError as error:
        cause = re.sub(rf"^((input|image|{re.escape(name)}): )+", "", str(error))
        raise type(error)(cause if isinstance(error, SetupError) else f"{name}: {cause}") from None
