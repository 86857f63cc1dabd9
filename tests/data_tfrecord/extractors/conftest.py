import os

import pytest
from PIL import ImageFont

from data_tfrecord.errors import SetupError
from data_tfrecord.extractors import tesseract_cli
from data_tfrecord.extractors.image_features import ImageFeatureExtractor
from data_tfrecord.extractors.ocr_engine import OcrEngine


def report_missing_dependency(reason):
    """Skip the test with `reason`, or fail it in CI, which installs every dependency."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def extractor():
    """An extractor whose models and cache all tests share."""
    return ImageFeatureExtractor()


@pytest.fixture(scope="session")
def cyrillic_font():
    """A font with Cyrillic and Greek glyphs."""
    try:
        return ImageFont.truetype("DejaVuSans.ttf", 28)
    except OSError:
        report_missing_dependency("requires DejaVu Sans (fonts-dejavu-core)")


@pytest.fixture(scope="session")
def tesseract_with_russian():
    """Require Tesseract with the `rus` language pack."""
    try:
        tesseract_cli.validate_language("rus")
    except SetupError as error:
        report_missing_dependency(str(error))


@pytest.fixture
def ocr_calls(monkeypatch):
    """The images on which OCR has run."""
    images, read_image = [], OcrEngine.read_image

    def record_call(engine, image, excluded_boxes):
        images.append(image)
        return read_image(engine, image, excluded_boxes)

    monkeypatch.setattr(OcrEngine, "read_image", record_call)
    return images
