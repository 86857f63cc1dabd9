"""Match a typed label to the span of a page's text that it refers to."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from typing import Literal, NamedTuple

from rapidfuzz.distance import Levenshtein

AlignmentStatus = Literal["exact", "inexact", "unaligned"]
PagePart = tuple[str, bool]  # a word or part of a word, and whether it is joined to the previous part

_CHARACTERS_PER_EDIT = 6
_MIN_LETTERS_FOR_DIGIT_EDITS = 20
_MIN_WORDS_FOR_DIGIT_EDITS = 4
_MIN_LETTERS_FOR_EDITS_BESIDE_DIGITS = 10  # so that "14 Mar 2024" is not "14 May 2024"
_MIN_WORDS_PER_LINE = 2
_MAX_PUNCTUATION_PARTS = 2  # at each end of a span
_THOUSANDS_SEPARATOR = re.compile(r"(?<=[1-9])[.,'] ?(?=\d{3}(?!\d))|(?<=\d0)[.,'] ?(?=\d{3}(?!\d))")
_AMOUNT = re.compile(r"-?\d+[.,]\d\d")
_DECIMAL_MARK = re.compile(r"\d ?[.,] ?\d")
_NUMBER = re.compile(r"(?:(?<![\w-])-)?\d+")


class LabelAlignment(NamedTuple):
    """The result of aligning one label.

    Attributes:
        status: `exact` if the page contains the label, `inexact` if it contains `text` instead, and
            `unaligned` if it contains neither.
        text: The text to train on or, for `unaligned`, the nearest text on the page.
        indices: The indices of the parts that form `text`.
        edit_count: The number of letters and digits that differ. It is 0 if only the formatting differs.
    """

    status: AlignmentStatus
    text: str
    indices: Sequence[int]
    edit_count: int = 0


class _Span(NamedTuple):
    edit_count: int  # among letters and digits
    distance: int  # among all characters
    start: int
    stop: int
    text: str

    def to_alignment(self, status: AlignmentStatus) -> LabelAlignment:
        return LabelAlignment(status, self.text, range(self.start, self.stop), self.edit_count)


def align_label(label: str, parts: Sequence[PagePart]) -> LabelAlignment:
    """Find the span of `parts` that differs least from `label`.

    Letter case, spacing and punctuation may differ, and so may one letter or digit in six. The numbers must
    be equal, except in a label as long as an address, so that an amount never aligns to another amount.

    Args:
        label: The value as the user typed it.
        parts: The page's text in reading order.
    """
    part_characters = [_filter_alphanumeric(text) for text, _ in parts]
    label_characters, normalized_label = _filter_alphanumeric(label), _normalize_text(label)
    max_edits = len(label_characters) // _CHARACTERS_PER_EDIT
    page_characters, offsets = "".join(part_characters), [0, *accumulate(map(len, part_characters))]
    candidates = []
    for start in range(len(parts)):
        expected_end = offsets[start] + len(label_characters)
        # The spans just outside the tolerated lengths can still be the nearest text of an unaligned label.
        first_stop = max(bisect_left(offsets, expected_end - max_edits) - 1, start + 1)
        last_stop = min(bisect_right(offsets, expected_end + max_edits), len(parts))
        for stop in range(
            first_stop, min(last_stop, first_stop + max_edits + 2 * _MAX_PUNCTUATION_PARTS) + 1
        ):
            span_characters = page_characters[offsets[start] : offsets[stop]]
            candidates.append((Levenshtein.distance(label_characters, span_characters), start, stop))
    if not candidates:
        return LabelAlignment("unaligned", "", ())
    edit_limit = max(max_edits, min(candidates)[0])
    spans = []
    for edit_count, start, stop in candidates:
        if edit_count <= edit_limit:
            text = join_parts(parts[start:stop])
            distance = Levenshtein.distance(normalized_label, _normalize_text(text))
            spans.append(_Span(edit_count, distance, start, stop, text))
    spans.sort()
    if spans[0].distance == 0:
        return spans[0].to_alignment("exact")
    # A spreadsheet saves the amount 12.50 as 12.5, and 9.00 as 9.
    for index, (text, _) in enumerate(parts):
        if _AMOUNT.fullmatch(text) and normalized_label == text.rstrip("0").rstrip(".,"):
            return LabelAlignment("inexact", text, [index])
    accepted_spans = (span for span in spans if span.edit_count <= max_edits and _has_same_value(label, span))
    best_span = next(accepted_spans, None) if label_characters else None
    if (best_span is None or best_span.edit_count) and (indices := _find_interleaved_lines(label, parts)):
        return LabelAlignment("exact", label, indices)
    return best_span.to_alignment("inexact") if best_span else spans[0].to_alignment("unaligned")


def join_parts(parts: Sequence[PagePart]) -> str:
    """Return the text of `parts`, with a space before each part that is not joined to the previous one."""
    return "".join(text if is_joined else f" {text}" for text, is_joined in parts).lstrip()


def _find_interleaved_lines(label: str, parts: Sequence[PagePart]) -> list[int]:
    """Return the indices of a label whose lines alternate with those of another column, or an empty list."""
    words, page_words = _normalize_text(label).split(), [_normalize_text(text) for text, _ in parts]
    *blocks, _ = SequenceMatcher(None, words, page_words, autojunk=False).get_matching_blocks()
    indices = [index for block in blocks for index in range(block.b, block.b + block.size)]
    return indices if len(indices) == len(words) >= _MIN_WORDS_PER_LINE * len(blocks) else []


def _has_same_value(label: str, span: _Span) -> bool:
    letter_count = sum(character.isalpha() for character in label)
    if letter_count >= _MIN_LETTERS_FOR_DIGIT_EDITS and len(label.split()) >= _MIN_WORDS_FOR_DIGIT_EDITS:
        return True
    numbers = _parse_numbers(label)
    if numbers and span.edit_count and letter_count < _MIN_LETTERS_FOR_EDITS_BESIDE_DIGITS:
        return False
    # Two digit groups may be an amount, a time or a fraction. A date has three, with any separator.
    if len(numbers) == 2 and bool(_DECIMAL_MARK.search(label)) != bool(_DECIMAL_MARK.search(span.text)):
        return False
    return numbers == _parse_numbers(span.text)


def _parse_numbers(text: str) -> list[str]:
    """Return the signed digit groups of `text`: both "1,250.00" and "1250,00" give "1250" and "00"."""
    return _NUMBER.findall(_THOUSANDS_SEPARATOR.sub("", _normalize_text(text)))


def _normalize_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _filter_alphanumeric(text: str) -> str:
    return "".join(filter(str.isalnum, _normalize_text(text)))
