"""A minimal SavedModel with the product's signatures, which answers with the word whose box is widest."""

import io
from types import SimpleNamespace

import numpy as np
import tensorflow as tf
from PIL import Image

from data_tfrecord.batch import get_batch_spec, to_arrays
from data_tfrecord.example import Example, Regions
from data_tfrecord.storage.proto import serialize
from serving.model_info import ModelInfo
from serving.saved_model.manifest import ExportManifest
from serving.saved_model.warmup import write_warmup

EMPTY_EXAMPLE_BODY = {"signature_name": "serve_examples", "instances": [""]}
MODEL_INFO = ModelInfo(detect_objects=False, fields=("total",))


class ToyModel(tf.Module):
    """A model whose `confidence` weight identifies the version. Its outputs include the batch's shape."""

    def __init__(self, confidence):
        super().__init__()
        self.confidence = tf.Variable(confidence)

    def answer_batch(self, batch):
        """Return the outputs of the serving signatures for `batch`."""
        ocr_count, boxes = batch["ocr_count"], batch["ocr_boxes"]
        row_count, sequence_length = tf.unstack(tf.shape(batch["ocr_text"]))
        widths = tf.where(tf.sequence_mask(ocr_count, sequence_length), boxes[..., 2] - boxes[..., 0], -1.0)
        is_invalid = (ocr_count > sequence_length) | tf.reduce_any(tf.math.is_nan(widths), 1)
        has_no_answer = is_invalid | (ocr_count == 0)
        widest_index = tf.where(has_no_answer, 0, tf.argmax(widths, 1, tf.int32))
        return {
            "answer": tf.where(has_no_answer, "", tf.gather(batch["ocr_text"], widest_index, batch_dims=1)),
            "confidence": tf.fill([row_count], self.confidence),
            "truncated": tf.zeros([row_count], tf.bool),
            "evidence": tf.pad(
                tf.where(has_no_answer, -1, widest_index)[:, None], [[0, 0], [0, 2]], constant_values=-1
            ),
            "error": tf.where(is_invalid, "invalid row", ""),
            "row_count": tf.fill([row_count], row_count),
            "sequence_length": tf.fill([row_count], sequence_length),
        }


def parse_examples(examples):
    """Parse the OCR inputs of serialized `examples`, and append one padding entry to each row."""
    features = {"ocr_text": tf.io.RaggedFeature(tf.string), "ocr_boxes": tf.io.RaggedFeature(tf.float32)}
    ragged = tf.io.parse_example(examples, features)
    text = tf.pad(ragged["ocr_text"].to_tensor(), [[0, 0], [0, 1]], constant_values="")
    boxes = tf.pad(ragged["ocr_boxes"].to_tensor(), [[0, 0], [0, 4]])
    return {
        "ocr_text": text,
        "ocr_boxes": tf.reshape(boxes, [tf.size(examples), -1, 4]),
        "ocr_count": tf.cast(ragged["ocr_text"].row_lengths(), tf.int32),
    }


def write_toy_model(directory, confidence=0.5):
    """Export a `ToyModel` to `directory`, with warm-up requests and a manifest."""
    model = ToyModel(confidence)
    serve_tensors = tf.function(lambda **batch: model.answer_batch(batch), autograph=False)
    serve_examples = tf.function(
        lambda examples: model.answer_batch(parse_examples(examples)), autograph=False
    )
    describe = tf.function(
        lambda request: {"info": tf.fill(tf.shape(request), MODEL_INFO.model_dump_json())}, autograph=False
    )
    signatures = {
        "serving_default": serve_tensors.get_concrete_function(**get_batch_spec({})),
        "serve_examples": serve_examples.get_concrete_function(tf.TensorSpec([None], tf.string, "examples")),
        "describe": describe.get_concrete_function(tf.TensorSpec([None], tf.string, "request")),
    }
    signatures["explain_examples"] = signatures["serve_examples"]
    tf.saved_model.save(model, str(directory), signatures)
    write_warmup(directory, [("serving_default", build_inputs(make_page(2)))])
    ExportManifest(version=1).write(directory)


def make_page(word_count, widest_index=0, question_id=0):
    """Return an example whose answer is `w{widest_index}`."""
    boxes = np.array([[0, 0, 20 if i == widest_index else 10, 10] for i in range(word_count)], np.float32)
    ocr = Regions(tuple(f"w{i}" for i in range(word_count)), boxes.reshape(-1, 4))
    return Example("which?", question_id=question_id, width=100, height=100, ocr=ocr)


def build_inputs(*examples):
    """Return the inputs of `serving_default` for `examples`."""
    return to_arrays(examples, {})


def build_serialized_inputs(*examples):
    """Return the inputs of `serve_examples` for `examples`."""
    return {"examples": [serialize(example) for example in examples]}


def read_toy_page(file):
    """Replace the OCR: an image that is `width` pixels wide has that many words, and the last is widest."""
    width = Image.open(io.BytesIO(file)).width
    return make_page(width, widest_index=width - 1)


def create_toy_pipeline(name, signatures, run_signature):
    """Return a pipeline for `:answer` that calls `read_toy_page` instead of the OCR."""

    def answer_question(page, question):
        outputs = run_signature("serve_examples", build_serialized_inputs(page))
        index = outputs["evidence"][0, 0]
        return SimpleNamespace(
            question=question,
            answer=outputs["answer"][0].decode(),
            confidence=float(outputs["confidence"][0]),
            page=1,
            words=[SimpleNamespace(text=page.ocr.texts[index], box=page.ocr.boxes[index].tolist(), page=1)],
            error="",
            truncated=False,
            unread_region_count=0,
        )

    return lambda file, questions: [answer_question(read_toy_page(file), question) for question in questions]
