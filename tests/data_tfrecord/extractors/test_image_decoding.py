from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw

from data_tfrecord import limits
from data_tfrecord.errors import InputError
from data_tfrecord.extractors.image_decoding import count_pages, get_image_size, load_image
from tests.data_tfrecord.extractors.pages import build_pdf, draw_lines, encode_image, extract_words
from tests.data_tfrecord.files import get_error_message, write_lines

UPRIGHT_IMAGE = draw_lines(["OPEN"])[0]
GRAY_LEVELS = np.asarray(UPRIGHT_IMAGE.convert("L"))


def save_with_exif_rotation(path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    UPRIGHT_IMAGE.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)


def create_transparent_text(level, opacity=1):
    alpha = ((255 - GRAY_LEVELS) * opacity).astype(np.uint8)
    return Image.fromarray(np.dstack([np.full_like(GRAY_LEVELS, level), alpha])).convert("RGBA")


SAVE_FUNCTIONS = {
    "rotated.jpg": save_with_exif_rotation,
    "rotated.tif": save_with_exif_rotation,
    "rotated.png": save_with_exif_rotation,
    "gray.png": UPRIGHT_IMAGE.convert("L").save,
    "cmyk.jpg": UPRIGHT_IMAGE.convert("CMYK").save,
    "palette.gif": UPRIGHT_IMAGE.convert("P").save,
    "color.avif": UPRIGHT_IMAGE.save,
    "alpha.png": create_transparent_text(0).save,
    "scan.pdf": lambda path: UPRIGHT_IMAGE.save(path, resolution=144),
    # The text's level is above 255, so Pillow's own conversion would clip it to white.
    "16-bit.png": Image.fromarray(GRAY_LEVELS.astype(np.uint16) * 255 + 500).save,
    "16-bit.tif": Image.fromarray(GRAY_LEVELS.astype(np.uint16) * 255 + 500).save,
}


@pytest.mark.parametrize("filename", SAVE_FUNCTIONS)
def test_every_format_decodes_to_the_same_upright_image(tmp_path, filename):
    SAVE_FUNCTIONS[filename](path := tmp_path / filename)
    image = load_image(path)
    assert (image.mode, count_pages(path)) == ("RGB", 1)
    assert image.size == get_image_size(path) == UPRIGHT_IMAGE.size
    assert np.abs(np.asarray(image, int) - np.asarray(UPRIGHT_IMAGE)).mean() < 0.5


def test_heic_image_is_decoded(extractor):
    # pi-heif has no encoder, so this file is `UPRIGHT_IMAGE` encoded by libheif's `heif-enc`.
    example = extract_words(extractor, Path(__file__).with_name("open.heic"))
    assert (example.ocr.texts, example.width, example.height) == (("OPEN",), 420, 170)


@pytest.mark.parametrize("opacity", [1, 0.3])
def test_white_text_on_a_transparent_background_stays_visible(opacity):
    image = load_image(encode_image(create_transparent_text(255, opacity)))
    np.testing.assert_allclose(image.convert("L"), 255 - GRAY_LEVELS, atol=4)


def test_white_and_black_text_on_a_transparent_background_are_both_read(extractor):
    image = create_transparent_text(255)
    image.paste(create_transparent_text(0), (0, 70))
    ImageDraw.Draw(image).rectangle((300, 20, 400, 140), "darkred")
    assert extract_words(extractor, image).ocr.texts == ("OPEN", "OPEN")


@pytest.mark.parametrize("image_format", ["TIFF", "PDF"])
def test_multi_page_file_requires_a_valid_page_number(image_format):
    options = {"save_all": True, "append_images": [Image.new("RGB", (6, 8))], "resolution": 144}
    data = encode_image(UPRIGHT_IMAGE, image_format, **options)
    assert (count_pages(data), get_image_size(data, 2), load_image(data, 2).size) == (2, (6, 8), (6, 8))
    for page in (0, 3):
        with pytest.raises(InputError, match="has 2 pages"):
            load_image(data, page)


def test_page_limit_applies_only_to_reading_every_page():
    pdf = build_pdf(*[b""] * 101)
    with pytest.raises(InputError, match="101 pages: the limit is 100"):
        count_pages(pdf)
    assert load_image(pdf, 101).size == (600, 400)


def test_oversized_pdf_page_is_scaled_down():
    assert get_image_size(encode_image(Image.new("L", (200, 200)), "PDF", resolution=1)) == (4000, 4000)


def test_pixel_limit_applies_to_an_image_within_a_pdf(monkeypatch):
    monkeypatch.setattr(limits, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(InputError, match="embedded image is over the limit of 1,000 pixels"):
        load_image(build_pdf(b"/I Do", image=UPRIGHT_IMAGE))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("save_file", "expected_cause"),
    [
        (lambda path: None, "no such image file"),
        (lambda path: path.write_text("<html>"), "not an image"),
        (lambda path: UPRIGHT_IMAGE.save(path, "EPS"), "not an image"),
        (lambda path: path.write_bytes(encode_image(UPRIGHT_IMAGE, "JPEG")[:1500]), "corrupt image"),
        (lambda path: path.write_bytes(build_pdf(b"")[:40]), "corrupt PDF"),
        (lambda path: Image.new("1", (11_000, 11_000)).save(path, "PNG"), "limit of 120,000,000 pixels"),
    ],
)
def test_invalid_image_error_includes_the_example_location(tmp_path, save_file, expected_cause):
    save_file(tmp_path / "a.jpg")
    message = get_error_message(write_lines(tmp_path / "a.jsonl", {"question": "what?", "image": "a.jpg"}))
    assert message.startswith(f"{tmp_path / 'a.jsonl'}:1: {tmp_path / 'a.jpg'}: ")
    assert expected_cause in message
