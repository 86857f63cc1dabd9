import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from data_tfrecord import limits
from data_tfrecord.errors import InputError, SetupError
from data_tfrecord.example import Regions
from data_tfrecord.extractors.image_features import ImageFeatureExtractor
from data_tfrecord.extractors.orientation import restore_boxes, rotate_upright
from data_tfrecord.readers.unread_text import has_much_unread_text
from tests.data_tfrecord.extractors.pages import (
    compute_content_box,
    draw_lines,
    extract_words,
    get_centers,
    split_words,
)

LINES = ("HARBOUR CINEMA", "NORTH STATION", "TOTAL 48.90")
RUSSIAN_LINES = ("Магазин Берёзка", "Итого 450 рублей")


def draw_filled_box(size, box):
    image = Image.new("RGB", size, "white")
    image.paste("black", box.tolist())
    return image


@pytest.mark.parametrize("scale", [1, 6])
def test_words_have_tight_boxes_at_any_resolution(extractor, scale):
    image, boxes = draw_lines(LINES)
    example = extract_words(extractor, image.resize((image.width * scale, image.height * scale)))
    assert (example.ocr.texts, example.rotation, example.unread_region_count) == (split_words(LINES), 0, 0)
    np.testing.assert_allclose(example.ocr.boxes / scale, boxes, atol=4)


@pytest.mark.parametrize("rotation", [90, 180, 270])
def test_rotated_scan_is_read_upright_and_its_boxes_map_back(extractor, rotation):
    image, boxes = draw_lines(LINES)
    rotated_image = image.rotate(-rotation, expand=True)
    example = extract_words(extractor, rotated_image)
    assert (example.ocr.texts, example.rotation) == (split_words(LINES), rotation)
    assert (example.width, example.height) == image.size
    assert rotate_upright(rotated_image, example.rotation) == image
    np.testing.assert_allclose(example.ocr.boxes, boxes, atol=4)
    expected_boxes = [
        compute_content_box(draw_filled_box(image.size, box).rotate(-rotation, expand=True)) for box in boxes
    ]
    np.testing.assert_allclose(restore_boxes(example.ocr.boxes, example), expected_boxes, atol=4)


def test_supplied_object_boxes_are_rotated_to_the_upright_frame(extractor):
    image = draw_lines(LINES)[0].rotate(180)
    objects = Regions(("logo", "unlocated"), np.array([[0, 0, 20, 10], [0, 0, 0, 0]], np.float32))
    example = extract_words(extractor, image, width=420, height=170, objects=objects)
    assert example.objects.boxes.tolist() == [[400, 160, 420, 170], [0, 0, 0, 0]]


@pytest.mark.parametrize("angle", [-4, 3])
def test_skewed_page_preserves_reading_order_and_tight_boxes(extractor, angle):
    lines = ("TAX 1.57", "TOTAL 21.17", "CASH 30.00")
    image = Image.new("RGB", (640, 220), "white")
    boxes = []
    for column, left in enumerate((30, 500)):
        column_image, column_boxes = draw_lines(
            [line.split()[column] for line in lines], (135, 220), None, (5, 45)
        )
        image.paste(column_image, (left, 0))
        boxes.append(column_boxes + np.array([left, 0, left, 0]))
    example = extract_words(extractor, image.rotate(angle, Image.Resampling.BICUBIC, fillcolor="white"))
    assert example.ocr.texts == split_words(lines)
    expected_boxes = [
        compute_content_box(draw_filled_box(image.size, box).rotate(angle, fillcolor="white"))
        for box in np.stack(boxes, 1).reshape(-1, 4)
    ]
    np.testing.assert_allclose(example.ocr.boxes, expected_boxes, atol=4)


def test_inverted_line_does_not_rotate_the_page(extractor):
    image = draw_lines(LINES, (420, 230))[0]
    image.paste(draw_lines(["FRAGILE"], (200, 60), origin=(30, 10))[0].rotate(180), (100, 165))
    example = extract_words(extractor, image)
    assert (example.ocr.texts, example.rotation) == ((*split_words(LINES), "FRAGILE"), 0)


def test_lines_at_tile_boundaries_are_detected(extractor):
    lines = [str(10_007 + 1_301 * index) for index in range(40)]
    image, boxes = draw_lines(lines, (140, 5000), line_pitch=124)
    example = extract_words(extractor, image)
    assert example.ocr.texts == tuple(lines)
    np.testing.assert_allclose(example.ocr.boxes, boxes, atol=4)


def test_line_that_spans_several_tiles_is_read_completely(extractor):
    words = tuple(f"Item{101 + 7 * index}" for index in range(28))
    image, boxes = draw_lines([" ".join(words)], (3600, 70))
    example = extract_words(extractor, image)
    assert example.ocr.texts == words
    np.testing.assert_allclose(example.ocr.boxes, boxes, atol=4)


def test_small_text_below_large_text_is_read(extractor):
    image = draw_lines(
        ["SALE", "SALE", "SALE", "SALE"], (4000, 3000), ImageFont.load_default(150), line_pitch=250
    )[0]
    ImageDraw.Draw(image).text((30, 1200), "Registered number 48213", "black", ImageFont.load_default(24))
    assert extract_words(extractor, image).ocr.texts[4:] == ("Registered", "number", "48213")


def test_page_over_the_word_limit_raises_input_error_before_recognition(monkeypatch):
    monkeypatch.setattr(limits, "MAX_WORDS", 2)
    with pytest.raises(InputError, match=r"at least \d words: the limit is 2"):
        extract_words(ImageFeatureExtractor(), draw_lines(LINES)[0])


@pytest.mark.parametrize("size", [(300, 200), (1, 1), (3, 5000)])
def test_blank_image_has_no_words(extractor, size):
    example = extract_words(extractor, Image.new("RGB", size, "gray"))
    assert (example.ocr.texts, example.unread_region_count) == ((), 0)


@pytest.mark.parametrize(
    "lines", [RUSSIAN_LINES, ("РЕСТОРАН МОСКВА", "СДАЧА 66.00", "ВЫХОД"), ("Καλημέρα κόσμε", "Σύνολο 12,50")]
)
def test_unsupported_script_is_counted_as_unread(extractor, cyrillic_font, lines):
    example = extract_words(extractor, draw_lines(lines, font=cyrillic_font)[0])
    assert example.unread_region_count >= len(lines)
    assert has_much_unread_text(example.unread_region_count, example.word_count)
    assert set(example.ocr.texts) <= set(split_words(lines))


def test_unsupported_script_is_reported_although_its_prices_are_read(extractor, cyrillic_font):
    image = draw_lines(("Молоко", "Хлеб белый", "Яблоки"), (640, 170), cyrillic_font)[0]
    image.paste(draw_lines(("2 x 10.50 21.00", "3 x 4.20 12.60", "4 x 7.10 28.40"), (300, 170))[0], (340, 0))
    example = extract_words(extractor, image)
    assert example.word_count >= 6
    assert has_much_unread_text(example.unread_region_count, example.word_count)


def test_unsupported_line_does_not_affect_the_other_lines(extractor, cyrillic_font):
    example = extract_words(extractor, draw_lines([*LINES, "Спасибо"], (420, 220), cyrillic_font)[0])
    assert (example.ocr.texts, example.unread_region_count) == (split_words(LINES), 1)


@pytest.mark.usefixtures("tesseract_with_russian")
@pytest.mark.parametrize("rotation", [0, 270])
def test_ocr_language_reads_its_script_and_is_part_of_the_cache_key(tmp_path, cyrillic_font, rotation):
    image, boxes = draw_lines(RUSSIAN_LINES, font=cyrillic_font)
    image = image.rotate(-rotation, expand=True)
    assert extract_words(ImageFeatureExtractor(tmp_path), image).unread_region_count
    example = extract_words(ImageFeatureExtractor(tmp_path, ocr_language="rus"), image)
    assert (example.ocr.texts, example.unread_region_count) == (split_words(RUSSIAN_LINES), 0)
    assert example.rotation == rotation
    np.testing.assert_allclose(get_centers(example.ocr.boxes), get_centers(boxes), atol=5)


@pytest.mark.usefixtures("tesseract_with_russian")
def test_unknown_ocr_language_error_lists_the_installed_packs():
    with pytest.raises(SetupError, match=r"no language pack 'klingon'\. Installed: .*rus"):
        ImageFeatureExtractor(ocr_language="rus+klingon")


def test_ocr_language_without_tesseract_raises_an_error_with_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SetupError, match="apt-get install tesseract-ocr"):
        ImageFeatureExtractor(ocr_language="rus")
