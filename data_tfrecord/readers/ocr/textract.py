"""Amazon Textract's text detection, document, expense and ID analysis: a response, or a list of them."""

from itertools import islice, takewhile
from typing import Any

from data_tfrecord.errors import InputError
from data_tfrecord.readers.ocr.page import Page, add_page

_DOCUMENT_KEYS = ("expensedocuments", "identitydocuments")
KEYS = {"blocks", "documentmetadata", "jobstatus", *_DOCUMENT_KEYS}


def parse_pages(responses: list[Any]) -> dict[int, Page]:
    """Parse `responses`, whose keys are lowercase without underscores, into pages by page number.

    Raises:
        InputError: If the responses hold only a part of the document's words.
    """
    blocks = [block for response in responses for block in _get_blocks(response)]
    pages: dict[int, Page] = {}
    page_number = 0
    for index, block in enumerate(blocks):
        if block["blocktype"] == "PAGE":
            page_number = int(block.get("page") or _find_page_number(blocks, index) or page_number + 1)
            add_page(pages, page_number, Page(coordinate_size=(1, 1)))
        elif block["blocktype"] == "WORD":
            box = block["geometry"]["boundingbox"]
            corners = [box["left"], box["top"], box["left"] + box["width"], box["top"] + box["height"]]
            # Synchronous calls omit `Page`: a page's blocks follow its PAGE block.
            word_page_number = int(block.get("page", page_number or 1))
            pages.setdefault(word_page_number, Page(coordinate_size=(1, 1))).add_word(block["text"], corners)
    if error_message := _find_missing_content(responses, blocks, len(pages)):
        raise InputError(
            f"{error_message}, so words are missing; save all of the job's responses, whole, as a list"
        )
    return pages


def _get_blocks(response: Any) -> list[Any]:
    if response.get("jobstatus", "SUCCEEDED") != "SUCCEEDED":
        raise InputError(f"the Textract job's status is {response['jobstatus']}")
    documents = next((response[key] for key in _DOCUMENT_KEYS if key in response), [response])
    return [block for document in documents for block in document["blocks"]]


def _find_page_number(blocks: list[Any], page_block_index: int) -> int | None:
    """AnalyzeExpense sets `Page` on the words of a page, but not on its PAGE block."""
    page_blocks = takewhile(
        lambda block: block["blocktype"] != "PAGE", islice(blocks, page_block_index + 1, None)
    )
    return next((block["page"] for block in page_blocks if "page" in block), None)


def _find_missing_content(responses: list[Any], blocks: list[Any], parsed_page_count: int) -> str | None:
    """Describe the evidence that the blocks are incomplete. A NextToken is not proof: it can be stale."""
    block_types = [block["blocktype"] for block in blocks]
    page_block_count = block_types.count("PAGE")
    declared_page_count = max(
        int(response.get("documentmetadata", {}).get("pages", 0)) for response in responses
    )
    if page_block_count < declared_page_count:
        return (
            f"DocumentMetadata.Pages is {declared_page_count}, but the PAGE block count is {page_block_count}"
        )
    if 0 < page_block_count < parsed_page_count:
        return "a page with words has no PAGE block"
    child_ids = {
        child_id
        for block in blocks
        if block["blocktype"] in ("PAGE", "LINE")
        for relationship in block.get("relationships", [])
        if relationship["type"] == "CHILD"
        for child_id in relationship["ids"]
    }
    if missing_ids := child_ids - {block.get("id") for block in blocks}:
        return f"the child block {min(missing_ids)} is absent"
    if "LINE" in block_types and "WORD" not in block_types:
        return "there are LINE blocks but no WORD blocks"
    if responses[-1].get("nexttoken") and not (declared_page_count and child_ids):
        return "the last response has a NextToken"
    return None
