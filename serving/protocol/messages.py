"""Convert between arrays and `PredictRequest`."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from tensorflow.core.framework.types_pb2 import DT_STRING, DataType
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef
from tensorflow_serving.apis.predict_pb2 import PredictRequest

from serving.errors import ServingError
from serving.protocol import limits, signatures, tensors
from serving.protocol.limits import validate_count
from serving.protocol.tensors import Arrays


def build_predict_request(
    model_name: str, signature_name: str, inputs: Mapping[str, ArrayLike]
) -> PredictRequest:
    """Build a request from `inputs`, whose values must already have the signature's dtypes."""
    request = PredictRequest()
    request.model_spec.name = model_name
    request.model_spec.signature_name = signature_name
    for name, value in inputs.items():
        array = np.asarray(value)
        if array.dtype.kind in "OSU":
            array = signatures.convert_to_string_array(value)
        tensors.encode_tensor(array, request.inputs[name], use_tensor_content=True)
    return request


def measure_inputs(request: PredictRequest, signature: SignatureDef) -> int:
    """Return the bytes that `decode_inputs` will allocate, without allocating them.

    Raises:
        ServingError: If an input's name or dtype does not match `signature`, or the size exceeds a limit.
    """
    signatures.validate_input_names(signature, request.inputs)
    value_count = string_count = string_bytes = numeric_bytes = 0
    for name, tensor in request.inputs.items():
        if tensor.dtype != (expected_dtype := signature.inputs[name].dtype):
            raise ServingError(
                f"{name} must have type {DataType.Name(expected_dtype)} ({expected_dtype}). "
                f"Received: dtype={tensor.dtype}"
            )
        validate_count(len(tensor.tensor_shape.dim), limits.MAX_TENSOR_RANK, f"dimensions in {name}")
        # An empty axis counts as 1, so that the other axes are still bounded.
        size = math.prod(max(axis_size, 1) for axis_size in tensors.get_shape(tensor))
        value_count += size
        if tensor.dtype != DT_STRING:
            numeric_bytes += size * tensors.get_numpy_dtype(tensor.dtype).itemsize
            continue
        string_count += size
        if lengths := list(map(len, tensor.string_val)):
            string_bytes += sum(lengths) + lengths[-1] * max(size - len(lengths), 0)
    validate_count(value_count, limits.MAX_REQUEST_VALUES, "values")
    validate_count(string_count, limits.MAX_REQUEST_ENTRIES, "strings")
    validate_count(string_bytes, limits.MAX_REQUEST_BYTES, "bytes of strings")
    return numeric_bytes + string_bytes + tensors.STRING_OVERHEAD_BYTES * string_count


def decode_inputs(request: PredictRequest, signature: SignatureDef) -> Arrays:
    """Return the inputs, validated against `signature`. Call `measure_inputs` first on untrusted input."""
    inputs = {}
    for name, tensor in request.inputs.items():
        try:
            inputs[name] = tensors.decode_tensor(tensor)
        except ValueError as error:
            raise ServingError(f"tensor parsing error: {name}: {error}") from None
    return signatures.validate_inputs(signature, inputs)
