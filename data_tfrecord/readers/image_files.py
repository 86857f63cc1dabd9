"""Locates the files that rows name, and reads image headers.

Pillow is imported on first use, because it would slow the start of commands that read no image.
"""

import glob
from pathlib import Path

from data_tfrecord.example import ImageSource

IMAGE_SUFFIXES = (
    *(".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"),
    *(".avif", ".heic", ".heif", ".pdf"),
)


def is_image_name(value: object) -> bool:
    """Return whether `value` is a string that ends with an image suffix, in any letter case."""
    return isinstance(value, str) and value.strip().lower().endswith(IMAGE_SUFFIXES)


def resolve_path(directory: Path, name: str) -> Path:
    """Return the path of `name` relative to `directory`. As on Windows, a backslash is a separator."""
    return directory / name.strip().replace("\\", "/")


def match_letter_case(path: Path) -> Path:
    """Return `path`, or the only file whose name differs from it in letter case if `path` does not exist."""
    if path.exists(follow_symlinks=False) or not path.parent.is_dir():
        return path
    matches = list(path.parent.glob(glob.escape(path.name), case_sensitive=False))
    return matches[0] if len(matches) == 1 else path


def find_image(stem_path: Path) -> Path | None:
    """Return the image whose path is `stem_path` plus an image suffix in lower or upper case, if any."""
    suffixes = (*IMAGE_SUFFIXES, *map(str.upper, IMAGE_SUFFIXES))
    return next(filter(Path.is_file, (Path(f"{stem_path}{suffix}") for suffix in suffixes)), None)


def get_image_size(image: ImageSource) -> tuple[int, int]:
    """Return the width and height of a page in pixels."""
    from data_tfrecord.extractors import image_decoding

    return image_decoding.get_image_size(image.source, image.page)


def count_pages(source: Path | bytes) -> int:
    """Return the number of pages of an image or PDF file."""
    from data_tfrecord.extractors import image_decoding

    return image_decoding.count_pages(source)
