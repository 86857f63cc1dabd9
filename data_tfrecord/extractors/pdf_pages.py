"""Open and render the pages of a PDF with PDFium."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from PIL import Image

from data_tfrecord import limits
from data_tfrecord.errors import InputError, require_extra

PIXELS_PER_POINT = 2  # 144 dpi
MAX_PAGE_PIXELS = 16_000_000
_MAX_PAGE_SIDE = 32_000
_MIN_OCR_PIXELS_PER_POINT = 3
_MIN_SCAN_SIDE = 256
_MAX_SHAPE_SEGMENT_COUNT = 20  # a rounded rectangle has 17, and the outline of a curved glyph has more

# PDFium is not thread-safe, even across documents.
_PDFIUM_LOCK = threading.RLock()


def is_pdf(data: bytes) -> bool:
    """Return whether `data` has a PDF header, which may follow whitespace or a byte order mark."""
    return data[:1024].lstrip(b"\xef\xbb\xbf\0\t\r\n ").startswith(b"%PDF-")


@contextmanager
def open_document(data: bytes) -> Iterator[Any]:
    """Yield a `pypdfium2.PdfDocument`, holding the PDFium lock until it and its pages are closed."""
    with require_extra("photos"):
        import pypdfium2

    with _PDFIUM_LOCK:
        try:
            with closing(pypdfium2.PdfDocument(data)) as document:
                yield document
        except pypdfium2.PdfiumError as error:
            if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
                raise InputError("the PDF is password-protected; save a copy without the password") from None
            raise InputError(f"corrupt PDF: {error}") from None


def load_page(document: Any, page_index: int) -> Any:
    """Return a `pypdfium2.PdfPage` whose content includes its form field values and annotations."""
    import pypdfium2

    document.init_forms()
    with closing(document[page_index]) as page:
        pypdfium2.raw.FPDFPage_Flatten(page, pypdfium2.raw.FLAT_NORMALDISPLAY)
    return document[page_index]  # flattening takes effect when the page is reloaded


def get_page_size(page: Any, pixels_per_point: float = PIXELS_PER_POINT) -> tuple[int, int]:
    """Return the page's width and height in pixels, scaled down if needed to `MAX_PAGE_PIXELS`."""
    width, height = (max(side, 1) for side in page.get_size())
    max_scale = min(math.sqrt(MAX_PAGE_PIXELS / (width * height)), _MAX_PAGE_SIDE / max(width, height))
    scale = min(pixels_per_point, max_scale)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def render_page(page: Any, pixels_per_point: float = PIXELS_PER_POINT) -> Image.Image:
    """Render the page to an RGB image of the size that `get_page_size` returns."""
    import pypdfium2

    if max(map(math.prod, _list_image_sizes(page)), default=0) > limits.MAX_IMAGE_PIXELS:
        raise InputError(f"an embedded image is over the limit of {limits.MAX_IMAGE_PIXELS:,} pixels")
    size = get_page_size(page, pixels_per_point)
    # PdfPage.render rounds the size up, which would resample a scan that is rendered at its own resolution.
    with closing(pypdfium2.PdfBitmap.new_native(*size, pypdfium2.raw.FPDFBitmap_BGR)) as bitmap:
        bitmap.fill_rect((255, 255, 255, 255), 0, 0, *size)
        pypdfium2.raw.FPDF_RenderPageBitmap(bitmap, page, 0, 0, *size, 0, pypdfium2.raw.FPDF_ANNOT)
        return bitmap.to_pil().convert("RGB")


def render_page_for_ocr(page: Any) -> Image.Image:
    """Render a full-page scan at its own resolution, and any other page at 216 dpi or more."""
    image_sizes, page_size = _list_image_sizes(page), page.get_size()
    pixels_per_point = math.sqrt(sum(map(math.prod, image_sizes)) / max(math.prod(page_size), 1))
    is_scan = (
        len(image_sizes) == 1
        and min(image_sizes[0]) >= _MIN_SCAN_SIDE
        and math.isclose(min(image_sizes[0]), min(page_size) * pixels_per_point, rel_tol=0.005)
    )
    return render_page(
        page, pixels_per_point if is_scan else max(pixels_per_point, _MIN_OCR_PIXELS_PER_POINT)
    )


def has_graphics(page: Any) -> bool:
    """Return whether the page has an image or a complex path, either of which may contain text."""
    import pypdfium2

    return bool(_list_image_sizes(page)) or any(
        pypdfium2.raw.FPDFPath_CountSegments(path) > _MAX_SHAPE_SEGMENT_COUNT
        for path in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_PATH])
    )


def _list_image_sizes(page: Any) -> list[tuple[int, int]]:
    import pypdfium2

    return [image.get_px_size() for image in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])]
