"""A rule-based model with known answers, behind the same signatures as a trained one."""

import numpy as np
import tensorflow as tf

from data_tfrecord.batch import get_batch_spec
from serving.model_info import DESCRIBE_SIGNATURE, ModelInfo
from ssgn_tf.pipeline import QuestionAnsweringPipeline

ABSENT_CONFIDENCE = 0.99


class RuleModel:
    """Answers "what is the KEY?" with the word after KEY, without its punctuation in front.

    The confidence is 0.95, or 0.6 if the page has the word "maybe". The words "reject", "capped" and
    "endless" cause an error, an input truncation and an answer truncation.
    """

    def __init__(self, *, is_released_export=False, extra_inputs=(), **info):
        self.info = ModelInfo(detect_objects=False, **info)
        self.is_released_export = is_released_export
        self.extra_inputs = extra_inputs
        self.example_count = 0

    def create_pipeline(self, *_, **options):
        inputs = [*get_batch_spec({}), *self.extra_inputs]
        return QuestionAnsweringPipeline("rules", inputs, [DESCRIBE_SIGNATURE], self.run_signature, **options)

    def run_signature(self, signature, inputs):
        if signature == DESCRIBE_SIGNATURE:
            return {"info": [self.info.model_dump_json()]}
        rows = [self.compute_outputs(serialized) for serialized in inputs["examples"]]
        excluded = ("copied_text", "copied_boxes", "input_truncated") if self.is_released_export else ()
        return {name: np.array([row[name] for row in rows]) for name in rows[0] if name not in excluded}

    def compute_outputs(self, serialized):
        self.example_count += 1
        features = tf.train.Example.FromString(serialized).features.feature
        words = list(features["ocr_text"].bytes_list.value)
        boxes = np.reshape(features["ocr_boxes"].float_list.value or [0] * 4 * len(words), (-1, 4))
        key = features["question"].bytes_list.value[0].rstrip(b"?").split()[-1]
        keys = [word.lower() for word in words[:-1]]
        index = keys.index(key) + 1 if key in keys and b"reject" not in words else -1
        answer = words[index].lstrip(b"#") if index >= 0 else b""
        return {
            "answer": answer,
            "confidence": (0.6 if b"maybe" in words else 0.95) if answer else ABSENT_CONFIDENCE,
            "evidence": [index],
            "copied_text": [answer],
            "copied_boxes": [boxes[index] if answer else np.zeros(4)],
            "truncated": b"capped" in words or b"endless" in words,
            "input_truncated": b"capped" in words,
            "error": b"too many word pieces" if b"reject" in words else b"",
        }
