"""The service-independent representation of a page of OCR output."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from data_tfrecord import boxes
from data_tfrecord.errors import InputError
from data_tfrecord.example import FloatArray, Regions
from data_tfrecord.fields import parse_text


@dataclass
class Page:
    """The words of a page, with their boxes.

    Attributes:
        size: The width and height in pixels, if the file states them.
        coordinate_size: The width and height in the unit of the boxes, if that is not pixels. `(1, 1)`
            denotes normalized coordinates.
    """

    size: tuple[int, int] | None = None
    coordinate_size: tuple[float, float] | None = None
    _texts: list[str] = field(default_factory=list)
    _boxes: list[FloatArray] = field(default_factory=list)

    @property
    def is_blank(self) -> bool:
        """Whether the page has no words."""
        return not self._texts

    def add_word(self, text: object, points: ArrayLike) -> None:
        """Append `text` with the bounding box of the x, y pairs in `points`, unless it is whitespace."""
        if word := parse_text(text, "word").strip():
            self._texts.append(word)
            self._boxes.append(boxes.compute_bounding_box(points))

    def to_regions(self, image_size: tuple[int, int]) -> Regions:
        """Return the words, with their boxes scaled to an image of `image_size` (width, height) pixels."""
        if self.is_blank:
            return Regions()
        source_size = self.coordinate_size or self.size
        if source_size is not None and min(source_size) <= 0:
            raise InputError(
                f"the page's size must be positive. Received: {source_size[0]} x {source_size[1]}"
            )
        pixel_boxes = boxes.rescale_boxes(self._boxes, source_size or image_size, image_size)
        if source_size is None and (pixel_boxes[:, :2] > np.array(image_size)).any():
            raise InputError(
                f"has words outside the {image_size[0]} x {image_size[1]} image: the OCR ran at another size"
            )
        return Regions(tuple(self._texts), pixel_boxes)


def add_page(pages: dict[int, Page], page_number: int, page: Page) -> None:
    """Insert `page` into `pages`, and raise `InputError` if `page_number` is already present."""
    if page_number in pages:
        raise InputError(f"page {page_number} occurs twice; a file must contain a single document")
    pages[page_number] = page
