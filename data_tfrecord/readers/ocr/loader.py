"""Format detection and loading of OCR output files."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from data_tfrecord.errors import InputError, convert_parse_errors, prefix_errors
from data_tfrecord.readers.ocr import azure, google_vision, tesseract, textract
from data_tfrecord.readers.ocr.page import Page
from data_tfrecord.storage.text_files import parse_json

_JSON_READERS = {"google-vision": google_vision, "textract": textract, "azure": azure}


@dataclass(frozen=True)
class OcrDocument:
    """The content of an OCR output file.

    Attributes:
        source: The name of the program or service that wrote the file.
        pages: At least one page, by page number from 1.
    """

    source: str
    pages: dict[int, Page]

    def get_page(self, page_number: int) -> Page:
        """Return the page with `page_number`. 0 selects the only page of a single-page document."""
        if not page_number and len(self.pages) > 1:
            raise InputError(f"has {len(self.pages)} pages: select a page with 'page'")
        if page_number and page_number not in self.pages:
            raise InputError(
                f"has no page {page_number}: its pages range from {min(self.pages)} to {max(self.pages)}"
            )
        return self.pages[page_number or min(self.pages)]


def matches_format(document: Any) -> bool:
    """Return whether the parsed JSON `document` is the output of a supported OCR service."""
    return _detect_source(document) is not None


def read_ocr_file(path: Path) -> OcrDocument:
    """Read the output of Google Vision, Textract, Azure or Tesseract, detecting the format by content.

    Raises:
        InputError: If the file is missing, has another format, or holds only a part of the text.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such file; 'ocr' is a list of words or the path of an OCR file")
    file_status = path.stat()
    return _read_cached(path, file_status.st_mtime_ns, file_status.st_size)


@lru_cache(maxsize=4)
def _read_cached(path: Path, _mtime_ns: int, _size: int) -> OcrDocument:
    """Without the cache, every question about a long document would parse the whole file."""
    if tesseract.matches_format(path):
        source, pages = "tesseract", tesseract.parse_pages(path)
    else:
        source, pages = _parse_json_output(path)
    if not pages:
        raise InputError(f"{path}: contains no pages")
    return OcrDocument(source, pages)


def _parse_json_output(path: Path) -> tuple[str, dict[int, Page]]:
    document = parse_json(path.read_bytes(), path)
    if (source := _detect_source(document)) is None:
        raise InputError(f"{path}: not the output of Google Vision, Textract, Azure or Tesseract (TSV)")
    with prefix_errors(path), convert_parse_errors(f"{source} output"):
        responses = _normalize_keys(document if isinstance(document, list) else [document])
        return source, _JSON_READERS[source].parse_pages(responses)


def _detect_source(document: Any) -> str | None:
    responses = document if isinstance(document, list) and document else [document]
    for response in responses:
        if not isinstance(response, dict):
            return None
        keys = set(map(_normalize_key, response))
        if keys & {"question", "fields"}:
            return None
        if response and not (keys == {"context"} and isinstance(response.get("context"), dict)):
            return next((source for source, reader in _JSON_READERS.items() if keys & reader.KEYS), None)
    return "google-vision"  # Its response for a blank page is empty, apart from the `context` of a PDF page.


def _normalize_keys(value: Any) -> Any:
    """The services' REST APIs write camelCase and their Python clients snake_case. Nulls are removed."""
    if isinstance(value, dict):
        return {_normalize_key(key): _normalize_keys(item) for key, item in value.items() if item is not None}
    return [_normalize_keys(item) for item in value] if isinstance(value, list) else value


def _normalize_key(key: str) -> str:
    return key.replace("_", "").lower()
