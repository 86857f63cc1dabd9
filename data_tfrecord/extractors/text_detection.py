"""Detect lines of text with PP-OCRv6's differentiable binarization model (Liao et al. 2020)."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product

import cv2
import numpy as np
from PIL import Image

from data_tfrecord.example import FloatArray
from data_tfrecord.extractors.onnx_models import (
    PixelArray,
    create_session,
    get_thread_count,
    load_quantized_model,
    run_session,
)

_STRIDE = 32
_MAX_TILE_SIDE = 1280
_TILE_MARGIN = 64
_MIN_PIXEL_PROBABILITY = 0.3
_MIN_LINE_PROBABILITY = 0.5
_UNCLIP_RATIO = 1.6
_MIN_KERNEL_SIDE = 3

# The pixel counts apply to a section of the image whose aspect ratio is at most `_MAX_SECTION_ASPECT`.
_MAX_SECTION_ASPECT = 2
_PAGE_PIXEL_COUNT = 300_000
_SCENE_PIXEL_COUNT = 1280 * 720
_MAX_PIXEL_COUNT = 3_000_000
_MAX_TOTAL_PIXEL_COUNT = 40_000_000
_MAX_UPSCALE = 3
_MIN_BACKGROUND_FRACTION = 0.6

# Differences between 8-bit levels.
_BACKGROUND_TOLERANCE = 16
_MIN_GLYPH_CONTRAST = 48
_MAX_BLANK_GRADIENT = 8

# Heights of detected lines, margins included, in pixels of the model's input.
_MIN_LINE_HEIGHT = 13
_MIN_CANDIDATE_HEIGHT = 10  # measured from the glyphs, which gives lower values than the model
_TARGET_LINE_HEIGHT = 18

_LINE_TO_GLYPH_HEIGHT_RATIO = 1.5
_MIN_GLYPH_HEIGHT = 5
_MAX_CANDIDATE_COUNT = 4
_CANDIDATE_ASPECT = 4


class TextDetector:
    """A thread-safe detector of text lines in images of any size and aspect ratio."""

    def __init__(self) -> None:
        model = load_quantized_model("PP-OCRv6_det_small.onnx", 4 * _STRIDE)
        self._session = create_session(model, get_thread_count())

    def detect_lines(
        self, image: Image.Image, filter_text_quads: Callable[[FloatArray], FloatArray]
    ) -> FloatArray:
        """Detect the lines in an RGB image.

        The cost is proportional to the pixel count, so a page with a uniform background is first read at a
        low resolution. If some of its text is then too small, detection is repeated at a higher resolution.

        Args:
            image: The image.
            filter_text_quads: Returns the input quadrilaterals that contain text. It distinguishes
                small text from dashed lines, which the detection model also responds to.

        Returns:
            `(line_count, 4, 2)`: the corners of each line in pixels, clockwise from the top left.
        """
        scene_scale = _compute_scale(image.size, _SCENE_PIXEL_COUNT)
        page_scale = min(_compute_scale(image.size, _PAGE_PIXEL_COUNT), 1)
        background_level = _estimate_background_level(image)
        scale = scene_scale if background_level is None else page_scale
        quads = self._detect_at_scale(image, scale)

        retry_scale = scale if len(quads) else scene_scale
        if len(quads):
            line_height = float(np.quantile(measure_quads(quads).min(1), 0.25))
            if line_height * scale < _MIN_LINE_HEIGHT:
                retry_scale = _TARGET_LINE_HEIGHT / line_height
        if background_level is not None:
            candidates = filter_text_quads(_find_small_text_candidates(image, background_level, quads, scale))
            candidate_height = float(measure_quads(candidates).min(initial=np.inf))
            retry_scale = max(retry_scale, _MIN_CANDIDATE_HEIGHT / candidate_height)
        retry_scale = min(retry_scale, _compute_scale(image.size, _MAX_PIXEL_COUNT))
        return self._detect_at_scale(image, retry_scale) if retry_scale > 1.1 * scale else quads

    def _detect_at_scale(self, image: Image.Image, scale: float) -> FloatArray:
        pixels = _resize_image(image, scale)
        rows, columns = _find_content_bounds(pixels)
        quads = _extract_quads(self._compute_probabilities(pixels[rows, columns]))
        quads += (columns.start, rows.start)
        return (quads * np.divide(image.size, pixels.shape[1::-1])).astype(np.float32)

    def _compute_probabilities(self, pixels: PixelArray) -> FloatArray:
        """Return the text probability `(height, width)` of each pixel, merged from overlapping tiles."""
        height, width, _ = pixels.shape
        pixels = np.pad(pixels, ((0, -height % _STRIDE), (0, -width % _STRIDE), (0, 0)), "edge")
        probabilities = np.zeros(pixels.shape[:2], np.float32)
        tiles = product(_split_axis(pixels.shape[0]), _split_axis(pixels.shape[1]))
        for (rows, inner_rows), (columns, inner_columns) in tiles:
            tile = run_session(self._session, pixels[rows, columns])[0]
            probabilities[rows, columns][inner_rows, inner_columns] = tile[inner_rows, inner_columns]
        return probabilities[:height, :width]


def measure_quads(quads: FloatArray) -> FloatArray:
    """Return the width and height `(..., 2)` of quadrilaterals `(..., 4, 2)`, along their own edges."""
    return np.linalg.norm(quads[..., [1, 3], :] - quads[..., :1, :], axis=-1)


def _estimate_background_level(image: Image.Image) -> float | None:
    """Return the gray level of a page's background, or None for a scene, which has no dominant level."""
    levels = np.asarray(image.resize((64, 64), Image.Resampling.NEAREST).convert("L"), np.float32)
    median = float(np.median(levels))
    return (
        median
        if np.mean(np.abs(levels - median) <= _BACKGROUND_TOLERANCE) >= _MIN_BACKGROUND_FRACTION
        else None
    )


def _find_small_text_candidates(
    image: Image.Image, background_level: float, quads: FloatArray, scale: float
) -> FloatArray:
    """Find foreground contours outside the large `quads` that may be text too small for `scale`.

    Returns:
        `(candidate_count, 4, 2)`: a short section at the center of each of the longest contours.
    """
    mask_scale = min(3 * scale, 1)
    gray = cv2.cvtColor(_resize_image(image, mask_scale), cv2.COLOR_RGB2GRAY)
    mask = (np.abs(gray.astype(np.int16) - round(background_level)) > _MIN_GLYPH_CONTRAST).astype(np.uint8)
    for quad in quads[measure_quads(quads).min(1) * scale >= _TARGET_LINE_HEIGHT]:
        cv2.fillConvexPoly(mask, (quad * mask_scale).round().astype(np.int32), 0)
    merged_mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
    candidates = []
    for contour in cv2.findContours(merged_mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        center, (length, thickness), angle = cv2.minAreaRect(contour)
        if length < thickness:
            length, thickness, angle = thickness, length, angle + 90
        height = _LINE_TO_GLYPH_HEIGHT_RATIO * thickness
        if (
            _MIN_GLYPH_HEIGHT <= thickness <= length / 4
            and height * scale / mask_scale < _MIN_CANDIDATE_HEIGHT
        ):
            candidates.append(
                (length, _create_quad(center, (_CANDIDATE_ASPECT * height, height), angle) / mask_scale)
            )
    candidates.sort(key=lambda candidate: -candidate[0])
    return np.array([quad for _, quad in candidates[:_MAX_CANDIDATE_COUNT]], np.float32).reshape(-1, 4, 2)


def _create_quad(center: Sequence[float], size: tuple[float, float], angle: float) -> FloatArray:
    corners = cv2.boxPoints((center, size, angle))
    # The corners are clockwise. The top edge is the one whose direction is closest to the x axis.
    edges = np.roll(corners, -1, 0) - corners
    return np.roll(corners, -np.argmax(edges[:, 0] / np.linalg.norm(edges, axis=1)), 0).astype(np.float32)


def _resize_image(image: Image.Image, scale: float) -> PixelArray:
    width, height = (max(round(side * scale), 1) for side in image.size)
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2))


def _find_content_bounds(pixels: PixelArray) -> tuple[slice, slice]:
    """Return the rows and columns that remain when blank margins are cropped to `_STRIDE` pixels."""
    gradients = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    is_uniform = cv2.inRange(gradients, np.zeros(3), np.full(3, _MAX_BLANK_GRADIENT, float))
    left, top, width, height = cv2.boundingRect(cv2.bitwise_not(is_uniform))
    return (
        slice(max(top - _STRIDE, 0), top + height + _STRIDE),
        slice(max(left - _STRIDE, 0), left + width + _STRIDE),
    )


def _compute_scale(size: tuple[int, int], section_pixel_count: int) -> float:
    section_area = min(size) * min(max(size), _MAX_SECTION_ASPECT * min(size))
    area_ratio = min(section_pixel_count / section_area, _MAX_TOTAL_PIXEL_COUNT / math.prod(size))
    return min(math.sqrt(area_ratio), _MAX_UPSCALE)


def _split_axis(length: int) -> Iterator[tuple[slice, slice]]:
    """Yield the span of each tile, and the span within it that excludes the overlapping margins."""
    tile_count = 1 if length <= _MAX_TILE_SIDE else math.ceil(length / (_MAX_TILE_SIDE - 2 * _TILE_MARGIN))
    step = math.ceil(length / tile_count / _STRIDE) * _STRIDE
    for inner_start in range(0, length, step):
        start = max(inner_start - _TILE_MARGIN, 0)
        offset = inner_start - start
        yield slice(start, inner_start + step + _TILE_MARGIN), slice(offset, offset + step)


def _extract_quads(probabilities: FloatArray) -> FloatArray:
    """Return `(line_count, 4, 2)`: the predicted kernel of each line, expanded by `_UNCLIP_RATIO`."""
    mask = cv2.dilate((probabilities > _MIN_PIXEL_PROBABILITY).astype(np.uint8), np.ones((2, 2), np.uint8))
    quads = []
    for contour in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        center, (width, height), angle = cv2.minAreaRect(contour)
        if min(width, height) < _MIN_KERNEL_SIDE:
            continue
        if _compute_mean_probability(probabilities, contour) < _MIN_LINE_PROBABILITY:
            continue
        margin = _UNCLIP_RATIO * width * height / (width + height)
        quads.append(_create_quad(center, (width + margin, height + margin), angle))
    return np.array(quads, np.float32).reshape(-1, 4, 2)


def _compute_mean_probability(probabilities: FloatArray, contour: cv2.typing.MatLike) -> float:
    left, top, width, height = cv2.boundingRect(contour)
    mask = np.zeros((height, width), np.uint8)
    cv2.fillPoly(mask, [contour], 1, offset=(-left, -top))
    return cv2.mean(probabilities[top : top + height, left : left + width], mask)[0]
