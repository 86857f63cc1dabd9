"""Typesetting of generated documents: converts text to words with boxes."""

import math
from random import Random
from typing import Any, Literal

from data_tfrecord.synthetic.ocr_errors import OcrErrorModel

Alignment = Literal["left", "center", "right"]

# The fraction of a line's width that lies to the left of its column.
ALIGNMENT_FRACTIONS: dict[Alignment, float] = {"left": 0, "center": 0.5, "right": 1}

_LINE_HEIGHT = 20
_MARGIN = 40


class PageLayout:
    """A page that is filled from top to bottom. Columns are counted in characters.

    Args:
        rng: The source of randomness.
        column_count: The width of the text area.
        ocr_errors: Misreads all text that is added.

    Attributes:
        row: The current line. Callers advance it.
    """

    def __init__(self, rng: Random, column_count: int, ocr_errors: OcrErrorModel) -> None:
        self._rng, self.column_count, self.row = rng, column_count, 0.0
        self.ocr_errors = ocr_errors
        self._character_width = _LINE_HEIGHT * rng.uniform(0.42, 0.7)
        self._line_pitch = _LINE_HEIGHT * rng.uniform(1.1, 1.8)
        self._words: list[tuple[str, list[float]]] = []

    def add_text(
        self, text: str, column: float, row_offset: float = 0, *, align: Alignment = "left", scale: float = 1
    ) -> None:
        """Typeset `text` at `column`, `row_offset` lines below the current line. It may have line breaks."""
        for line_index, line in enumerate(self.ocr_errors.misread_text(text).splitlines()):
            start = column - scale * len(line) * ALIGNMENT_FRACTIONS[align]
            left = max(start, 0) * self._character_width
            bottom = (self.row + row_offset + line_index) * self._line_pitch + _LINE_HEIGHT
            for word in line.split():
                width = len(word) * self._character_width * scale
                self._words.append((word, [left, bottom - _LINE_HEIGHT * scale, left + width, bottom]))
                left += width + self._character_width * scale * 0.8

    def add_specks(self, count: int) -> None:
        """Scatter up to `count` meaningless words over the parts of the page that are far from any text."""
        rng = self._rng
        for _ in range(count):
            text, size = self.ocr_errors.generate_speck(), _LINE_HEIGHT * rng.uniform(0.4, 1.3)
            left = rng.uniform(0, self.column_count * self._character_width)
            top = rng.uniform(0, (self.row + 1) * self._line_pitch)
            box = [left, top, left + len(text) * size / 2, top + size]
            if not any(_is_near(box, other_box) for _, other_box in self._words):
                self._words.append((text, box))

    def to_mapping(self) -> dict[str, Any]:
        """Return `width`, `height` and `ocr` of the example format, with the skew and jitter of a scan."""
        rng = self._rng
        slope = math.tan(math.radians(rng.choice([0, 0, rng.gauss(0, 0.8)])))
        jitter = rng.choice([0.3, 1, 2])
        top_margin = _MARGIN + abs(slope) * self.column_count * self._character_width
        entries = []
        for text, (left, top, right, bottom) in self._words:
            shift = top_margin + slope * left
            edges = (left + _MARGIN, top + shift, right + _MARGIN, bottom + shift)
            entries.append((text, [max(round(edge + rng.uniform(-jitter, jitter)), 0) for edge in edges]))
        width = (
            max(self.column_count * self._character_width + _MARGIN, *(box[2] for _, box in entries))
            + _MARGIN
        )
        height = max(box[3] for _, box in entries) * rng.choice([1, 1, rng.uniform(1, 2)]) + _MARGIN
        ocr = [{"text": text, "box": box} for text, box in entries]
        return {"width": round(width), "height": round(height), "ocr": ocr}


def _is_near(first: list[float], second: list[float]) -> bool:
    horizontal_gap = max(first[0] - second[2], second[0] - first[2])
    return horizontal_gap < 2 * _LINE_HEIGHT and max(first[1] - second[3], second[1] - first[3]) < 0
