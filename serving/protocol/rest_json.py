"""The JSON bodies of TF-Serving's REST predict call, in row format and in columnar format."""

import base64
from dataclasses import dataclass
from typing import Any

import pydantic_core
from tensorflow.core.framework.types_pb2 import DT_STRING
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef

from serving.errors import ServingError
from serving.protocol import limits, signatures
from serving.protocol.limits import validate_count
from serving.protocol.signatures import Signatures
from serving.protocol.tensors import Array, Arrays


@dataclass(frozen=True)
class JsonPredictRequest:
    """A validated request. `is_row_format` is True for `instances`, and False for `inputs`."""

    signature_name: str
    inputs: Arrays
    is_row_format: bool


def parse_request(body: bytes, model_signatures: Signatures) -> JsonPredictRequest:
    """Parse `body`, and validate it against the signature that it names.

    Raises:
        ServingError: If `body` is malformed, exceeds a limit or does not match the signature.
    """
    _validate_token_counts(body)
    try:
        # `json.loads` would first decode the whole body to a string, of up to four times its size.
        document = pydantic_core.from_json(body, allow_inf_nan=True, cache_strings=False)
    except ValueError as error:
        raise ServingError(f"JSON Parse error: {error}") from None
    if not isinstance(document, dict) or ("instances" in document) == ("inputs" in document):
        raise ServingError("the body must be a JSON object with either 'instances' or 'inputs'")
    signature_name = document.get("signature_name") or signatures.DEFAULT_SIGNATURE
    if not isinstance(signature_name, str) or signature_name not in model_signatures:
        raise ServingError(f'Serving signature name: "{signature_name}" not found in signature def')
    signature, is_row_format = model_signatures[signature_name], "instances" in document
    if is_row_format:
        columns = _transpose_instances(document["instances"], signature)
    else:
        columns = _convert_to_named_inputs(document["inputs"], signature)
    # TF-Serving ignores extra columns, although it rejects extra keys in a row.
    inputs = {
        name: _decode_base64_objects(value) if signature.inputs[name].dtype == DT_STRING else value
        for name, value in columns.items()
        if name in signature.inputs
    }
    return JsonPredictRequest(signature_name, signatures.validate_inputs(signature, inputs), is_row_format)


def build_response(outputs: Arrays, is_row_format: bool) -> dict[str, Any]:
    """Return the response document for `outputs`, in the format of the request."""
    columns = {name: _convert_to_json(name, array) for name, array in outputs.items()}
    if len(columns) == 1:
        return {"predictions" if is_row_format else "outputs": columns.popitem()[1]}
    if is_row_format:
        rows = zip(*columns.values(), strict=True)
        return {"predictions": [dict(zip(columns, row, strict=True)) for row in rows]}
    return {"outputs": columns}


def _validate_token_counts(body: bytes) -> None:
    """Bound the parser's memory and time. Punctuation inside strings is counted too, as an upper bound."""
    validate_count(body.count(b","), limits.MAX_JSON_VALUES, "JSON values")
    entry_count = body.count(b"[") + body.count(b"{") + body.count(b'"') // 2
    # Each word or object has a string and a box.
    validate_count(entry_count, 2 * limits.MAX_REQUEST_ENTRIES, "JSON strings, arrays and objects")


def _is_base64_object(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"b64"}


def _decode_base64_objects(value: Any) -> Any:
    if isinstance(value, list):
        return [item if isinstance(item, str) else _decode_base64_objects(item) for item in value]
    if not _is_base64_object(value):
        return value
    try:
        return base64.b64decode(value["b64"], validate=True)
    except (TypeError, ValueError) as error:
        raise ServingError(f"invalid base64 in a 'b64' object: {error}") from None


def _convert_to_named_inputs(value: Any, signature: SignatureDef) -> dict[str, Any]:
    """Return `value` keyed by input name. The name is optional if `signature` has a single input."""
    if isinstance(value, dict) and not _is_base64_object(value):
        return value
    if len(signature.inputs) != 1:
        raise ServingError(f"expected an object with the keys {sorted(signature.inputs)}")
    return dict.fromkeys(signature.inputs, value)


def _transpose_instances(instances: Any, signature: SignatureDef) -> dict[str, Any]:
    if not isinstance(instances, list) or not instances:
        raise ServingError("'instances' must be a list with at least one row")
    validate_count(len(instances), limits.MAX_BATCH_ROWS, "rows")
    rows = [_convert_to_named_inputs(instance, signature) for instance in instances]
    for row in rows:
        signatures.validate_input_names(signature, row)
    return {name: [row[name] for row in rows] for name in signature.inputs}


def _convert_to_json(name: str, array: Array) -> Any:
    if array.dtype == object:
        array = array.copy()
        array.flat[:] = [
            {"b64": base64.b64encode(text).decode()}
            if name.endswith("_bytes")
            else text.decode(errors="replace")
            for text in array.flat
        ]
    return array.tolist()
