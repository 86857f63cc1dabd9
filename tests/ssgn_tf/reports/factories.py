"""A generated receipt, a rule-based model that answers questions about it, and page measurements."""

import numpy as np
import tensorflow as tf
from PIL import Image, ImageDraw, ImageFont

from data_tfrecord.storage import proto
from serving.model_info import ModelInfo
from ssgn_tf.pipeline import QuestionAnsweringPipeline

PHONE_VIEWPORT = {"width": 390, "height": 800}
RECEIPT_LINES = (
    ("HARBOUR", "CAFE"),
    ("Date", "14/03/2024"),
    *((f"Item{index}", f"{index}.00") for index in range(1, 21)),
    ("Total", "210.00"),
    ("Cash", "250.00"),
)


def draw_receipt(lines=RECEIPT_LINES):
    """Return an image with two words on each line, and its `width`, `height` and `ocr` as a row."""
    image = Image.new("RGB", (500, 60 + 50 * len(lines)), "white")
    draw, font, ocr = ImageDraw.Draw(image), ImageFont.load_default(28), []
    for line_index, words in enumerate(lines):
        for left, word in zip((40, 280), words, strict=True):
            position = left, 30 + 50 * line_index
            draw.text(position, word, "black", font)
            ocr.append({"text": word, "box": list(draw.textbbox(position, word, font))})
    return image, {"width": image.width, "height": image.height, "ocr": ocr}


def create_rule_pipeline(name="rule", metric="exact", pipeline_class=QuestionAnsweringPipeline):
    """Create a model that copies the OCR entry after the question's last word, and links adjacent entries."""

    def run_signature(signature, inputs):
        if signature == "describe":
            return {"info": [ModelInfo(metric=metric, detect_objects=False).model_dump_json()]}
        rows = [_compute_outputs(_parse_example(serialized)) for serialized in inputs["examples"]]
        return {output: [row[output] for row in rows] for output in rows[0]}

    return pipeline_class(name, (), ("describe", "serve_examples", "explain_examples"), run_signature)


def _parse_example(serialized):
    return proto.from_message(tf.train.Example.FromString(serialized), "request")


def _compute_outputs(example):
    texts, key = example.ocr.texts, example.question.rstrip("?").split()[-1]
    index = next((index + 1 for index, text in enumerate(texts) if text.lower() == key), -1)
    indices = np.arange(len(texts))
    edge_mask = abs(indices[:, None] - indices) <= 2
    return {
        "answer": texts[index].encode() if index >= 0 else b"",
        "confidence": 0.9,
        "truncated": False,
        "input_truncated": False,
        "evidence": np.array([index]),
        "error": b"",
        "copied_nodes": np.array([index]),
        "ocr_nodes": [text.encode() for text in texts],
        "ocr_node_boxes": example.ocr.boxes,
        "ocr_node_count": len(texts),
        "object_nodes": [],
        "object_node_boxes": np.zeros((0, 4)),
        "object_node_count": 0,
        "ocr_to_ocr_mask": edge_mask,
        "ocr_to_ocr_weights": edge_mask / 5,
    }


def measure_marks(page, mark_type, image_width):
    """Return the boxes `(count, 4)` of the marks on the page, in pixels of an image of `image_width`."""
    frame = page.locator(".stage .background").bounding_box()
    boxes = [mark.bounding_box() for mark in page.locator(f".stage .mark.{mark_type}").all()]
    corners = [[box["x"], box["y"], box["x"] + box["width"], box["y"] + box["height"]] for box in boxes]
    return (np.array(corners) - [frame["x"], frame["y"]] * 2) * image_width / frame["width"]


def assert_legible(page):
    """Assert that all text is at least 10 pixels high, and that no tab, cell or control is clipped."""
    metrics = page.evaluate(
        """() => {
          const findVisible = (selector) =>
            [...document.querySelectorAll(selector)].filter((element) => element.checkVisibility());
          const getFontSize = (element) =>
            parseFloat(getComputedStyle(element).fontSize) * (element.getScreenCTM?.().a ?? 1);
          const isClipped = (element) =>
            element.scrollWidth > element.clientWidth + 1
            || element.getBoundingClientRect().right > innerWidth;
          return {
            minFontSize: Math.min(...findVisible("text, b, small, td, p").map(getFontSize)),
            clippedTexts: findVisible("[role=tab], td, .answer-row, .button-group, .card")
              .filter(isClipped).map((element) => element.textContent),
            overflow: document.documentElement.scrollWidth - innerWidth,
          };
        }"""
    )
    assert metrics["minFontSize"] >= 10
    assert metrics["clippedTexts"] == []
    assert metrics["overflow"] <= 0
