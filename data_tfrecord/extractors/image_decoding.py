"""Decode an image file, or a page of a PDF or TIFF, to 8-bit RGB."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageFilter, ImageOps, UnidentifiedImageError

from data_tfrecord import limits
from data_tfrecord.errors import InputError, prefix_errors, require_extra
from data_tfrecord.extractors import pdf_pages

MAX_PAGE_COUNT = 100

# An allowlist, because Pillow would pass an EPS file, which is a program, to Ghostscript.
_PILLOW_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "AVIF")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_TRANSPOSED_EXIF_ORIENTATIONS = (5, 6, 7, 8)
_BACKGROUND_LEVELS = (255, 0, 128)  # in order of preference
_MIN_CONTRAST = 64

# Module-level filters, because `warnings.catch_warnings` is not thread-safe. `MAX_IMAGE_PIXELS` replaces
# the first warning, and the second concerns malformed EXIF data.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")


def read_bytes(source: Path | bytes) -> bytes:
    """Return the encoded bytes of `source`, or raise `InputError` if it is unreadable or too large."""
    with _prefix_source(source):
        try:
            if isinstance(source, Path) and not source.is_file():
                raise InputError("no such image file")
            byte_count = len(source) if isinstance(source, bytes) else source.stat().st_size
            if byte_count > limits.MAX_IMAGE_BYTES:
                raise InputError(f"{byte_count:,} bytes: the limit is {limits.MAX_IMAGE_BYTES:,}")
            return source if isinstance(source, bytes) else source.read_bytes()
        except OSError as error:
            raise InputError(error.strerror) from None


def count_pages(source: Path | bytes) -> int:
    """Return the page count of a PDF or TIFF, and 1 for any other image. No pixels are decoded.

    Raises:
        InputError: If `source` is not a readable image, or has more than `MAX_PAGE_COUNT` pages.
    """
    data = read_bytes(source)
    with _prefix_source(source):
        if pdf_pages.is_pdf(data):
            with pdf_pages.open_document(data) as document:
                page_count = len(document)
        else:
            with _open_raster(data) as image:
                page_count = _count_raster_pages(image)
        if page_count > MAX_PAGE_COUNT:
            raise InputError(
                f"{page_count:,} pages: the limit is {MAX_PAGE_COUNT}; select a page or split the file"
            )
    return page_count


def get_image_size(source: Path | bytes, page: int = 0) -> tuple[int, int]:
    """Return the width and height of the image that `load_image` returns, without decoding it."""
    data = read_bytes(source)
    if pdf_pages.is_pdf(data):
        with open_pdf_page(source, data, page) as pdf_page:
            return pdf_pages.get_page_size(pdf_page)
    with _open_raster_page(source, data, page) as image:
        # Pillow's TIFF plugin has already transposed the size.
        if image.format != "TIFF" and (
            image.getexif().get(ExifTags.Base.Orientation) in _TRANSPOSED_EXIF_ORIENTATIONS
        ):
            return image.height, image.width
        return image.size


def load_image(source: Path | bytes, page: int = 0) -> Image.Image:
    """Decode an image to RGB, applying its EXIF orientation and removing transparency.

    Args:
        source: A path or an encoded file.
        page: The page number, from 1. It is required for a multi-page PDF or TIFF, and ignored otherwise.

    Raises:
        InputError: If the file is missing, corrupt, in an unsupported format or over a limit.
    """
    data = read_bytes(source)
    if pdf_pages.is_pdf(data):
        with open_pdf_page(source, data, page) as pdf_page:
            return pdf_pages.render_page(pdf_page)
    with _open_raster_page(source, data, page) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            # Pillow clips these modes at 255. Scaling by the maximum also handles 12 bits stored as 16.
            levels = np.nan_to_num(np.asarray(image, np.float32), posinf=0).clip(0)
            image = Image.fromarray((levels * (255 / (levels.max() or 1))).round().astype(np.uint8))
        if image.has_transparency_data:
            image = _remove_transparency(image.convert("RGBA"))
        return image if image.mode == "RGB" else image.convert("RGB")


@contextmanager
def open_pdf_page(source: Path | bytes, data: bytes, page: int) -> Iterator[Any]:
    """Yield page number `page` of the PDF `data` as a `pypdfium2.PdfPage`. Errors name `source`."""
    with _prefix_source(source), pdf_pages.open_document(data) as document:
        yield pdf_pages.load_page(document, _get_page_index(page, len(document)))


def _remove_transparency(image: Image.Image) -> Image.Image:
    """Composite an RGBA image onto a background that contrasts with the edges of its content."""
    alpha = image.getchannel("A")
    alpha_levels = np.flatnonzero(alpha.histogram())
    if alpha_levels[0] == 255:
        return image
    # Rescaling the alpha range makes uniformly translucent text opaque.
    alpha = alpha.point(lambda level: min(round(level * 255 / max(alpha_levels[-1], 1)), 255))
    # Include the edges of both translucent and opaque content, because either may be text.
    level_bands = alpha.point(lambda level: 64 * (level > 15) + 64 * (level > 127))
    histogram = np.array(image.convert("L").histogram(level_bands.filter(ImageFilter.FIND_EDGES)))

    def count_low_contrast_pixels(background: int) -> int:
        return histogram[np.abs(np.arange(256) - background) < _MIN_CONTRAST].sum()

    background = min(_BACKGROUND_LEVELS, key=count_low_contrast_pixels)
    return Image.composite(image.convert("RGB"), Image.new("RGB", image.size, (background,) * 3), alpha)


def _prefix_source(source: Path | bytes) -> AbstractContextManager[None]:
    return prefix_errors(source if isinstance(source, Path) else "image")


@contextmanager
def _open_raster(data: bytes) -> Iterator[Image.Image]:
    formats: tuple[str, ...] = _PILLOW_FORMATS
    if data[4:8] == b"ftyp" and data[8:12] in _HEIF_BRANDS:
        with require_extra("photos"):
            import pi_heif

        pi_heif.register_heif_opener()
        formats = ("HEIF", *formats)
    try:
        with Image.open(io.BytesIO(data), formats=formats) as image:
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(
            f"over the limit of {limits.MAX_IMAGE_PIXELS:,} pixels; downscale the image"
        ) from None
    except UnidentifiedImageError:
        format_names = ", ".join((*_PILLOW_FORMATS, "HEIC", "PDF"))
        raise InputError(f"not an image in a supported format ({format_names})") from None
    except (OSError, SyntaxError, ValueError, EOFError, TypeError, RuntimeError, struct.error) as error:
        raise InputError(f"corrupt image: {' '.join(str(error).split())}") from None


@contextmanager
def _open_raster_page(source: Path | bytes, data: bytes, page: int) -> Iterator[Image.Image]:
    with _prefix_source(source), _open_raster(data) as image:
        if page_index := _get_page_index(page, _count_raster_pages(image)):
            image.seek(page_index)
        if image.width * image.height > limits.MAX_IMAGE_PIXELS:
            raise Image.DecompressionBombError
        yield image


def _count_raster_pages(image: Image.Image) -> int:
    """Return the frame count of a TIFF, and 1 for other formats, whose frames are animations or previews."""
    return getattr(image, "n_frames", 1) if image.format == "TIFF" else 1


def _get_page_index(page: int, page_count: int) -> int:
    """Return the index of `page`. A single-page image ignores `page`, which may refer to its OCR file."""
    if page_count == 1:
        return 0
    if not 1 <= page <= page_count:
        received = f". Received: page={page}" if page else ""
        raise InputError(f"has {page_count} pages: set 'page' to a number from 1 to {page_count}{received}")
    return page - 1
