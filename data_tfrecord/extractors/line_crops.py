"""Rectify a detected line of text, and locate its glyphs within the resulting crop."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from data_tfrecord import boxes
from data_tfrecord.example import FloatArray
from data_tfrecord.extractors.onnx_models import PixelArray
from data_tfrecord.extractors.text_detection import measure_quads

CROP_HEIGHT = 48
_CENTRAL_ROWS = slice(16, 32)


@dataclass(frozen=True, eq=False)
class LineCrop:
    """A line of text, warped so that it runs from left to right.

    Attributes:
        pixels: `(CROP_HEIGHT, width, 3)`, RGB.
        quad: `(4, 2)`, the image coordinates of the crop's corners, clockwise from its top left.
    """

    pixels: PixelArray
    quad: FloatArray

    @classmethod
    def from_image(cls, image: Image.Image, quad: FloatArray) -> Self:
        """Crop the parallelogram `quad` `(4, 2)` from an RGB image."""
        quad_width, quad_height = measure_quads(quad)
        width = max(round(CROP_HEIGHT * quad_width / quad_height), 1)
        left, top = np.clip(quad.min(0) - 2, 0, np.subtract(image.size, 1)).astype(int).tolist()
        right, bottom = np.clip(quad.max(0) + 3, 1, image.size).astype(int).tolist()
        # `warpAffine` does not antialias, so large text is downsampled first.
        factor = max(round(quad_height / CROP_HEIGHT), 1)
        patch = np.asarray(image.reduce(factor, (left, top, right, bottom)))
        origin, x_end, _, y_end = (quad - (left, top)) / factor - 0.5
        x_step, y_step = (x_end - origin) / width, (y_end - origin) / CROP_HEIGHT
        matrix = np.stack([x_step, y_step, origin + (x_step + y_step) / 2], 1)
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        pixels = cv2.warpAffine(patch, matrix, (width, CROP_HEIGHT), None, flags, cv2.BORDER_REPLICATE)
        return cls(np.asarray(pixels, np.uint8), quad)

    @property
    def width(self) -> int:
        """The width of the crop, in pixels."""
        return self.pixels.shape[1]

    def rotate_180(self) -> LineCrop:
        """Return the crop with its `pixels` and `quad` rotated by 180 degrees."""
        return LineCrop(np.ascontiguousarray(self.pixels[::-1, ::-1]), np.roll(self.quad, 2, 0))

    @cached_property
    def foreground_mask(self) -> NDArray[np.bool_]:
        """`(CROP_HEIGHT, width)`: the side of Otsu's threshold that is the minority on the crop's border."""
        gray = cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY)
        mask = gray <= cv2.threshold(gray, 0, 255, cv2.THRESH_OTSU)[0]
        border = np.concatenate([mask[[0, 1, -2, -1]].ravel(), mask[:, [0, -1]].ravel()])
        return ~mask if border.mean() > 0.5 else mask

    @cached_property
    def text_rows(self) -> slice:
        """The rows of the line's glyphs, without the margins and any parts of adjacent lines in them."""
        empty_rows = np.flatnonzero(~self.foreground_mask.any(1))
        top = empty_rows[empty_rows < _CENTRAL_ROWS.start].max(initial=-1) + 1
        return slice(top, empty_rows[empty_rows >= _CENTRAL_ROWS.stop].min(initial=CROP_HEIGHT))

    @cached_property
    def column_counts(self) -> NDArray[np.int64]:
        """`(width,)`: the number of foreground pixels in each column, within `text_rows`."""
        return self.foreground_mask[self.text_rows].sum(0)

    def compute_word_box(self, left: float, right: float) -> FloatArray:
        """Return the image box `(4,)` of the glyphs between the columns `left` and `right`."""
        start = max(round(left), 0)
        if (columns := np.flatnonzero(self.column_counts[start : round(right)])).size:
            left, right = start + columns[0], start + columns[-1] + 1
        top, bottom = self.text_rows.start, self.text_rows.stop
        corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        fractions = corners / (self.width, CROP_HEIGHT)
        return boxes.compute_bounding_box(self.quad[0] + fractions @ (self.quad[[1, 3]] - self.quad[0]))
