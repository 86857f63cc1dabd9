import numpy as np
import pytest
from onnx import TensorProto

from data_tfrecord.extractors.onnx_models import create_session, load_model, load_quantized_model, run_session
from tests.data_tfrecord.extractors.pages import draw_lines


def count_weights(model, data_type):
    return sum(np.prod(tensor.dims) for tensor in model.graph.initializer if tensor.data_type == data_type)


@pytest.mark.parametrize(
    ("filename", "height"), [("PP-OCRv6_rec_small.onnx", 48), ("PP-OCRv6_det_small.onnx", 64)]
)
def test_quantized_model_has_int8_weights_and_the_probabilities_of_the_float_model(filename, height):
    float_model, quantized_model = load_model(filename), load_quantized_model(filename, height)
    int8_count = count_weights(quantized_model, TensorProto.INT8)
    assert int8_count > 0.75 * count_weights(float_model, TensorProto.FLOAT)
    pixels = np.asarray(draw_lines(["Harbour 48.90"], (256, height), origin=(8, 6))[0])
    expected, actual = (
        run_session(create_session(model), pixels) for model in (float_model, quantized_model)
    )
    assert np.abs(actual - expected).sum() < 0.05 * expected.sum()
