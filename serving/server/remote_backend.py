"""Forward requests to a model on another gRPC server, such as stock TF-Serving."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from grpc import StatusCode
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusResponse
from tensorflow_serving.apis.model_pb2 import ModelSpec

from serving.client import Client
from serving.errors import ServingError
from serving.protocol.tensors import Arrays
from serving.server.backend import ModelVersion, validate_model_name
from serving.server.metrics import Metrics

_METADATA_TIMEOUT = 10.0


class RemoteBackend:
    """A `Backend` for one remote model. The remote server does not have to be running yet.

    Args:
        url: `grpc://host:port/name` or `grpcs://host:port/name`. The model is served under the same name.
        metrics: Receives the number of the newest version.
    """

    def __init__(self, url: str, metrics: Metrics) -> None:
        # The callers retry. Retrying here too would multiply the load on an overloaded server.
        self._client = Client.from_url(url, timeout=_METADATA_TIMEOUT, retries=0)
        self._metrics = metrics
        self.name = self._client.name

    def close(self) -> None:
        """Close the channel."""
        self._client.close()

    def get_version(self, model_spec: ModelSpec) -> ModelVersion:
        """Resolve `model_spec` on the remote server, and pin the following calls to that version."""
        validate_model_name(model_spec, self.name)
        with self._forward_errors():
            number, signature_defs = self._client.fetch_metadata(model_spec)
        if model_spec.WhichOneof("version_choice") is None:
            self._metrics.model_version.set(number)
        return ModelVersion(number, signature_defs, partial(self._predict, number))

    def get_model_status(self, model_spec: ModelSpec) -> GetModelStatusResponse:
        """Return the remote server's state of each version that matches `model_spec`."""
        if model_spec.name != self.name:
            message = f"Could not find any versions of model {model_spec.name}"
            raise ServingError(message, StatusCode.NOT_FOUND)
        with self._forward_errors():
            return self._client.fetch_model_status(model_spec)

    def _predict(self, number: int, signature_name: str, inputs: Arrays, timeout: float) -> Arrays:
        try:
            with self._forward_errors():
                return self._client.run_validated(signature_name, inputs, timeout, version=number)
        except ServingError as error:
            if error.code != StatusCode.NOT_FOUND:
                raise
            message = f"version {number} was unloaded during the request; retry the request"
            raise ServingError(message, StatusCode.UNAVAILABLE) from None

    @contextmanager
    def _forward_errors(self) -> Iterator[None]:
        """Restore the remote server's own message, whose prefix clients may match."""
        try:
            yield
        except ServingError as error:
            message = str(error).removeprefix(f"{self._client.target}: {error.code.name}: ")
            raise ServingError(message, error.code) from None
