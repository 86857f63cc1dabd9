"""Azure Read: Computer Vision 2 and 3, Image Analysis 4, and Document Intelligence."""

from typing import Any

from data_tfrecord.errors import InputError
from data_tfrecord.readers.ocr.page import Page, add_page

KEYS = {"analyzeresult", "createddatetime", "modelid", "readresult", "readresults", "recognitionresults"}

_PIXELS_PER_INCH = 300  # PDF pages are measured in inches.


def parse_pages(responses: list[Any]) -> dict[int, Page]:
    """Parse `responses`, whose keys are lowercase without underscores, into pages by page number."""
    pages: dict[int, Page] = {}
    page_results = (page_result for response in responses for page_result in _get_page_results(response))
    for default_number, page_result in enumerate(page_results, 1):
        page_number = int(page_result.get("page", page_result.get("pagenumber", default_number)))
        add_page(pages, page_number, _parse_page(page_result))
    return pages


def _get_page_results(response: Any) -> list[Any]:
    if response.get("status", "succeeded").lower() != "succeeded":
        raise InputError(f"the Azure operation's status is {response['status']}")
    result = response.get("analyzeresult") or response.get("readresult") or response
    if "blocks" in result:
        lines = [line for block in result["blocks"] for line in block["lines"]]
        return [response["metadata"] | {"lines": lines}]
    page_results = result.get("readresults") or result.get("recognitionresults") or result["pages"]
    _validate_text_is_included(result, page_results)
    return page_results


def _validate_text_is_included(result: Any, page_results: list[Any]) -> None:
    """A blank page has empty lists. A response that was requested without its text omits them."""
    if any(page.get("lines") or page.get("words") for page in page_results):
        return
    has_text = result.get("content", "").strip()
    is_blank = "content" in result or any(page.keys() & {"lines", "words"} for page in page_results)
    if has_text or not is_blank:
        raise InputError(
            "no page has `lines` or `words`; save the whole response, and for a Form Recognizer 2 model, "
            "request it with includeTextDetails=true"
        )


def _parse_page(page_result: Any) -> Page:
    scale = _PIXELS_PER_INCH if page_result.get("unit") == "inch" else 1
    width, height = page_result["width"], page_result["height"]
    page = Page((round(width * scale), round(height * scale)), (width, height))
    line_words = (word for line in page_result.get("lines", []) for word in line["words"])
    for word in page_result.get("words") or line_words:
        polygon = word.get("polygon") or word.get("boundingpolygon") or word["boundingbox"]
        points = [(point["x"], point["y"]) if isinstance(point, dict) else point for point in polygon]
        page.add_word(word["content"] if "content" in word else word["text"], points)
    return page
