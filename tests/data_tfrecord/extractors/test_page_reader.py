from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from data_tfrecord.extractors.image_decoding import load_image
from data_tfrecord.extractors.orientation import restore_boxes
from tests.data_tfrecord.extractors.pages import (
    build_pdf,
    compute_content_box,
    draw_lines,
    encode_image,
    extract_words,
    get_centers,
    split_words,
)

TOTAL_CONTENT = b"BT /F 14 Tf 60 120 Td (TOTAL 12.50) Tj ET"
SCAN_LINES = ("HARBOUR CINEMA", "TOTAL 48.90")


def test_each_page_is_read_from_its_text_layer_without_ocr(extractor, ocr_calls):
    pdf = build_pdf(TOTAL_CONTENT, b"BT /F 14 Tf 60 120 Td (Caf\xe9 co-) Tj 0 -16 Td (operative) Tj ET", b"")
    texts = [extract_words(extractor, pdf, page).ocr.texts for page in (1, 2, 3)]
    assert texts == [("TOTAL", "12.50"), ("Café", "co-", "operative"), ()]
    assert not ocr_calls


@pytest.mark.parametrize(
    ("page_entries", "content", "rotation"),
    [
        (b"", TOTAL_CONTENT, 0),
        (b"/CropBox [40 30 280 190]", TOTAL_CONTENT + b" BT /F 9 Tf 60 5 Td (cropped) Tj ET", 0),
        (b"/Rotate 90 /CropBox [40 30 280 190]", TOTAL_CONTENT, 90),
        (b"/Rotate 180", TOTAL_CONTENT, 180),
        (b"", b"0 1 -1 0 200 0 cm " + TOTAL_CONTENT, 270),
        (b"/Rotate 90", b"0 1 -1 0 200 0 cm " + TOTAL_CONTENT, 0),
    ],
)
def test_text_layer_boxes_match_the_rendered_words(extractor, page_entries, content, rotation):
    pdf = build_pdf(content, page_entries=page_entries)
    example = extract_words(extractor, pdf)
    assert (example.ocr.texts, example.rotation) == (("TOTAL", "12.50"), rotation)
    assert example.ocr.boxes[0, 2] < example.ocr.boxes[1, 0]
    boxes = restore_boxes(example.ocr.boxes, example)
    union = [*boxes[:, :2].min(0), *boxes[:, 2:].max(0)]
    np.testing.assert_allclose(union, compute_content_box(load_image(pdf)), atol=8)


def test_filled_form_field_is_read(extractor):
    field = (
        b"<< /Subtype /Widget /FT /Tx /T (name) /V (Smith) /Rect [60 40 200 60] /F 4 /DA (/F 12 Tf 0 g) >>"
    )
    form = b"/AcroForm << /Fields [] /NeedAppearances true /DR << /Font << /F 3 0 R >> >> >>"
    pdf = build_pdf(TOTAL_CONTENT, page_entries=b"/Annots [%s]" % field, catalog_entries=form)
    assert extract_words(extractor, pdf).ocr.texts == ("TOTAL", "12.50", "Smith")


@pytest.mark.parametrize("rotation", [0, 90])
def test_scanned_pdf_is_read_at_the_resolution_of_its_scan(extractor, ocr_calls, rotation):
    image, boxes = draw_lines(SCAN_LINES, (480, 300))
    scan = image.rotate(-rotation, expand=True)
    example = extract_words(extractor, encode_image(scan, "PDF", resolution=288))
    assert (example.ocr.texts, example.rotation) == (split_words(SCAN_LINES), rotation)
    assert [image.size for image in ocr_calls] == [scan.size]
    np.testing.assert_allclose(example.ocr.boxes, boxes * 144 / 288, atol=3)


def test_text_in_an_embedded_image_is_added_to_the_text_layer(extractor):
    logo, boxes = draw_lines(["ACME"], (160, 80))
    example = extract_words(extractor, build_pdf(TOTAL_CONTENT + b" 80 0 0 40 0 160 cm /I Do", image=logo))
    assert example.ocr.texts == ("TOTAL", "12.50", "ACME")
    np.testing.assert_allclose(get_centers(example.ocr.boxes[2]), get_centers(boxes), atol=3)


def test_searchable_scan_has_no_duplicate_words(extractor):
    scan = load_image(build_pdf(TOTAL_CONTENT))
    pdf = build_pdf(b"q 300 0 0 200 0 0 cm /I Do Q 3 Tr " + TOTAL_CONTENT, image=scan)
    example = extract_words(extractor, pdf)
    assert (example.ocr.texts, example.ocr_source) == (("TOTAL", "12.50"), "pdf-text-layer")


def test_text_layer_without_unicode_values_is_replaced_by_ocr(extractor):
    # A Type 3 font whose glyph is an image of a word, under a name that maps to no character.
    font = (
        b"<< /Type /Font /Subtype /Type3 /FontBBox [0 0 2 1] /FontMatrix [1 0 0 1 0 0] /FirstChar 65 "
        b"/LastChar 65 /Widths [2] /Encoding << /Differences [65 /g1] >> /CharProcs << /g1 8 0 R >> "
        b"/Resources << /XObject << /I 4 0 R >> >> >>"
    )
    glyph_content = b"2 0 d0 2 0 0 1 0 0 cm /I Do"  # object 8 is the second content stream
    glyph_image = draw_lines(["ACME"], (160, 80))[0]
    pdf = build_pdf(b"BT /F 40 Tf 60 100 Td (A) Tj ET", glyph_content, font=font, image=glyph_image)
    assert extract_words(extractor, pdf, 1).ocr.texts == ("ACME",)


def test_threads_read_pdf_pages_concurrently(extractor):
    pdf = build_pdf(*(b"BT /F 14 Tf 60 120 Td (Page %d) Tj ET" % page for page in range(1, 41)))
    with ThreadPoolExecutor(8) as executor:
        texts = list(executor.map(lambda page: extract_words(extractor, pdf, page).ocr.texts, range(1, 41)))
    assert texts == [("Page", str(page)) for page in range(1, 41)]
