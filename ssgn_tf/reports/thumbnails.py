"""Downscale and encode the images that a page embeds."""

import base64
import io
from pathlib import Path
from typing import TypedDict

from data_tfrecord.errors import InputError
from data_tfrecord.example import Example, ImageSource
from data_tfrecord.extractors.image_decoding import load_image
from data_tfrecord.extractors.orientation import rotate_upright
from data_tfrecord.readers.image_files import find_image

REPORT_MAX_SHORT_SIDE = 1000
_MAX_LONG_SIDE = 16383  # The limit of the WebP format.


class Thumbnail(TypedDict):
    """An image's `(width, height)` in pixels and its `data:` URL."""

    size: tuple[int, int]
    url: str


def create_thumbnail(image_source: ImageSource, rotation: int, max_short_side: int) -> Thumbnail:
    """Encode an image upright as WebP.

    Args:
        image_source: The file and its page.
        rotation: The example's `rotation`, which is undone so that the image matches its boxes.
        max_short_side: The maximum length of the shorter side, in pixels. Limiting the longer side
            instead would make a tall receipt illegible.

    Raises:
        InputError: If the image cannot be decoded.
    """
    image, buffer = load_image(*image_source), io.BytesIO()
    is_portrait = image.height > image.width
    image.thumbnail((max_short_side, _MAX_LONG_SIDE) if is_portrait else (_MAX_LONG_SIDE, max_short_side))
    image = rotate_upright(image, rotation)
    image.save(buffer, "WEBP", quality=75, method=2)
    return Thumbnail(
        size=image.size, url=f"data:image/webp;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    )


class ThumbnailStore:
    """Collects a report's thumbnails, encoding each image once.

    Args:
        image_directory: Where to look up an image by `image_id` if its example has no `image`, as in records.

    Attributes:
        thumbnails: The encoded images, in the order of first use.
        errors: One message for each image that could not be decoded.
    """

    def __init__(self, image_directory: Path | None = None) -> None:
        self._image_directory = image_directory
        self._indices: dict[tuple[ImageSource, int], int | None] = {}
        self.thumbnails: list[Thumbnail] = []
        self.errors: list[str] = []

    def add_image(self, example: Example) -> int | None:
        """Return the index of the image of `example` in `thumbnails`, or None if it has no readable image."""
        image_source = example.image or self._find_image(example)
        if image_source is None:
            return None
        key = image_source, example.rotation
        if key not in self._indices:
            try:
                self.thumbnails.append(create_thumbnail(*key, REPORT_MAX_SHORT_SIDE))
                self._indices[key] = len(self.thumbnails) - 1
            except InputError as error:
                self.errors.append(str(error))
                self._indices[key] = None
        return self._indices[key]

    def _find_image(self, example: Example) -> ImageSource | None:
        if self._image_directory is None:
            return None
        base_path = self._image_directory / example.image_id
        return ImageSource(find_image(base_path) or base_path, example.page)
