"""Validate inputs against a signature, with TF-Serving's status codes and message prefixes."""

from collections.abc import Collection, Mapping

import numpy as np
from grpc import StatusCode
from numpy.typing import ArrayLike
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef, TensorInfo

from serving.errors import ServingError
from serving.protocol import tensors
from serving.protocol.tensors import Array, Arrays

Signatures = Mapping[str, SignatureDef]

DEFAULT_SIGNATURE = "serving_default"
EXAMPLES_SIGNATURE = "serve_examples"

_CONVERTIBLE_DTYPE_KINDS = {"f": "fiu", "i": "iu", "b": "b"}


def filter_public_signatures(signatures: Signatures) -> Signatures:
    """Return `signatures` sorted by name, without the entries that TensorFlow adds for its loader."""
    return {name: signatures[name] for name in sorted(signatures) if not name.startswith("__")}


def is_explain_signature(name: str) -> bool:
    """Return whether the signature `name` has outputs that are quadratic in a row's size."""
    return name.startswith("explain")


def find_signature(signatures: Signatures, name: str) -> SignatureDef:
    """Return the signature `name`, or raise `ServingError` with the available names."""
    if name not in signatures:
        raise ServingError(
            f'Serving signature key "{name}" not found. Available signatures: {", ".join(signatures)}',
            StatusCode.FAILED_PRECONDITION,
        )
    return signatures[name]


def validate_inputs(signature: SignatureDef, inputs: Mapping[str, ArrayLike]) -> Arrays:
    """Convert `inputs` to arrays with the dtypes and shapes of `signature`, and equal row counts.

    Raises:
        ServingError: If a name, dtype or shape does not match.
    """
    validate_input_names(signature, inputs)
    arrays = {name: _convert_input(name, inputs[name], signature.inputs[name]) for name in sorted(inputs)}
    if len({array.shape[:1] for array in arrays.values()}) > 1:
        shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in arrays.items())
        raise ServingError(f"the inputs must have equal 0th-dimension size: {shapes}")
    return arrays


def validate_input_names(signature: SignatureDef, names: Collection[str]) -> None:
    """Raise `ServingError` unless `names` are exactly the input names of `signature`."""
    actual, expected = set(names), set(signature.inputs)
    if actual == expected:
        return
    difference = f"extra {sorted(actual - expected)}, missing {sorted(expected - actual)}"
    if len(actual) == len(expected):
        raise ServingError(f"Signature input alias: not found in signature: {difference}")
    raise ServingError(f"input size does not match signature: {len(actual)}!={len(expected)}: {difference}")


def convert_to_string_array(value: ArrayLike) -> Array:
    """Convert nested `str` or `bytes` to an object array of `bytes`. Other items raise `TypeError`."""
    array = np.asarray(value, object)
    items = [item.encode() if isinstance(item, str) else item for item in array.ravel().tolist()]
    if invalid_types := set(map(type, items)) - {bytes, np.bytes_}:
        raise TypeError(f"received {invalid_types.pop().__name__}")
    return np.array(items, object).reshape(array.shape)


def _convert_input(name: str, value: ArrayLike, tensor_info: TensorInfo) -> Array:
    dtype = tensors.get_numpy_dtype(tensor_info.dtype)
    try:
        array = convert_to_string_array(value) if dtype.kind == "O" else _convert_numbers(value, dtype)
    except (TypeError, ValueError) as error:
        dtype_name = "string" if dtype.kind == "O" else dtype.name
        raise ServingError(f"{name} must be a rectangular array of {dtype_name}: {error}") from None
    expected_shape = [dim.size for dim in tensor_info.tensor_shape.dim]
    if not tensor_info.tensor_shape.unknown_rank and (
        array.ndim != len(expected_shape)
        or any(expected not in (-1, size) for expected, size in zip(expected_shape, array.shape, strict=True))
    ):
        raise ServingError(f"{name} has shape {list(array.shape)}, but the signature has {expected_shape}")
    return array


def _convert_numbers(value: ArrayLike, dtype: np.dtype[np.generic]) -> Array:
    # NumPy would widen every item of a list to the length of the longest string in it.
    if isinstance(value, list) and {str, bytes} & set(map(type, np.asarray(value, object).ravel())):
        raise TypeError("received a string")
    source = np.asarray(value)
    if source.dtype == dtype:
        return source
    if source.size and source.dtype.kind not in _CONVERTIBLE_DTYPE_KINDS[dtype.kind]:
        raise TypeError(f"received {source.dtype.name}")
    with np.errstate(over="ignore"):
        array = source.astype(dtype)
    if dtype.kind == "i" and (array != source).any():
        raise ValueError(f"{source[array != source][0]} is out of range for {dtype.name}")
    return array
