"""Google Cloud Vision: TEXT_DETECTION and DOCUMENT_TEXT_DETECTION, on images and on files."""

from collections.abc import Iterator
from typing import Any

from data_tfrecord.errors import InputError
from data_tfrecord.readers.ocr.page import Page, add_page

KEYS = {"responses", "textannotations", "fulltextannotation"}


def parse_pages(responses: list[Any]) -> dict[int, Page]:
    """Parse `responses`, whose keys are lowercase without underscores, into pages by page number."""
    pages: dict[int, Page] = {}
    for default_number, response in enumerate(_flatten_responses(responses), 1):
        page_number = int(response.get("context", {}).get("pagenumber") or default_number)
        add_page(pages, page_number, _parse_page(response))
    return pages


def _flatten_responses(responses: list[Any]) -> Iterator[Any]:
    for response in responses:
        error = response.get("error", {})
        if cause := error.get("message") or error.get("code"):
            raise InputError(f"Google Vision reported an error: {cause}")
        yield from _flatten_responses(response["responses"]) if "responses" in response else [response]


def _parse_page(response: Any) -> Page:
    full_annotation, annotations = response.get("fulltextannotation", {}), response.get("textannotations", [])
    page_results = full_annotation.get("pages", [])
    if len(page_results) > 1:
        raise InputError(f"expected at most 1 page in `fullTextAnnotation`. Received: {len(page_results)}")
    page = Page((int(page_results[0]["width"]), int(page_results[0]["height"])) if page_results else None)
    # The first annotation is the whole text. Responses for PDF and TIFF files have only the tree of blocks.
    words = [(word["description"], word["boundingpoly"]) for word in annotations[1:]] or [
        ("".join(symbol["text"] for symbol in word["symbols"]), word["boundingbox"])
        for page_result in page_results
        for block in page_result.get("blocks", [])
        for paragraph in block.get("paragraphs", [])
        for word in paragraph.get("words", [])
    ]
    full_text = annotations[0].get("description", "") if annotations else full_annotation.get("text", "")
    if full_text.strip() and not words:
        raise InputError("the response has the page's text but not its words; save the whole response")
    for text, polygon in words:
        if not polygon.get("vertices"):
            page.coordinate_size = (1, 1)
        vertices = polygon.get("vertices") or polygon["normalizedvertices"]
        # The JSON encoding omits coordinates that are 0.
        page.add_word(text, [(vertex.get("x", 0), vertex.get("y", 0)) for vertex in vertices])
    return page
