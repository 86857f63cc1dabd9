"""The interface through which the gRPC and HTTP APIs call a local or a remote model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from grpc import StatusCode
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusResponse
from tensorflow_serving.apis.model_pb2 import ModelSpec

from data_tfrecord.limits import MAX_OBJECTS, MAX_WORDS
from serving.bucketing import get_row_sizes
from serving.errors import ServingError
from serving.protocol.limits import MAX_BATCH_ROWS, validate_count
from serving.protocol.signatures import Signatures, filter_public_signatures, is_explain_signature
from serving.protocol.tensors import Arrays


@dataclass(frozen=True)
class ModelVersion:
    """One version of the model. All model calls of a request use the same version.

    Attributes:
        number: The version number.
        signature_defs: All signatures, including those that TensorFlow adds for its loader.
        predict: Runs a signature, given its name, validated inputs and a timeout in seconds.
    """

    number: int
    signature_defs: Signatures
    predict: Callable[[str, Arrays, float], Arrays]

    @cached_property
    def signatures(self) -> Signatures:
        """The signatures that a request may name."""
        return filter_public_signatures(self.signature_defs)


class Backend(Protocol):
    """A model that is served under `name`. Its methods block, and raise `ServingError`."""

    name: str

    def get_version(self, model_spec: ModelSpec) -> ModelVersion:
        """Return the available version that `model_spec` resolves to."""

    def get_model_status(self, model_spec: ModelSpec) -> GetModelStatusResponse:
        """Return the state of each version that matches `model_spec`."""

    def close(self) -> None:
        """Release the model."""


def validate_model_name(model_spec: ModelSpec, served_name: str) -> None:
    """Raise `ServingError` with TF-Serving's status code unless `model_spec` names the served model."""
    if not model_spec.name:
        raise ServingError("ModelSpec has no name specified.")
    if model_spec.name != served_name:
        raise ServingError(
            f"{format_not_found_message(model_spec)} Serving {served_name}.", StatusCode.NOT_FOUND
        )


def format_not_found_message(model_spec: ModelSpec) -> str:
    """Return TF-Serving's message for a model or version that is not loaded."""
    if model_spec.HasField("version"):
        return f"Servable not found for request: Specific({model_spec.name}, {model_spec.version.value})."
    return f"Servable not found for request: Latest({model_spec.name})."


def validate_batch(signature_name: str, inputs: Arrays, max_response_values: int) -> None:
    """Reject, before any computation, inputs that cannot be batched or whose response is too large."""
    for name, array in inputs.items():
        if array.ndim == 0:
            raise ServingError(f"{name} must have at least one dimension. Received: shape=[]")
        validate_count(len(array), MAX_BATCH_ROWS, "rows")
        if array.size == 0:
            raise ServingError(f"{name} is empty; for no entries, send one padding entry and a count of 0")
    if is_explain_signature(signature_name):
        # Each row returns a mask and a weight for every pair of nodes, padded to the largest row.
        sizes = get_row_sizes(inputs)
        value_count = 2 * len(sizes) * min(max(sizes), MAX_WORDS + MAX_OBJECTS) ** 2
        if value_count > max_response_values:
            raise ServingError(
                f"the response would have up to {value_count:,} values, and the limit is "
                f"{max_response_values:,}; send each large row in a separate gRPC request"
            )
