"""Recognize the words in a line of text with PP-OCRv6's CTC model."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

import cv2
import numpy as np

from data_tfrecord.extractors.line_crops import CROP_HEIGHT, LineCrop
from data_tfrecord.extractors.onnx_models import (
    create_session,
    get_thread_count,
    load_quantized_model,
    run_session,
)

_FRAME_WIDTH = 8
_MIN_INPUT_WIDTH = 32
_MAX_SEGMENT_WIDTH = 32 * CROP_HEIGHT
_MIN_SPACE_PROBABILITY = 0.1


class Word(NamedTuple):
    """A recognized word between the columns `left` and `right` of its crop, with a confidence in [0, 1]."""

    text: str
    left: float
    right: float
    confidence: float


@dataclass(frozen=True)
class RecognizedLine:
    """The words of one crop. `has_skipped_glyphs` is True if a run of glyphs produced no characters."""

    crop: LineCrop
    words: Sequence[Word]
    has_skipped_glyphs: bool = False

    @property
    def confidence(self) -> float:
        """The mean confidence of the line's characters, or 0 if it has none."""
        character_count = sum(len(word.text) for word in self.words)
        return sum(word.confidence * len(word.text) for word in self.words) / max(character_count, 1)


class _Character(NamedTuple):
    text: str
    center: float
    probability: float


class TextRecognizer:
    """A thread-safe recognizer of Latin, Chinese and Japanese text."""

    def __init__(self) -> None:
        self._session = create_session(load_quantized_model("PP-OCRv6_rec_small.onnx", CROP_HEIGHT))
        characters = self._session.get_modelmeta().custom_metadata_map["character"].splitlines()
        self._vocabulary = ("", *characters, " ")  # index 0 is the CTC blank

    def recognize_lines(self, crops: Sequence[LineCrop]) -> list[RecognizedLine]:
        """Recognize each of `crops` separately. On a CPU, padding overhead makes batching slower."""
        # The operators of one line are too small to divide among threads, so each thread takes whole lines.
        # A pool that outlived the call would have no threads in a forked process.
        with ThreadPoolExecutor(get_thread_count(), "text-recognition") as executor:
            return list(executor.map(self._recognize_line, crops))

    def _recognize_line(self, crop: LineCrop) -> RecognizedLine:
        characters = []
        for start, stop in pairwise(_find_segment_boundaries(crop)):
            if start and not crop.column_counts[start - 5 : start + 5].any():
                characters.append(_Character(" ", start, 1))
            characters += self._decode_segment(crop, start, stop)
        centers = [character.center for character in characters if not character.text.isspace()]
        return RecognizedLine(crop, list(_group_words(characters, crop)), _has_skipped_glyphs(centers, crop))

    def _decode_segment(self, crop: LineCrop, start: int, stop: int) -> list[_Character]:
        width = max(round((stop - start) / _FRAME_WIDTH) * _FRAME_WIDTH, _MIN_INPUT_WIDTH)
        pixels = cv2.resize(crop.pixels[:, start:stop], (width, CROP_HEIGHT))
        probabilities = run_session(self._session, np.asarray(pixels, np.uint8))
        indices = probabilities.argmax(1)
        # The model tends to omit spaces, so a blank frame with a moderate space probability counts as one.
        is_space = (indices == 0) & (probabilities[:, -1] >= _MIN_SPACE_PROBABILITY)
        indices[is_space] = len(self._vocabulary) - 1
        frame_width = (stop - start) / len(indices)
        characters = []
        for index, group in groupby(range(len(indices)), indices.__getitem__):
            if index:
                frames = list(group)
                center = start + frame_width * (frames[0] + frames[-1] + 1) / 2
                probability = float(probabilities[frames, index].max())
                characters.append(_Character(self._vocabulary[index], center, probability))
        return characters


def _find_segment_boundaries(crop: LineCrop) -> list[int]:
    """Split a long line at its widest gaps, because the model's cost and error rate grow with the width."""
    boundaries = [0]
    while crop.width - boundaries[-1] > _MAX_SEGMENT_WIDTH:
        start = boundaries[-1] + _MAX_SEGMENT_WIDTH // 2
        counts = crop.column_counts[start : start + _MAX_SEGMENT_WIDTH // 2 - CROP_HEIGHT]
        window = np.bartlett(CROP_HEIGHT // 2)
        boundaries.append(start + len(window) // 2 + int(np.convolve(counts, window, "valid").argmin()))
    return [*boundaries, crop.width]


def _group_words(characters: Sequence[_Character], crop: LineCrop) -> Iterator[Word]:
    groups = groupby(characters, lambda character: character.text.isspace())
    words = [list(group) for is_space, group in groups if not is_space]
    gaps = [_find_gap(crop, first[-1].center, second[0].center) for first, second in pairwise(words)]
    max_margin = 0.6 * CROP_HEIGHT
    for word, (left, right) in zip(words, pairwise([0, *gaps, crop.width]), strict=False):
        yield Word(
            text="".join(character.text for character in word),
            left=max(left, word[0].center - max_margin),
            right=min(right, word[-1].center + max_margin),
            confidence=sum(character.probability for character in word) / len(word),
        )


def _find_gap(crop: LineCrop, left: float, right: float) -> float:
    """Return the center of the widest run of minimum `column_counts` between `left` and `right`."""
    counts = crop.column_counts[int(left) : int(right) + 1]
    edges = np.flatnonzero(np.diff(counts == counts.min(), prepend=False, append=False)).reshape(-1, 2)
    return int(left) + float(edges[np.diff(edges).argmax()].mean())


def _has_skipped_glyphs(centers: Sequence[float], crop: LineCrop) -> bool:
    """Return whether `crop` has glyphs that are not near any of the character `centers`.

    The model emits blanks for out-of-vocabulary glyphs. The minimum extent excludes dotted and solid lines.
    """
    mask = crop.foreground_mask[crop.text_rows]
    extents = len(mask) - mask.argmax(0) - mask[::-1].argmax(0)
    is_skipped = mask.any(0) & (extents >= CROP_HEIGHT // 4)
    for center in centers:
        is_skipped[max(round(center - CROP_HEIGHT / 2), 0) : round(center + CROP_HEIGHT / 2)] = False
    return bool(is_skipped.sum() >= CROP_HEIGHT // 2)
