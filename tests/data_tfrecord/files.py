"""Builders of small input files in each supported format."""

import json
import pickle

import lmdb
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from data_tfrecord.errors import InputError
from data_tfrecord.readers import AuxiliaryPaths, read_examples

WIDTH, HEIGHT = 640, 480
WORDS = {"TOTAL": [64, 48, 160, 96], "9.500,00": [321, 50, 480, 97], "Café": [0, 0, 33, 17]}
OBJECT_BOXES = [[10, 20, 600, 400], [100, 100, 203, 301]]
QUESTIONS = {7: ("what is the total?", ["9.500,00", "9500"]), 8: ("where, exactly?", ["café"])}


def read_all(*paths, required_fields=(), features=None, **options):
    names = options.keys() & AuxiliaryPaths.__dataclass_fields__
    auxiliary_paths = AuxiliaryPaths(**{name: options.pop(name) for name in names})
    return list(read_examples(paths, required_fields, features, auxiliary_paths=auxiliary_paths, **options))


def get_error_message(*paths, **options):
    with pytest.raises(InputError) as error_info:
        read_all(*paths, **options)
    assert "\n" not in str(error_info.value)
    return str(error_info.value)


def write_lines(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def write_json(path, document):
    path.write_text(json.dumps(document, indent=1), encoding="utf-8")
    return path


def get_words(example):
    return dict(zip(example.ocr.texts, example.ocr.boxes.tolist(), strict=True))


def draw_sign(*words, size=(480, 320)):
    """Return an image with one of `words` on each line, and their boxes."""
    image, font = Image.new("RGB", size, "white"), ImageFont.load_default(56)
    draw, boxes = ImageDraw.Draw(image), []
    for index, word in enumerate(words):
        position = 40 + 60 * index, 40 + 130 * index
        draw.text(position, word, "black", font)
        boxes.append(draw.textbbox(position, word, font))
    return image, np.array(boxes)


def convert_to_fractions(boxes):
    return np.reshape(boxes, (-1, 4)) / [WIDTH, HEIGHT, WIDTH, HEIGHT]


def get_corners(box):
    x1, y1, x2, y2 = box
    return [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]


def make_ocr_info(words=WORDS):
    return [
        {
            "word": word,
            "bounding_box": {"top_left_x": x1, "top_left_y": y1, "width": x2 - x1, "height": y2 - y1},
        }
        for word, (x1, y1, x2, y2) in zip(
            words, convert_to_fractions(list(words.values())).tolist(), strict=True
        )
    ]


def make_textvqa_entries(**overrides):
    image = {"image_id": "img1", "image_width": WIDTH, "image_height": HEIGHT}
    return [
        {"question_id": number, "question": question, "answers": answers} | image | overrides
        for number, (question, answers) in QUESTIONS.items()
    ]


def make_imdb_entries(**overrides):
    fields = {
        "image_path": "train/img1.jpg",
        "feature_path": "img1.npy",
        "ocr_tokens": list(WORDS),
        "ocr_normalized_boxes": convert_to_fractions(list(WORDS.values())).astype(np.float32),
        "obj_normalized_boxes": convert_to_fractions(OBJECT_BOXES).astype(np.float32),
    }
    return make_textvqa_entries(**fields | overrides)


def write_imdb(path, entries):
    np.save(path, np.array([{"version": 0.5, "has_answer": True}, *entries], object))
    return path


def write_npy(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, value)
    return path


def write_lmdb(path, values):
    with lmdb.open(str(path)) as database, database.begin(write=True) as transaction:
        for key, value in values.items():
            transaction.put(key.encode(), pickle.dumps(value))
        transaction.put(b"keys", pickle.dumps([key.encode() for key in values]))
    return path


def make_feature_rows(count, seed=0):
    return np.random.default_rng(seed).random((count, 8), np.float32)


def make_google_vision_response(words=WORDS):
    def make_annotation(text, box):
        vertices = [
            {key: value for key, value in zip("xy", point, strict=True) if value}
            for point in get_corners(box)
        ]
        return {"description": text, "boundingPoly": {"vertices": vertices}}

    full_text = make_annotation(" ".join(words), [0, 0, WIDTH, HEIGHT])
    return {"textAnnotations": [full_text, *(make_annotation(*word) for word in words.items())]}


def make_textract_response(words=WORDS, **page):
    def make_block(block_type, text, box):
        x1, y1, x2, y2 = convert_to_fractions(box)[0].tolist()
        geometry = {"BoundingBox": {"Left": x1, "Top": y1, "Width": x2 - x1, "Height": y2 - y1}}
        return {"BlockType": block_type, "Text": text, "Geometry": geometry} | page

    page_entries = [
        make_block(block_type, " ".join(words), [0, 0, WIDTH, HEIGHT]) for block_type in ("PAGE", "LINE")
    ]
    return {"Blocks": [*page_entries, *(make_block("WORD", *word) for word in words.items())]}


def make_azure_page(words=WORDS, page=1, unit="pixel", scale=1):
    word_entries = [
        {"text": text, "boundingBox": (np.ravel(get_corners(box)) * scale).tolist()}
        for text, box in words.items()
    ]
    size = {"width": WIDTH * scale, "height": HEIGHT * scale, "unit": unit}
    return {"page": page, "lines": [{"text": " ".join(words), "words": word_entries}]} | size


def make_azure_response(*pages):
    return {"status": "succeeded", "analyzeResult": {"version": "3.2.0", "readResults": list(pages)}}


def make_tesseract_tsv(*pages):
    lines = ["level page_num block_num par_num line_num word_num left top width height conf text".split()]  # noqa: SIM905
    for number, words in enumerate(pages, 1):
        lines.append([1, number, 0, 0, 0, 0, 0, 0, WIDTH, HEIGHT, -1, ""])
        for text, (x1, y1, x2, y2) in words.items():
            lines.append([5, number, 1, 1, 1, 1, x1, y1, x2 - x1, y2 - y1, 96.5, text])
    return "".join("\t".join(map(str, line)) + "\n" for line in lines)
