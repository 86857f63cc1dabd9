"""The serving signatures: the functions that run in process and that the SavedModel holds."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf

from data_tfrecord import limits
from data_tfrecord.batch import Batch, select_first_error
from serving.model_info import DESCRIBE_SIGNATURE, ModelInfo
from serving.protocol.tensors import Arrays
from serving.saved_model.grappler import use_inference_config
from ssgn_tf.export.sub_batches import Tensors, map_serialized_sub_batches, map_tensor_sub_batches
from ssgn_tf.optimization.calibration import apply_calibration
from ssgn_tf.preprocessing.input_validation import merge_errors, validate_normalized_ocr_boxes
from ssgn_tf.preprocessing.node_selection import NO_SOURCE

# The inputs of the model function that no signature takes as tensors.
_INTERNAL_SPEC = {
    "candidates": tf.TensorSpec([None, None], tf.string),
    "candidate_count": tf.TensorSpec([None], tf.int32),
    "error": tf.TensorSpec([None], tf.string),
    "node_limit": tf.TensorSpec([None], tf.int32),
}
_EXAMPLES_SPEC = tf.TensorSpec([None], tf.string, "examples")
_ANSWER_KEYS = (
    *("answer", "confidence", "truncated", "evidence", "error"),
    *("copied_text", "copied_boxes", "input_truncated"),
)


class PredictionOutput(NamedTuple):
    """A model's outputs before calibration. In a row with an `error`, the other values are undefined.

    Attributes:
        answer: `(batch_size,)` strings.
        log_probability: `(batch_size,)`, of the answer.
        truncated: `(batch_size,)`, whether the input or the answer was truncated.
        evidence: `(batch_size, step_count)`, the OCR entry that each step copied from, or `NO_SOURCE`.
        error: `(batch_size,)` strings, empty for a valid row.
        explain_outputs: The additional outputs of the `explain` signatures.
        copied_text: `(batch_size, step_count)`, the word or word part that each step copied. None for a
            model that copies nothing.
        copied_boxes: `(batch_size, step_count, 4)`, the boxes of `copied_text`, or None.
        input_truncated: `(batch_size,)`, whether the input was truncated. None means the same as `truncated`.
    """

    answer: tf.Tensor
    log_probability: tf.Tensor
    truncated: tf.Tensor
    evidence: tf.Tensor
    error: tf.Tensor
    explain_outputs: Tensors
    copied_text: tf.Tensor | None = None
    copied_boxes: tf.Tensor | None = None
    input_truncated: tf.Tensor | None = None


class Signatures:
    """The `tf.function`s that take raw inputs and return answers. docs/serving.md lists their tensors.

    Args:
        spec: The inputs of `serving_default` and `explain`.
        parse: Maps serialized examples `(batch_size,)` to a raw batch.
        compute_predictions: Maps a raw batch to the model's outputs. The batch also holds `node_limit`
            `(batch_size,)`, the largest number of nodes of one type whose edges a row may return.
        calibration: The variable that maps a probability to a confidence.
        get_info: Returns the current result of the `describe` signature.
    """

    def __init__(
        self,
        spec: Mapping[str, tf.TensorSpec],
        parse: Callable[[tf.Tensor], Batch],
        compute_predictions: Callable[[Batch], PredictionOutput],
        calibration: tf.Tensor,
        get_info: Callable[[], ModelInfo] = ModelInfo,
    ) -> None:
        self.spec, self.parse = dict(spec), parse
        self._compute_predictions, self._calibration, self._get_info = (
            compute_predictions,
            calibration,
            get_info,
        )
        # Every signature calls this one function, so an export stores and loads the network once.
        # TensorFlow prunes the outputs that a signature does not return.
        self._model_function = _build_function(self._compute_outputs, self.spec | _INTERNAL_SPEC)
        self.serving_default = _build_function(partial(self._run_tensors, explain=False), self.spec)
        self.explain = _build_function(partial(self._run_tensors, explain=True), self.spec)
        self.serve_examples = _build_function(partial(self._run_serialized, explain=False), _EXAMPLES_SPEC)
        self.explain_examples = _build_function(partial(self._run_serialized, explain=True), _EXAMPLES_SPEC)

    @property
    def describe(self) -> Any:
        """The signature that returns `ModelInfo` as JSON. Calibration changes it, so it is not cached."""
        info = self._get_info().model_dump_json()
        spec = {"request": tf.TensorSpec([None], tf.string, "request")}
        return _build_function(lambda inputs: {"info": tf.fill(tf.shape(inputs["request"]), info)}, spec)

    @property
    def functions(self) -> dict[str, Any]:
        """Every signature, by its name in the SavedModel."""
        names = "serving_default", "serve_examples", "explain", "explain_examples", DESCRIBE_SIGNATURE
        return {name: getattr(self, name) for name in names}

    def run(self, signature: str, inputs: Mapping[str, Any]) -> Arrays:
        """Call `signature` with NumPy inputs and outputs, like `Servable.run` and `Client.run`."""
        arguments = tf.constant(inputs["examples"]) if "examples" in inputs else inputs
        with use_inference_config():
            outputs = getattr(self, signature)(arguments)
        return {name: value.numpy() for name, value in outputs.items()}

    def run_eagerly(self, batch: Batch) -> Arrays:
        """Compute the outputs for a small `batch` from `parse`, without tracing and without sub-batches."""
        with warnings.catch_warnings():
            # Eager shapes are static, so Keras warns about a softmax over a single element.
            warnings.filterwarnings("ignore", "You are using a softmax over axis")
            outputs = self._compute_outputs(batch)
        return {name: outputs[name].numpy() for name in _ANSWER_KEYS}

    def _run_tensors(self, batch: Batch, *, explain: bool) -> Tensors:
        zeros = tf.zeros_like(batch["object_count"])
        empty_strings = tf.zeros_like(zeros, tf.string)
        defaults = {"candidates": empty_strings[:, None], "candidate_count": zeros, "error": empty_strings}
        # Serialized examples skip this check: the readers have applied it to boxes from the user, and the
        # OCR's own boxes may lie in a corner of the page.
        if "ocr_boxes" in batch:
            defaults["error"] = select_first_error(validate_normalized_ocr_boxes(batch))
        return self._run_batch(batch | defaults, tf.size(zeros), explain=explain)

    def _run_serialized(self, examples: tf.Tensor, *, explain: bool) -> Tensors:
        row_count = tf.size(examples)
        return map_serialized_sub_batches(
            lambda rows: self._run_batch(self.parse(rows), row_count, explain=explain), examples
        )

    def _run_batch(self, batch: Batch, request_row_count: tf.Tensor, *, explain: bool) -> Tensors:
        # `explain` pads every row's edges to the largest row's, so the whole request shares one bound.
        row_count = tf.cast(tf.maximum(request_row_count, 1) if explain else 1, tf.float64)
        node_limit = tf.cast(limits.MAX_WORDS / tf.sqrt(row_count), tf.int32)
        batch = batch | {"node_limit": tf.fill(tf.shape(batch["error"]), node_limit)}

        def compute_sub_batch(sub_batch: Batch) -> Tensors:
            outputs = self._model_function(sub_batch)
            return outputs if explain else {name: outputs[name] for name in _ANSWER_KEYS}

        return map_tensor_sub_batches(
            compute_sub_batch, {name: batch[name] for name in self.spec | _INTERNAL_SPEC}
        )

    def _compute_outputs(self, batch: Batch) -> Tensors:
        prediction = self._compute_predictions(batch)
        confidence = apply_calibration(tf.exp(prediction.log_probability), self._calibration)
        overflow_error = tf.where(tf.math.is_finite(confidence), "", "the model's scores are not finite")
        error = merge_errors(prediction.error, overflow_error)
        is_valid = error == ""
        copied_text, copied_boxes = prediction.copied_text, prediction.copied_boxes
        if copied_text is None or copied_boxes is None:
            copied_text = tf.zeros_like(prediction.evidence, tf.string)
            copied_boxes = tf.zeros_like(prediction.evidence, tf.float32)[..., None] * tf.zeros(4)
        input_truncated = (
            prediction.truncated if prediction.input_truncated is None else prediction.input_truncated
        )
        return {
            "answer": tf.where(is_valid, prediction.answer, ""),
            "confidence": tf.where(is_valid, confidence, 0.0),
            "truncated": is_valid & prediction.truncated,
            "input_truncated": is_valid & input_truncated,
            "evidence": tf.where(is_valid[:, None], prediction.evidence, NO_SOURCE),
            "copied_text": tf.where(is_valid[:, None], copied_text, ""),
            "copied_boxes": tf.where(is_valid[:, None, None], copied_boxes, 0.0),
            "error": error,
            **prediction.explain_outputs,
        }


def _build_function(function: Callable[[Any], Tensors], spec: object) -> Any:
    return tf.function(lambda inputs: function(inputs), [spec], autograph=False)
