"""Tesseract's TSV output, from `tesseract image.png image tsv`."""

import re
from pathlib import Path

from data_tfrecord.errors import convert_parse_errors, prefix_errors
from data_tfrecord.readers.ocr.page import Page, add_page
from data_tfrecord.storage.text_files import decode_text

_PAGE_LEVEL, _WORD_LEVEL = 1, 5


def matches_format(path: Path) -> bool:
    """Return whether the file at `path` starts with Tesseract's TSV header."""
    with path.open("rb") as file:
        return b"level\tpage_num\t" in file.readline(64)


def parse_pages(path: Path) -> dict[int, Page]:
    """Parse the TSV file at `path` into pages by page number."""
    # The csv module does not apply: Tesseract never quotes, and a word can start with a quotation mark.
    header, *lines = re.split(r"\r?\n", decode_text(path.read_bytes(), path))
    pages: dict[int, Page] = {}
    for line_number, line in enumerate(lines, 2):
        if not line.strip():
            continue
        with prefix_errors(f"{path}:{line_number}"), convert_parse_errors("Tesseract's TSV"):
            row = dict(zip(header.split("\t"), line.split("\t"), strict=False))
            level, page_number, left, top, width, height = (
                int(row[key]) for key in ("level", "page_num", "left", "top", "width", "height")
            )
            if level == _PAGE_LEVEL:
                add_page(pages, page_number, Page((width, height)))
            elif level == _WORD_LEVEL:
                pages[page_number].add_word(row.get("text", ""), [left, top, left + width, top + height])
    return pages
