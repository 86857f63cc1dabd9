"""Reject recognized words that are likely to be recognition errors."""

import re
from collections.abc import Sequence

from data_tfrecord.extractors.text_recognition import RecognizedLine, Word

HIGH_CONFIDENCE = 0.9
_MIN_CONFIDENCE = 0.7
_MIN_LOW_CONFIDENCE_WIDTH_FRACTION = 0.4
_MIN_HOMOGLYPH_FRACTION = 0.8
_MIN_HOMOGLYPH_COUNT = 5
# The Latin letters that the default recognizer outputs for Cyrillic letters of the same shape.
_HOMOGLYPH_WORD = re.compile(r"[ABCEHKMOPTXYabcekmopxy\W\d]+")


def select_reliable_words(lines: Sequence[RecognizedLine]) -> list[list[Word]]:
    """Return the words of each of a page's `lines` that pass the confidence and script checks.

    A recognizer maps an unknown script to similar glyphs of its own vocabulary, often with a moderate
    confidence. A stricter threshold therefore applies if low-confidence lines account for at least
    `_MIN_LOW_CONFIDENCE_WIDTH_FRACTION` of the total line width.
    """
    is_cyrillic = _is_misrecognized_cyrillic(lines)
    low_confidence_width = sum(line.crop.width for line in lines if _has_low_confidence(line))
    total_width = sum(line.crop.width for line in lines)
    is_strict = is_cyrillic or low_confidence_width >= _MIN_LOW_CONFIDENCE_WIDTH_FRACTION * total_width

    def is_reliable(word: Word, line: RecognizedLine) -> bool:
        if _is_misrecognized_greek(word) or (is_cyrillic and _count_homoglyphs(word)):
            return False
        if is_strict:
            return word.confidence >= HIGH_CONFIDENCE and not line.has_skipped_glyphs
        # Omitting one word of a legible line would corrupt a value that spans it, such as an address.
        return word.confidence >= _MIN_CONFIDENCE or not _has_low_confidence(line)

    return [[word for word in line.words if is_reliable(word, line)] for line in lines]


def _is_misrecognized_greek(word: Word) -> bool:
    """Return whether `word` mixes Latin with two or more Greek letters. A unit symbol has at most one."""
    return len(re.findall(r"[\u0370-\u03ff]", word.text)) >= 2 and bool(re.search("[A-Za-z]", word.text))


def _is_misrecognized_cyrillic(lines: Sequence[RecognizedLine]) -> bool:
    """Return whether `lines` have skipped glyphs, and most of their letters are in homoglyph-only words."""
    words = [word for line in lines for word in line.words]
    min_count = max(_MIN_HOMOGLYPH_FRACTION * sum(map(_count_letters, words)), _MIN_HOMOGLYPH_COUNT)
    return any(line.has_skipped_glyphs for line in lines) and sum(map(_count_homoglyphs, words)) >= min_count


def _has_low_confidence(line: RecognizedLine) -> bool:
    return line.has_skipped_glyphs or line.confidence < HIGH_CONFIDENCE


def _count_letters(word: Word) -> int:
    return sum(map(str.isalpha, word.text))


def _count_homoglyphs(word: Word) -> int:
    return _count_letters(word) if _HOMOGLYPH_WORD.fullmatch(word.text) else 0
