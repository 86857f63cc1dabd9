import shutil
import subprocess

import numpy as np
import pytest

from tests.data_tfrecord import files
from tests.data_tfrecord.files import (
    HEIGHT,
    WIDTH,
    WORDS,
    get_error_message,
    get_words,
    read_all,
    write_json,
    write_lines,
)

SECOND_PAGE = {'"Back': [64, 120, 320, 240]}
SIZE = {"width": WIDTH, "height": HEIGHT}


def make_google_file_page(words, page_number):
    word_results = [
        {
            "symbols": [{"text": letter} for letter in text],
            "boundingBox": {
                "normalizedVertices": [{"x": x / WIDTH, "y": y / HEIGHT} for x, y in files.get_corners(box)]
            },
        }
        for text, box in words.items()
    ]
    page = SIZE | {"blocks": [{"paragraphs": [{"words": word_results}]}]}
    return {"fullTextAnnotation": {"pages": [page]}, "context": {"pageNumber": page_number}}


def make_document_intelligence_page(words, page_number):
    word_results = [
        {"content": text, "polygon": np.ravel(files.get_corners(box)).tolist()} for text, box in words.items()
    ]
    return SIZE | {"page_number": page_number, "unit": "pixel", "words": word_results}


def make_textract_blocks(words, page_number):
    """Return the PAGE, LINE and WORD blocks of a page with their links. Only the words have `Page`."""
    page, line, *word_blocks = files.make_textract_response(words)["Blocks"]
    for index, block in enumerate(word_blocks):
        block |= {"Id": f"word-{page_number}-{index}", "Page": page_number}
    line["Id"] = f"line-{page_number}"
    for parent, children in ((page, [line]), (line, word_blocks)):
        parent["Relationships"] = [{"Type": "CHILD", "Ids": [child["Id"] for child in children]}]
    return [page, line, *word_blocks]


def make_textract_job_response(blocks, page_count=1, **other_keys):
    return {"DocumentMetadata": {"Pages": page_count}, "Blocks": blocks} | other_keys


PAGE_BLOCKS, SECOND_PAGE_BLOCKS = make_textract_blocks(WORDS, 1), make_textract_blocks(SECOND_PAGE, 2)
TWO_PAGE_DOCUMENTS = {
    "textract-split-page": [
        make_textract_job_response(PAGE_BLOCKS[:3], 2, NextToken="t"),
        make_textract_job_response(PAGE_BLOCKS[3:] + SECOND_PAGE_BLOCKS, 2),
    ],
    "textract-stale-token": make_textract_job_response(PAGE_BLOCKS + SECOND_PAGE_BLOCKS, 2, NextToken="t"),
    "textract-expense": {"ExpenseDocuments": [{"Blocks": SECOND_PAGE_BLOCKS}, {"Blocks": PAGE_BLOCKS}]},
    "textract-id": {
        "IdentityDocuments": [files.make_textract_response(), files.make_textract_response(SECOND_PAGE)]
    },
    "google": {
        "responses": [{"responses": [make_google_file_page(WORDS, 1), make_google_file_page(SECOND_PAGE, 2)]}]
    },
    "textract": [
        files.make_textract_response(Page=1) | {"NextToken": "t"},
        files.make_textract_response(SECOND_PAGE, Page=2),
    ],
    "textract-sync": [files.make_textract_response(), files.make_textract_response(SECOND_PAGE)],
    "azure": files.make_azure_response(files.make_azure_page(), files.make_azure_page(SECOND_PAGE, 2)),
    "document-intelligence": {
        "model_id": "prebuilt-read",
        "pages": [make_document_intelligence_page(WORDS, 1), make_document_intelligence_page(SECOND_PAGE, 2)],
    },
    "tesseract": files.make_tesseract_tsv(WORDS, SECOND_PAGE),
}


def write_example_with_ocr_file(directory, document, **other_keys):
    if isinstance(document, str):
        (directory / "ocr").write_text(document, encoding="utf-8")
    else:
        write_json(directory / "ocr", document)
    return write_lines(directory / "a.jsonl", {"ocr": "ocr"} | other_keys)


@pytest.mark.parametrize("name", TWO_PAGE_DOCUMENTS)
def test_pages_are_neither_overlaid_nor_dropped(tmp_path, name):
    assert "has 2 pages: select a page with 'page'" in get_error_message(
        write_example_with_ocr_file(tmp_path, TWO_PAGE_DOCUMENTS[name], **SIZE)
    )
    rows = [{"ocr": "ocr", "page": page} | SIZE for page in (1, 2, 3)]
    first_page, second_page = read_all(write_lines(tmp_path / "a.jsonl", *rows[:2]))
    assert (get_words(first_page), get_words(second_page)) == (WORDS, SECOND_PAGE)
    assert first_page.image_id != second_page.image_id
    assert "has no page 3" in get_error_message(write_lines(tmp_path / "a.jsonl", rows[2]))


def test_ocr_file_as_input_gives_a_layout_per_page(tmp_path):
    examples = read_all(write_json(tmp_path / "scan.json", TWO_PAGE_DOCUMENTS["azure"]))
    assert [(example.image_id, get_words(example)) for example in examples] == [
        ("scan.json#1", WORDS),
        ("scan.json#2", SECOND_PAGE),
    ]


@pytest.mark.parametrize(
    "document",
    [
        {},
        {"responses": [{}]},
        files.make_azure_response(SIZE | {"lines": []}),
        make_textract_job_response([{"BlockType": "PAGE"}]),
    ],
)
def test_blank_page_has_no_words(tmp_path, document):
    (example,) = read_all(write_example_with_ocr_file(tmp_path, document))
    assert example.ocr.texts == ()


def test_blank_page_of_a_google_pdf_response_is_a_page(tmp_path):
    responses = [{"context": {"pageNumber": 1}}, make_google_file_page(WORDS, 2)]
    examples = read_all(write_json(tmp_path / "scan.json", {"responses": [{"responses": responses}]}))
    assert list(map(get_words, examples)) == [{}, WORDS]


def test_azure_image_analysis_4_is_read(tmp_path):
    word_results = [
        {"text": text, "boundingPolygon": [{"x": x, "y": y} for x, y in files.get_corners(box)]}
        for text, box in WORDS.items()
    ]
    document = {"metadata": SIZE, "readResult": {"blocks": [{"lines": [{"words": word_results}]}]}}
    (example,) = read_all(write_example_with_ocr_file(tmp_path, document))
    assert (get_words(example), example.width) == (WORDS, WIDTH)


@pytest.mark.parametrize(
    ("document", "size", "expected_cause"),
    [
        (files.make_textract_response(), {}, "does not state the page's size"),
        (files.make_textract_response() | {"NextToken": "t"}, SIZE, "words are missing"),
        ({"JobStatus": "IN_PROGRESS"}, SIZE, "IN_PROGRESS"),
        ({"status": "running", "createdDateTime": "now"}, SIZE, "running"),
        ({"responses": [{"error": {"code": 3, "message": "Bad image data."}}]}, SIZE, "Bad image data."),
        (files.make_google_vision_response(), {"width": 100, "height": 75}, "words outside"),
        ({"Blocks": [{"BlockType": "WORD"}]}, SIZE, "'geometry' is missing"),
        ({"words": []}, SIZE, "not the output of"),
        (make_textract_job_response(PAGE_BLOCKS[:-1]), SIZE, "child block word-1-2 is absent"),
        (make_textract_job_response(PAGE_BLOCKS[:-1], NextToken="t"), SIZE, "child block word-1-2 is absent"),
        (make_textract_job_response(PAGE_BLOCKS, 2, NextToken="t"), SIZE, "DocumentMetadata.Pages is 2"),
        (
            make_textract_job_response(PAGE_BLOCKS[3:] + SECOND_PAGE_BLOCKS, 2),
            SIZE,
            "DocumentMetadata.Pages is 2",
        ),
        ({"Blocks": PAGE_BLOCKS[3:] + SECOND_PAGE_BLOCKS}, SIZE, "has no PAGE block"),
        ({"Blocks": files.make_textract_response()["Blocks"][:2]}, SIZE, "no WORD blocks"),
        ({"ExpenseDocuments": [{"SummaryFields": []}]}, SIZE, "'blocks' is missing"),
        (files.make_azure_response(SIZE | {"page": 1}), SIZE, "no page has `lines` or `words`"),
        (
            {"analyzeResult": {"content": "TOTAL", "pages": [SIZE | {"words": []}]}},
            SIZE,
            "no page has `lines`",
        ),
        ({"fullTextAnnotation": {"text": "TOTAL"}}, SIZE, "text but not its words"),
    ],
)
def test_incomplete_output_raises_input_error(tmp_path, document, size, expected_cause):
    message = get_error_message(write_example_with_ocr_file(tmp_path, document, **size))
    assert message.startswith(f"{tmp_path / 'a.jsonl'}:1: {tmp_path / 'ocr'}: ")
    assert expected_cause in message


def test_recorded_google_vision_output_uses_the_size_of_its_image(shared_data):
    (example,) = read_all(shared_data / "formats" / "google-vision" / "page.json")
    assert (example.width, example.height, len(example.ocr)) == (826, 1169, 429)
    assert (example.ocr.texts[0], example.ocr.boxes[0].tolist()) == ("Optical", [80, 109, 184, 131])


def test_recorded_textract_output_gives_words_and_not_lines_or_cells(shared_data, tmp_path):
    row = {"ocr": str(shared_data / "formats" / "textract" / "response.json"), "width": 1000, "height": 500}
    (example,) = read_all(write_lines(tmp_path / "a.jsonl", row))
    assert (len(example.ocr), example.ocr.texts[0]) == (53, "Applicant")
    np.testing.assert_allclose(example.ocr.boxes[0], [30.03, 15.34, 137.19, 36.11], atol=0.01)


@pytest.mark.skipif(not shutil.which("tesseract"), reason="needs Debian's tesseract-ocr")
def test_tesseract_output_matches_the_rendered_words_and_boxes(tmp_path):
    (first_image, first_boxes), (second_image, second_boxes) = (
        files.draw_sign("OPEN", "TODAY"),
        files.draw_sign("CLOSED"),
    )
    first_image.save(tmp_path / "scan.tif", save_all=True, append_images=[second_image])
    subprocess.run(
        ["tesseract", tmp_path / "scan.tif", tmp_path / "scan", "tsv"], check=True, capture_output=True
    )
    first_page, second_page = read_all(tmp_path / "scan.tsv")
    assert (first_page.ocr.texts, second_page.ocr.texts) == (("OPEN", "TODAY"), ("CLOSED",))
    np.testing.assert_allclose(
        [*first_page.ocr.boxes, *second_page.ocr.boxes], [*first_boxes, *second_boxes], atol=8
    )
