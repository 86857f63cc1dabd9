"""Recognize the words in lines of text with one or more of Tesseract's language packs."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from data_tfrecord.extractors.line_crops import LineCrop
from data_tfrecord.extractors.tesseract_cli import run_tesseract
from data_tfrecord.extractors.text_recognition import RecognizedLine, Word

_SINGLE_LINE_MODE = "7"
_MAX_IMAGE_WIDTH = 32_000  # Tesseract's coordinates have 16 bits


@dataclass(frozen=True)
class TesseractRecognizer:
    """A thread-safe recognizer for `language`, which is a Tesseract code such as "rus" or "rus+eng"."""

    language: str

    def recognize_lines(self, crops: Sequence[LineCrop]) -> list[RecognizedLine]:
        """Recognize all `crops` in one process, as the pages of a TIFF."""
        if not crops:
            return []
        images = [Image.fromarray(_convert_to_dark_text(crop)[:, :_MAX_IMAGE_WIDTH]) for crop in crops]
        images[0].save(tiff := io.BytesIO(), "TIFF", save_all=True, append_images=images[1:])
        options = ("-l", self.language, "--psm", _SINGLE_LINE_MODE, "-c", "tessedit_create_tsv=1")
        output = run_tesseract("stdin", "stdout", *options, stdin=tiff.getvalue())
        line_words: list[list[Word]] = [[] for _ in crops]
        for row in csv.DictReader(io.StringIO(output), delimiter="\t", quoting=csv.QUOTE_NONE):
            if text := (row["text"] or "").strip():
                left = int(row["left"])
                word = Word(text, left, left + int(row["width"]), float(row["conf"]) / 100)
                line_words[int(row["page_num"]) - 1].append(word)
        return [
            RecognizedLine(crop, words, has_skipped_glyphs=crop.width > _MAX_IMAGE_WIDTH)
            for crop, words in zip(crops, line_words, strict=True)
        ]


def _convert_to_dark_text(crop: LineCrop) -> np.ndarray:
    gray = np.asarray(Image.fromarray(crop.pixels).convert("L"))
    is_light_text = crop.foreground_mask.any() and gray[crop.foreground_mask].mean() > gray.mean()
    return 255 - gray if is_light_text else gray
