"""OCR: detect the lines of an image, find the page's rotation, and recognize the words."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from data_tfrecord import limits
from data_tfrecord.errors import InputError
from data_tfrecord.example import FloatArray, Regions
from data_tfrecord.extractors.line_crops import CROP_HEIGHT, LineCrop
from data_tfrecord.extractors.onnx_models import create_session, load_model, run_session
from data_tfrecord.extractors.orientation import rotate_boxes, rotate_upright
from data_tfrecord.extractors.page_text import PageText
from data_tfrecord.extractors.tesseract_recognition import TesseractRecognizer
from data_tfrecord.extractors.text_detection import TextDetector, measure_quads
from data_tfrecord.extractors.text_recognition import RecognizedLine, TextRecognizer
from data_tfrecord.extractors.word_filter import HIGH_CONFIDENCE, select_reliable_words

_MIN_LINE_ASPECT = 1.5
_MAX_MEAN_WORD_ASPECT = 5
_CLASSIFIER_WIDTH = 192
_SAMPLE_LINE_COUNT = 6
_MIN_PAGE_LINE_COUNT = 20
_MIN_VERTICAL_FRACTION = 0.7
_MIN_INVERTED_PROBABILITY = 0.3
_MIN_ROTATED_CHARACTER_COUNT = 8
_MIN_UPRIGHT_CONFIDENCE = 0.95
_MIN_CANDIDATE_CONFIDENCE = 0.8
_MIN_CANDIDATE_CHARACTER_COUNT = 3
_MIN_UNREAD_WIDTH = 2 * CROP_HEIGHT  # a narrower region is usually a dash, a stain or part of a logo


class OcrEngine:
    """A thread-safe OCR engine. PP-OCRv6 detects the lines, regardless of the recognizer.

    Args:
        language: Tesseract language codes such as "rus" or "rus+eng", or None for PP-OCRv6's recognizer.
    """

    def __init__(self, language: str | None = None) -> None:
        self._detector = TextDetector()
        self._direction_classifier = create_session(load_model("ch_ppocr_mobile_v2.0_cls_mobile.onnx"))
        self._recognizer = TesseractRecognizer(language) if language else TextRecognizer()

    def read_image(self, image: Image.Image, excluded_boxes: FloatArray) -> PageText:
        """Read the words of an RGB image, line by line from the top of the upright page.

        Args:
            image: The page, in any of the four rotations.
            excluded_boxes: `(box_count, 4)`, the pixel boxes of already extracted words, which are omitted.

        Raises:
            InputError: If the detected lines imply more than `limits.MAX_WORDS` words.
        """
        quads = self._detect_uncovered_lines(image, excluded_boxes)
        if rotation := self._estimate_rotation(image, quads):
            # Repeat the detection, so that the result does not depend on the input's rotation.
            excluded_boxes = rotate_boxes(excluded_boxes, image.size, rotation)
            image = rotate_upright(image, rotation)
            quads = self._detect_uncovered_lines(image, excluded_boxes)
        lines = self._recognize_lines([_crop_line(image, quad) for quad in _sort_lines(quads)])

        texts, word_boxes, unread_region_count = [], [], 0
        for line, words in zip(lines, select_reliable_words(lines), strict=True):
            is_unread = not words or len(words) < len(line.words) or line.has_skipped_glyphs
            unread_region_count += is_unread and line.crop.width >= _MIN_UNREAD_WIDTH
            for word in words:
                box = line.crop.compute_word_box(word.left, word.right).clip(0, image.size * 2)
                if not _is_inside(box.reshape(1, 2, 2).mean(1), excluded_boxes).any():
                    texts.append(word.text)
                    word_boxes.append(box)
        input_boxes = rotate_boxes(np.reshape(word_boxes, (-1, 4)), image.size, -rotation)
        return PageText(Regions(tuple(texts), input_boxes), rotation, unread_region_count)

    def _detect_uncovered_lines(self, image: Image.Image, excluded_boxes: FloatArray) -> FloatArray:
        quads = self._detector.detect_lines(image, partial(self._filter_text_quads, image))
        sizes = measure_quads(quads)
        min_word_count = int(np.ceil(sizes.max(1) / sizes.min(1) / _MAX_MEAN_WORD_ASPECT).sum())
        if min_word_count > limits.MAX_WORDS:
            raise InputError(f"at least {min_word_count:,} words: the limit is {limits.MAX_WORDS:,}")
        if not len(excluded_boxes):
            return quads
        return quads[[not _is_covered(quad, excluded_boxes) for quad in quads]]

    def _filter_text_quads(self, image: Image.Image, quads: FloatArray) -> FloatArray:
        lines = self._recognize_lines([_crop_line(image, quad) for quad in quads])
        character_sets = [{*"".join(word.text for word in line.words)} for line in lines]
        is_text = [
            line.confidence >= _MIN_CANDIDATE_CONFIDENCE
            and sum(map(str.isalnum, characters)) >= _MIN_CANDIDATE_CHARACTER_COUNT
            for line, characters in zip(lines, character_sets, strict=True)
        ]
        return quads[np.array(is_text, bool)]

    def _estimate_rotation(self, image: Image.Image, quads: FloatArray) -> int:
        """Estimate the rotation from the longest lines. An upright page needs only the small classifier."""
        sizes = measure_quads(quads)
        lengths = np.where(sizes.max(1) >= _MIN_LINE_ASPECT * sizes.min(1), sizes.max(1), 0)
        is_vertical = sizes[:, 1] > sizes[:, 0]
        is_transposed = lengths[is_vertical].sum() > _MIN_VERTICAL_FRACTION * lengths.sum()
        lengths[is_vertical != is_transposed] = 0
        sample_indices = [index for index in np.argsort(-lengths)[:_SAMPLE_LINE_COUNT] if lengths[index]]
        crops = [_crop_line(image, quads[index]) for index in sample_indices]
        # With many lines, recognizing `crops` adds relatively little cost, so the threshold is lower.
        threshold = _MIN_INVERTED_PROBABILITY if len(quads) >= _MIN_PAGE_LINE_COUNT else 0.5
        inverted_probabilities = map(self._compute_inverted_probability, crops)
        if not is_transposed and sum(inverted_probabilities) <= threshold * len(crops):
            return 0
        forward_count, inverted_count = (
            _count_high_confidence_characters(self._recognizer.recognize_lines(candidates))
            for candidates in (crops, [crop.rotate_180() for crop in crops])
        )
        if max(forward_count, inverted_count) < _MIN_ROTATED_CHARACTER_COUNT:
            return 0
        return 90 * int(is_transposed) + 180 * (inverted_count > forward_count)

    def _recognize_lines(self, crops: Sequence[LineCrop]) -> list[RecognizedLine]:
        """Recognize `crops`. A low-confidence line that may be inverted is retried, rotated 180 degrees."""
        lines = self._recognizer.recognize_lines(crops)
        retry_indices = [
            index
            for index, line in enumerate(lines)
            if line.confidence < _MIN_UPRIGHT_CONFIDENCE
            and self._compute_inverted_probability(line.crop) >= _MIN_INVERTED_PROBABILITY
        ]
        inverted_lines = self._recognizer.recognize_lines(
            [crops[index].rotate_180() for index in retry_indices]
        )
        for index, inverted_line in zip(retry_indices, inverted_lines, strict=True):
            if inverted_line.confidence > max(lines[index].confidence, HIGH_CONFIDENCE):
                lines[index] = inverted_line
        return lines

    def _compute_inverted_probability(self, crop: LineCrop) -> float:
        start = max(crop.width - _CLASSIFIER_WIDTH, 0) // 2
        pixels = crop.pixels[:, start : start + _CLASSIFIER_WIDTH]
        padding = ((0, 0), (0, _CLASSIFIER_WIDTH - pixels.shape[1]), (0, 0))
        probabilities = run_session(self._direction_classifier, np.pad(pixels, padding, constant_values=128))
        return float(probabilities[1])


def _crop_line(image: Image.Image, quad: FloatArray) -> LineCrop:
    """Crop a horizontal line from left to right, and a vertical line from top to bottom."""
    width, height = measure_quads(quad)
    return LineCrop.from_image(image, np.roll(quad, -1, 0) if height >= _MIN_LINE_ASPECT * width else quad)


def _count_high_confidence_characters(lines: Sequence[RecognizedLine]) -> int:
    return sum(len(word.text) for line in lines for word in line.words if word.confidence >= HIGH_CONFIDENCE)


def _sort_lines(quads: FloatArray) -> FloatArray:
    """Sort lines into rows along the page's mean baseline direction, and each row from left to right."""
    if not len(quads):
        return quads
    widths, heights = measure_quads(quads).T
    direction = ((quads[:, 1] - quads[:, 0]) * widths[:, None]).sum(0)
    direction /= np.linalg.norm(direction)
    xs, ys = quads.mean(1) @ direction, quads.mean(1) @ (-direction[1], direction[0])
    row_positions = np.zeros(len(quads))
    row_position = -np.inf
    for index in np.argsort(ys):
        if ys[index] - row_position > 0.4 * min(heights[index], widths[index]):
            row_position = ys[index]
        row_positions[index] = row_position
    return quads[np.lexsort((xs, row_positions))]


def _is_inside(points: FloatArray, boxes: FloatArray) -> NDArray[np.bool_]:
    """Return `(point_count,)`: whether each of `points` `(point_count, 2)` lies in any of `boxes`."""
    return ((boxes[:, :2] <= points[:, None]) & (points[:, None] <= boxes[:, 2:])).all(2).any(1)


def _is_covered(quad: FloatArray, boxes: FloatArray) -> bool:
    """Return whether `boxes` cover the center line of `quad`, except for gaps shorter than its height."""
    width, height = measure_quads(quad)
    if height > width:
        quad, width, height = np.roll(quad, -1, 0), height, width
    points_per_height = 4
    points = np.linspace(
        quad[[0, 3]].mean(0), quad[[1, 2]].mean(0), int(points_per_height * width / height) + 1
    )
    is_inside = _is_inside(points.astype(np.float32), boxes)
    return bool(np.convolve(is_inside, np.ones(points_per_height + 1), "valid").all())
