"""Load the PP-OCR models that are distributed in the rapidocr package."""

import os
from importlib.resources import files
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from data_tfrecord.example import FloatArray
from data_tfrecord.extractors.onnx_quantization import quantize_model

PixelArray = NDArray[np.uint8]

_CALIBRATION_TEXT = "Sphinx of QUARTZ 19.05"
_CALIBRATION_WIDTH = 320


def get_thread_count() -> int:
    """Return `OMP_NUM_THREADS` if that variable is set, and otherwise the number of available CPUs."""
    value = os.environ.get("OMP_NUM_THREADS", "")
    return (int(value) if value.isdecimal() else 0) or os.process_cpu_count() or 1


def load_model(filename: str) -> onnx.ModelProto:
    """Return the model `filename`, with its float32 weights."""
    return onnx.load_from_string((files("rapidocr") / "models" / filename).read_bytes())


def load_quantized_model(filename: str, calibration_height: int) -> onnx.ModelProto:
    """Return the model `filename`, quantized with a line of text on `calibration_height` rows of pixels."""
    image = Image.new("RGB", (_CALIBRATION_WIDTH, calibration_height), "white")
    ImageDraw.Draw(image).text((6, 4), _CALIBRATION_TEXT, "black", ImageFont.load_default(30))
    inputs = _create_inputs(np.asarray(image))
    return quantize_model(load_model(filename), lambda model: create_session(model).run(None, inputs))


def create_session(model: onnx.ModelProto, thread_count: int = 1) -> Any:
    """Return a thread-safe `onnxruntime.InferenceSession` that divides each run among `thread_count`."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = thread_count
    # Spinning threads would take CPU time from other pages and from the question-answering model.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A memory pattern is stored for each input shape, and almost every input has a new shape.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def run_session(session: Any, pixels: PixelArray) -> FloatArray:
    """Run a PP-OCR model on RGB `pixels` `(height, width, 3)`, and return its output without a batch axis."""
    return session.run(None, _create_inputs(pixels))[0][0]


def _create_inputs(pixels: PixelArray) -> dict[str, FloatArray]:
    bgr_planes = np.ascontiguousarray(pixels.transpose(2, 0, 1)[::-1], np.float32)
    bgr_planes /= 127.5
    bgr_planes -= 1
    return {"x": bgr_planes[None]}
