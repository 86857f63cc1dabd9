"""Convert between NumPy arrays and `TensorProto`.

`tf.make_ndarray` allocates any shape that a request declares, and `tf.make_tensor_proto` writes
`tensor_content`, whereas TF-Serving's responses use the typed fields.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tensorflow.core.framework import types_pb2
from tensorflow.core.framework.tensor_pb2 import TensorProto

from serving.errors import ServingError

Array = NDArray[Any]
Arrays = dict[str, Array]

# Strings are object arrays of `bytes`, because NumPy's string dtypes drop trailing zero bytes.
_DTYPES_AND_FIELDS: dict[int, tuple[np.dtype[Any], str]] = {
    types_pb2.DT_STRING: (np.dtype(object), "string_val"),
    types_pb2.DT_FLOAT: (np.dtype(np.float32), "float_val"),
    types_pb2.DT_DOUBLE: (np.dtype(np.float64), "double_val"),
    types_pb2.DT_INT32: (np.dtype(np.int32), "int_val"),
    types_pb2.DT_INT64: (np.dtype(np.int64), "int64_val"),
    types_pb2.DT_BOOL: (np.dtype(bool), "bool_val"),
}
_TYPE_CODES = {dtype: code for code, (dtype, _) in _DTYPES_AND_FIELDS.items()}
_VALUES_PER_CHUNK = 2**16  # Bounds the temporary list of Python numbers.
STRING_OVERHEAD_BYTES = 64  # A `bytes` object's header, its pointer and TensorFlow's string header.


def get_numpy_dtype(type_code: int) -> np.dtype[Any]:
    """Return the NumPy dtype of a `DataType` value, or raise `ServingError` if it is unsupported."""
    if type_code not in _DTYPES_AND_FIELDS:
        supported_types = ", ".join(map(types_pb2.DataType.Name, _DTYPES_AND_FIELDS))
        raise ServingError(f"tensor type {type_code} is not one of {supported_types}")
    return _DTYPES_AND_FIELDS[type_code][0]


def get_shape(tensor: TensorProto) -> list[int]:
    """Return the shape that `tensor` declares, which may be larger than its stored values."""
    return [dim.size for dim in tensor.tensor_shape.dim]


def count_bytes(arrays: Arrays) -> int:
    """Return the approximate memory that `arrays` occupy, including the contents of strings."""
    return sum(
        sum(map(len, array.flat)) + STRING_OVERHEAD_BYTES * array.size
        if array.dtype == object
        else array.nbytes
        for array in arrays.values()
    )


def encode_tensor(array: Array, tensor: TensorProto, *, use_tensor_content: bool) -> None:
    """Write `array` into the empty message `tensor`.

    Args:
        array: An array of a supported dtype.
        tensor: The message to fill in place.
        use_tensor_content: Store numbers in `tensor_content`, which is faster than the typed fields.
    """
    tensor.dtype = _TYPE_CODES[array.dtype]
    for size in array.shape:
        tensor.tensor_shape.dim.add(size=size)
    if use_tensor_content and array.dtype != object:
        tensor.tensor_content = array.tobytes()
        return
    field, values = getattr(tensor, _DTYPES_AND_FIELDS[tensor.dtype][1]), array.ravel()
    for start in range(0, len(values), _VALUES_PER_CHUNK):
        field.extend(values[start : start + _VALUES_PER_CHUNK].tolist())


def decode_tensor(tensor: TensorProto) -> Array:
    """Convert `tensor` to an array.

    As in TensorFlow, the last value is repeated to fill the shape, so validate `get_shape` first for an
    untrusted message.

    Raises:
        ValueError: If the values do not match the shape.
    """
    dtype, shape = get_numpy_dtype(tensor.dtype), get_shape(tensor)
    if min(shape, default=0) < 0:
        raise ValueError(f"shape {shape} is not fully defined")
    if content := tensor.tensor_content:
        return np.frombuffer(content, dtype).reshape(shape)
    field = getattr(tensor, _DTYPES_AND_FIELDS[tensor.dtype][1])
    values = np.fromiter(field, dtype, len(field))
    if (missing_count := math.prod(shape) - len(values)) > 0:
        fill_value = values[-1] if len(values) else b"" if values.dtype == object else 0
        values = np.concatenate([values, np.broadcast_to(np.array(fill_value, dtype), missing_count)])
    return values.reshape(shape)
