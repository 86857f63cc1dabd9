"""A gRPC client for TF-Serving and `ssgn serve`."""

import ipaddress
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import grpc
from numpy.typing import ArrayLike
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest, GetModelStatusResponse
from tensorflow_serving.apis.model_pb2 import ModelSpec
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from data_tfrecord.errors import InputError
from data_tfrecord.example import Example
from serving.answers import Answer, answer_examples
from serving.errors import ServingError
from serving.protocol import messages, signatures, tensors
from serving.protocol.limits import MAX_REQUEST_BYTES
from serving.protocol.signatures import Signatures
from serving.protocol.tensors import Arrays

MAX_RETRIES = 4  # gRPC makes at most five attempts.


class Client:
    """A client of one model on a server. It is thread-safe, and a failed call raises `ServingError`.

    Args:
        target: The server's address, as "host:port". A loopback address is never reached through a proxy.
        name: The model's name.
        timeout: The deadline of each call, including its retries, in seconds.
        retries: How many times gRPC retries a call that fails with UNAVAILABLE, up to `MAX_RETRIES`.
        tls: Use TLS with gRPC's default root certificates.
        root_certificates: A PEM file of trusted root certificates. It implies `tls`.
        identity: The PEM files of the private key and the certificate chain, for mutual TLS. It implies
            `tls`.

    Example:
        with Client("localhost:8500", "receipts") as client:
            for answer in client.answer(examples):
                print(answer.answer)
    """

    def __init__(
        self,
        target: str,
        name: str,
        *,
        timeout: float = 60.0,
        retries: int = MAX_RETRIES,
        tls: bool = False,
        root_certificates: Path | None = None,
        identity: tuple[Path, Path] | None = None,
    ) -> None:
        self.target = target
        self.name = name
        self.timeout = timeout
        options = _build_channel_options(target, retries)
        if tls or root_certificates or identity:
            paths = (root_certificates, *(identity or ()))
            credentials = grpc.ssl_channel_credentials(*(path and Path(path).read_bytes() for path in paths))
            self._channel = grpc.secure_channel(target, credentials, options)
        else:
            self._channel = grpc.insecure_channel(target, options)
        self._prediction_stub = PredictionServiceStub(self._channel)
        self._model_stub = ModelServiceStub(self._channel)

    @classmethod
    def from_url(cls, url: str, **options: Any) -> Self:
        """Create a client from `grpc://host:port/name`, or from `grpcs://host:port/name` for TLS."""
        with suppress(ValueError):
            parts = urlsplit(url)
            name = unquote(parts.path.strip("/"))
            if parts.scheme in ("grpc", "grpcs") and parts.hostname and parts.port and name:
                return cls(parts.netloc, name, tls=parts.scheme == "grpcs", **options)
        raise InputError(f"{url}: expected grpc://host:port/name or grpcs://host:port/name")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the channel, and cancel the calls in progress."""
        self._channel.close()

    @cached_property
    def signatures(self) -> Signatures:
        """The `SignatureDef` of each signature name, fetched on first use."""
        _, signature_defs = self.fetch_metadata(ModelSpec(name=self.name))
        return signatures.filter_public_signatures(signature_defs)

    def answer(self, examples: Iterable[Example], batch_size: int = 16) -> Iterator[Answer]:
        """Yield an `Answer` for each example, in input order, sending at most `batch_size` per call."""
        return answer_examples(
            lambda serialized: self.run(signatures.EXAMPLES_SIGNATURE, {"examples": serialized}),
            examples,
            batch_size,
        )

    def run(self, signature: str, inputs: Mapping[str, ArrayLike]) -> Arrays:
        """Validate `inputs` against the signature named `signature`, and make one Predict call.

        Args:
            signature: The signature's name.
            inputs: Arrays or nested lists `(row_count, ...)`. Strings may be `str` or `bytes`.

        Returns:
            An array `(row_count, ...)` for each output. Strings are `bytes`.
        """
        arrays = signatures.validate_inputs(signatures.find_signature(self.signatures, signature), inputs)
        return self.run_validated(signature, arrays, self.timeout)

    def run_validated(
        self, signature_name: str, inputs: Arrays, timeout: float, version: int | None = None
    ) -> Arrays:
        """Make one Predict call with the result of `validate_inputs`, on `version` or else the newest."""
        request = messages.build_predict_request(self.name, signature_name, inputs)
        if version is not None:
            request.model_spec.version.value = version
        response = self._call_method(self._prediction_stub.Predict, request, timeout)
        return {name: tensors.decode_tensor(tensor) for name, tensor in response.outputs.items()}

    def fetch_metadata(self, model_spec: ModelSpec) -> tuple[int, Signatures]:
        """Return the version number and all signatures that `model_spec` resolves to."""
        request = GetModelMetadataRequest(model_spec=model_spec, metadata_field=["signature_def"])
        response = self._call_method(self._prediction_stub.GetModelMetadata, request, self.timeout)
        signature_map = SignatureDefMap()
        response.metadata["signature_def"].Unpack(signature_map)
        return response.model_spec.version.value, signature_map.signature_def

    def fetch_model_status(self, model_spec: ModelSpec) -> GetModelStatusResponse:
        """Return the state of each version that matches `model_spec`."""
        request = GetModelStatusRequest(model_spec=model_spec)
        return self._call_method(self._model_stub.GetModelStatus, request, self.timeout)

    def _call_method(self, method: Callable[..., Any], request: object, timeout: float) -> Any:
        try:
            return method(request, timeout=timeout)
        except grpc.RpcError as error:
            message = f"{self.target}: {error.code().name}: {error.details()}"
            raise ServingError(message, error.code()) from None


def _build_channel_options(target: str, retries: int) -> list[tuple[str, int | str]]:
    options: list[tuple[str, int | str]] = [
        ("grpc.max_receive_message_length", -1),  # `explain` returns a weight for every pair of words.
        ("grpc.initial_reconnect_backoff_ms", 100),  # Otherwise the retries end before gRPC reconnects.
        ("grpc.max_reconnect_backoff_ms", 2000),
        ("grpc.per_rpc_retry_buffer_size", MAX_REQUEST_BYTES),  # gRPC does not retry a larger request.
        ("grpc.enable_http_proxy", int(not _is_loopback(target))),
    ]
    if retries > 0:
        retry_policy = {
            "maxAttempts": min(retries, MAX_RETRIES) + 1,
            "initialBackoff": "0.2s",
            "maxBackoff": "2s",
            "backoffMultiplier": 2,
            "retryableStatusCodes": ["UNAVAILABLE"],
        }
        service_config = {"methodConfig": [{"name": [{}], "retryPolicy": retry_policy}]}
        options.append(("grpc.service_config", json.dumps(service_config)))
    return options


def _is_loopback(target: str) -> bool:
    try:
        # A target may start with a resolver, as in "dns:///localhost:8500".
        host = urlsplit("//" + target.rpartition("/")[2]).hostname or ""
        if host == "localhost":
            return True
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    return address.is_loopback or address.is_unspecified
