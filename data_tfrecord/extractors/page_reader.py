"""Read the words of an image or a PDF page, from its text layer, by OCR, or both."""

import math
import threading
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from data_tfrecord.boxes import rescale_boxes
from data_tfrecord.errors import require_extra
from data_tfrecord.example import Regions
from data_tfrecord.extractors import image_decoding, pdf_pages, tesseract_cli
from data_tfrecord.extractors.page_text import PageText

if TYPE_CHECKING:
    from data_tfrecord.extractors.ocr_engine import OcrEngine

_ENGINE_LOCK = threading.Lock()
_ENGINES_BY_LANGUAGE: dict[str | None, OcrEngine] = {}


class PageReader:
    """A thread-safe reader of pages, which loads the OCR models on first use. All readers share them.

    Args:
        ocr_language: Tesseract language codes such as "rus" or "rus+eng", or None for the default OCR.

    Raises:
        SetupError: If `ocr_language` is set, and Tesseract or one of the languages is not installed.
    """

    def __init__(self, ocr_language: str | None = None) -> None:
        if ocr_language is not None:
            tesseract_cli.validate_language(ocr_language)
        self._ocr_language = ocr_language

    @cached_property
    def ocr_source(self) -> str:
        """The names and versions of the OCR programs, with the language if one is set."""
        with require_extra("photos"):
            source = f"rapidocr-{version('rapidocr')}"
        if self._ocr_language:
            source += f"+tesseract-{tesseract_cli.get_version()}-{self._ocr_language}"
        return source

    def read_page(self, source: Path | bytes, page: int, size: tuple[int, int]) -> PageText:
        """Read page number `page` of `source`, with boxes in the pixels of an image of `size`."""
        data = image_decoding.read_bytes(source)
        if not pdf_pages.is_pdf(data):
            return self._run_ocr(image_decoding.load_image(source, page), size, Regions())
        with image_decoding.open_pdf_page(source, data, page) as pdf_page:
            from data_tfrecord.extractors.pdf_text import read_text_layer  # requires the `photos` extra

            text_layer = read_text_layer(pdf_page, size)
            if not text_layer.unread_region_count and not pdf_pages.has_graphics(pdf_page):
                return text_layer
            image = pdf_pages.render_page_for_ocr(pdf_page)
        return _merge_texts(text_layer, self._run_ocr(image, size, text_layer.words))

    def _run_ocr(self, image: Image.Image, size: tuple[int, int], text_layer_words: Regions) -> PageText:
        # ST-VQA distributes square copies of its images, and declares their original sizes.
        if not math.isclose(image.width / image.height, size[0] / size[1], rel_tol=0.02):
            scale = math.sqrt(math.prod(image.size) / math.prod(size))
            image = image.resize((max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)))
        text = self._get_engine().read_image(image, rescale_boxes(text_layer_words.boxes, size, image.size))
        words = replace(text.words, boxes=rescale_boxes(text.words.boxes, image.size, size))
        return replace(text, words=words, source=self.ocr_source)

    def _get_engine(self) -> OcrEngine:
        with require_extra("photos"), _ENGINE_LOCK:
            from data_tfrecord.extractors.ocr_engine import OcrEngine

            if self._ocr_language not in _ENGINES_BY_LANGUAGE:
                _ENGINES_BY_LANGUAGE[self._ocr_language] = OcrEngine(self._ocr_language)
            return _ENGINES_BY_LANGUAGE[self._ocr_language]


def _merge_texts(text_layer: PageText, ocr_text: PageText) -> PageText:
    """Concatenate the words. The input with more words determines `rotation` and `source`.

    `unread_region_count` is that of `ocr_text`, because OCR also covers the text layer's undecodable words.
    """
    words = Regions(
        text_layer.words.texts + ocr_text.words.texts,
        np.concatenate([text_layer.words.boxes, ocr_text.words.boxes]),
    )
    primary_text = max(ocr_text, text_layer, key=lambda text: len(text.words))
    return replace(primary_text, words=words, unread_region_count=ocr_text.unread_region_count)
