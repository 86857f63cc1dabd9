"""Read the words and boxes of a PDF page's text layer."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from pypdfium2 import raw as pdfium

from data_tfrecord import boxes, limits
from data_tfrecord.errors import InputError
from data_tfrecord.example import Regions
from data_tfrecord.extractors.orientation import rotate_boxes, rotate_size
from data_tfrecord.extractors.page_text import PageText

SOURCE = "pdf-text-layer"

_MAX_CHARACTER_COUNT = 32 * limits.MAX_WORDS
_MAX_INVALID_WORD_FRACTION = 0.2
_REPLACEMENT_CHARACTER = "\N{REPLACEMENT CHARACTER}"


class _Character(NamedTuple):
    text: str
    box: tuple[float, float, float, float]  # left, bottom, right, top, in points
    index_in_page: int


def read_text_layer(page: Any, size: tuple[int, int]) -> PageText:
    """Return the words of a `pypdfium2.PdfPage`, with boxes in the pixels of an image of `size`.

    A word with a character that has no Unicode value is omitted and counted in `unread_region_count`. If
    their fraction reaches `_MAX_INVALID_WORD_FRACTION`, the encoding is unreliable and all words are omitted.
    """
    text_page = page.get_textpage()
    if (character_count := text_page.count_chars()) > _MAX_CHARACTER_COUNT:
        raise InputError(f"{character_count:,} characters on a page: the limit is {_MAX_CHARACTER_COUNT:,}")
    all_words = list(_split_words(text_page, page.get_bbox()))
    words = [word for word in all_words if _REPLACEMENT_CHARACTER not in _decode_word(word)]
    if len(words) <= (1 - _MAX_INVALID_WORD_FRACTION) * len(all_words):
        return PageText(Regions(), unread_region_count=len(all_words), source=SOURCE)

    left, bottom, right, top = page.get_bbox()
    point_boxes = np.array(
        [boxes.compute_bounding_box([character.box for character in word]) for word in words]
    )
    page_rotation = page.get_rotation()
    unrotated_size = rotate_size(size, page_rotation)
    top_down_boxes = (point_boxes - (left, top, left, top)) * (1, -1, 1, -1)
    pixel_boxes = boxes.rescale_boxes(top_down_boxes, (right - left, top - bottom), unrotated_size)
    pixel_boxes = rotate_boxes(pixel_boxes, unrotated_size, -page_rotation).clip(0, size * 2)
    angle_counts = Counter(_get_angle(text_page, word[0].index_in_page) for word in words)
    return PageText(
        words=Regions(tuple(map(_decode_word, words)), pixel_boxes.astype(np.float32)),
        rotation=(page_rotation - angle_counts.most_common(1)[0][0]) % 360,
        unread_region_count=len(all_words) - len(words),
        source=SOURCE,
    )


def _split_words(text_page: Any, page_box: Sequence[float]) -> Iterator[list[_Character]]:
    """Split at whitespace and at gaps. Characters outside `page_box` are cropped, so they are omitted."""
    word: list[_Character] = []
    for index in range(text_page.count_chars()):
        character = _Character(_get_text(text_page, index), text_page.get_charbox(index, loose=True), index)
        is_separator = character.text.isspace() or _compute_gap(character.box, page_box) > 0
        if word and (is_separator or not _is_adjacent(word[-1].box, character.box)):
            yield word
            word = []
        if character.text and not is_separator:
            word.append(character)
    if word:
        yield word


def _get_text(text_page: Any, index: int) -> str:
    if pdfium.FPDFText_IsHyphen(text_page, index) == 1:  # PDFium reports a line-end hyphen as a control code
        return "-"
    code_point = pdfium.FPDFText_GetUnicode(text_page, index)
    if code_point > 0x10FFFF or pdfium.FPDFText_HasUnicodeMapError(text_page, index) == 1:
        return _REPLACEMENT_CHARACTER
    text = chr(code_point)
    if text in "\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}":
        return ""
    is_invalid = unicodedata.category(text) in ("Cc", "Cn", "Co") and not text.isspace()
    return _REPLACEMENT_CHARACTER if is_invalid else text


def _decode_word(word: Sequence[_Character]) -> str:
    """Join the characters of `word`, combining the UTF-16 surrogate pairs that PDFium returns."""
    text = "".join(character.text for character in word)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _compute_gap(first_box: Sequence[float], second_box: Sequence[float]) -> float:
    return max(
        first_box[0] - second_box[2],
        second_box[0] - first_box[2],
        first_box[1] - second_box[3],
        second_box[1] - first_box[3],
    )


def _is_adjacent(first_box: Sequence[float], second_box: Sequence[float]) -> bool:
    max_gap = 0.5 * max(first_box[2] - first_box[0], first_box[3] - first_box[1])
    return _compute_gap(first_box, second_box) <= max_gap


def _get_angle(text_page: Any, index: int) -> int:
    """Return the counterclockwise angle of a character's baseline, rounded to a multiple of 90 degrees."""
    matrix = pdfium.FS_MATRIX()
    pdfium.FPDFText_GetMatrix(text_page, index, matrix)
    return round(math.degrees(math.atan2(matrix.b, matrix.a)) / 90) % 4 * 90
