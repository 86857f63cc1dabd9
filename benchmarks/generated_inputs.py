"""Generated receipts, scans and photos for `benchmarks.speed`.

As a script, it writes the questions on which version 0.1.0 trains its `small` model:

    python -m benchmarks.generated_inputs OUTPUT.jsonl
"""

import argparse
import json
from collections.abc import Iterable
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from data_tfrecord.documents import get_field_question
from data_tfrecord.storage import atomic
from data_tfrecord.synthetic.document_values import ValueGenerator, ValueType
from data_tfrecord.synthetic.ocr_errors import OcrErrorModel
from data_tfrecord.synthetic.page_layout import PageLayout
from data_tfrecord.synthetic.scenes import scenes

type ExampleMapping = dict[str, Any]

_FIELD_TYPES: dict[str, ValueType] = {
    "company": "company",
    "date": "date",
    "time": "time",
    "receipt number": "code",
    "cashier": "person",
    "subtotal": "amount",
    "tax": "amount",
    "total": "amount",
}
_HEADER_FIELD_COUNT = 5
_ITEM_COUNT = 18
_COLUMN_COUNT = 48
_PHOTO_SIZE = (1280, 720)
_TRAINING_SEED = 1_000_000  # The measured inputs have lower seeds.


def generate_receipt_questions(seed: int) -> list[ExampleMapping]:
    """Return one labelled example for each of the eight fields of a receipt of about 110 words."""
    rng = Random(seed)
    page, values = PageLayout(rng, _COLUMN_COUNT, OcrErrorModel(rng, 0)), ValueGenerator(rng)
    fields = {name: values.generate(value_type) for name, value_type in _FIELD_TYPES.items()}
    field_lines = [(f"{name.title()}:", value) for name, value in fields.items()]
    item_lines = [
        (f"{rng.randint(1, 9)} {values.generate_phrase(3, 3)}", values.generate("amount"))
        for _ in range(_ITEM_COUNT)
    ]
    for key, value in (*field_lines[:_HEADER_FIELD_COUNT], *item_lines, *field_lines[_HEADER_FIELD_COUNT:]):
        page.add_text(key, 0)
        page.add_text(value, _COLUMN_COUNT, align="right")
        page.row += 1
    layout = {"image_id": f"receipt-{seed}", **page.to_mapping()}
    return [
        {"question": get_field_question(name), "answers": [value], **layout} for name, value in fields.items()
    ]


def write_scans(directory: Path, image_count: int) -> list[Path]:
    """Write JPEG files of generated receipts to `directory`, and return their paths."""
    paths = [directory / f"scan-{seed}.jpg" for seed in range(image_count)]
    for seed, path in enumerate(paths):
        receipt = generate_receipt_questions(seed)[0]
        image = Image.new("RGB", (receipt["width"], receipt["height"]), "white")
        _draw_words(image, receipt["ocr"])
        image.save(path)
    return paths


def write_photos(directory: Path, image_count: int) -> list[Path]:
    """Write JPEG files of signs on a textured background to `directory`, and return their paths."""
    paths = [directory / f"photo-{index}.jpg" for index in range(image_count)]
    rng = np.random.default_rng(0)
    for path, scene in zip(paths, scenes(image_count, seed=0), strict=True):
        image = Image.fromarray(rng.integers(40, 200, (18, 32, 3), np.uint8)).resize(_PHOTO_SIZE)
        for scene_object in scene["objects"]:
            ImageDraw.Draw(image).rectangle(scene_object["box"], "white", "black", 3)
        _draw_words(image, scene["ocr"])
        image.save(path)
    return paths


def _draw_words(image: Image.Image, words: Iterable[dict[str, Any]]) -> None:
    for word in words:
        left, top, right, bottom = word["box"]
        height = bottom - top
        text_width = ImageFont.load_default(height).getlength(word["text"])
        font = ImageFont.load_default(height * min(1, (right - left) / text_width))
        ImageDraw.Draw(image).text((left, bottom), word["text"], "black", font, "ld")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_path", type=Path)
    rows = [
        *scenes(300, _TRAINING_SEED),
        *(row for index in range(4) for row in generate_receipt_questions(_TRAINING_SEED + index)),
    ]
    lines = (json.dumps(row | {"question_id": index}) + "\n" for index, row in enumerate(rows))
    atomic.write_text(parser.parse_args().output_path, "".join(lines))


if __name__ == "__main__":
    main()
