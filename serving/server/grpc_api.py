"""TF-Serving's gRPC API: Predict, GetModelMetadata and GetModelStatus."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import grpc
from google.protobuf.message import DecodeError, Message
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef
from tensorflow_serving.apis.get_model_metadata_pb2 import (
    GetModelMetadataRequest,
    GetModelMetadataResponse,
    SignatureDefMap,
)
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse

from serving.errors import ServingError
from serving.protocol import messages, signatures, tensors
from serving.protocol.limits import MAX_GRPC_RESPONSE_VALUES, MAX_REQUEST_BYTES
from serving.protocol.tensors import Arrays
from serving.protocol.wire_format import validate_entry_count
from serving.server.backend import Backend, ModelVersion, validate_batch
from serving.server.memory_budget import MemoryBudget, Reservation
from serving.server.metrics import Metrics

SERVER_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    ("grpc.so_reuseport", 0),  # Otherwise a second server would silently receive half of the connections.
    ("grpc.http2.bdp_probe", 0),  # Keeps the flow-control window, and so each unread message's buffer, small.
    ("grpc.keepalive_time_ms", 30_000),  # Releases the receive semaphore after a silent disconnect.
]
_MAX_CONCURRENT_RECEIVES = 3
_MAX_TIMEOUT = 3600.0  # A call without a deadline reports more remaining time than a lock accepts.


class _PredictCall(NamedTuple):
    version: ModelVersion
    signature_name: str
    inputs: Arrays
    output_names: list[str]


class GrpcApi:
    """The gRPC handlers for `backend`, whose requests are charged to `budget`."""

    def __init__(self, backend: Backend, budget: MemoryBudget, metrics: Metrics) -> None:
        self._backend = backend
        self._budget = budget
        self._metrics = metrics
        self._receive_semaphore = threading.Semaphore(_MAX_CONCURRENT_RECEIVES)

    def build_handlers(self) -> list[grpc.GenericRpcHandler]:
        """Return the handlers of PredictionService and ModelService, for `grpc.server`."""
        services = {
            "tensorflow.serving.PredictionService": {
                "Predict": self._build_handler(self._predict, is_tracked=True),
                "GetModelMetadata": self._build_handler(self._get_model_metadata),
            },
            "tensorflow.serving.ModelService": {
                "GetModelStatus": self._build_handler(self._get_model_status)
            },
        }
        return [grpc.method_handlers_generic_handler(name, methods) for name, methods in services.items()]

    def _build_handler(
        self, method: Callable[[bytes, Reservation, float], bytes], *, is_tracked: bool = False
    ) -> grpc.RpcMethodHandler:
        """Wrap `method` in a streaming handler, which accepts unary calls and can defer reading the message.

        With a unary handler, every request thread could hold a message of the maximum size.
        """

        def handle_call(requests: Iterator[bytes], context: grpc.ServicerContext) -> bytes | None:
            tracker = self._metrics.track_request("grpc") if is_tracked else nullcontext()
            try:
                with tracker, self._budget.open_reservation() as reservation:
                    return method(
                        self._receive_message(requests, reservation),
                        reservation,
                        min(context.time_remaining(), _MAX_TIMEOUT),
                    )
            except ServingError as error:
                # `context.abort` raises, and that exception's traceback would keep the message in memory.
                context.set_code(error.code)
                context.set_details(str(error))
                return None

        return grpc.stream_unary_rpc_method_handler(handle_call)

    def _receive_message(self, requests: Iterator[bytes], reservation: Reservation) -> bytes:
        with self._receive_semaphore:
            try:
                data = next(requests)
            except StopIteration, grpc.RpcError:
                raise ServingError("the request was not received", grpc.StatusCode.CANCELLED) from None
            reservation.add_bytes(len(data))
        return data

    def _predict(self, data: bytes, reservation: Reservation, timeout: float) -> bytes:
        with reservation.get_codec_lock():
            call = self._decode_predict_request(data, reservation)
        outputs = call.version.predict(call.signature_name, call.inputs, timeout)
        reservation.add_bytes(tensors.count_bytes(outputs))
        with reservation.get_codec_lock():
            response = PredictResponse()
            response.model_spec.name = self._backend.name
            response.model_spec.version.value = call.version.number
            response.model_spec.signature_name = call.signature_name
            for name in call.output_names:
                tensors.encode_tensor(outputs.pop(name), response.outputs[name], use_tensor_content=False)
            return response.SerializeToString()

    def _decode_predict_request(self, data: bytes, reservation: Reservation) -> _PredictCall:
        request = _parse_message(PredictRequest, data)
        version = self._backend.get_version(request.model_spec)
        signature_name = request.model_spec.signature_name or signatures.DEFAULT_SIGNATURE
        signature = signatures.find_signature(version.signatures, signature_name)
        reservation.add_bytes(messages.measure_inputs(request, signature))
        inputs = messages.decode_inputs(request, signature)
        validate_batch(signature_name, inputs, MAX_GRPC_RESPONSE_VALUES)
        return _PredictCall(
            version, signature_name, inputs, _select_outputs(signature, request.output_filter)
        )

    def _get_model_metadata(self, data: bytes, reservation: Reservation, timeout: float) -> bytes:
        request = _parse_message(GetModelMetadataRequest, data)
        if set(request.metadata_field) != {"signature_def"}:
            raise ServingError('metadata_field must be ["signature_def"]')
        version = self._backend.get_version(request.model_spec)
        model_spec = {"name": self._backend.name, "version": {"value": version.number}}
        response = GetModelMetadataResponse(model_spec=model_spec)
        response.metadata["signature_def"].Pack(SignatureDefMap(signature_def=version.signature_defs))
        return response.SerializeToString()

    def _get_model_status(self, data: bytes, reservation: Reservation, timeout: float) -> bytes:
        request = _parse_message(GetModelStatusRequest, data)
        return self._backend.get_model_status(request.model_spec).SerializeToString()


def _parse_message(message_class: type[Message], data: bytes) -> Any:
    try:
        validate_entry_count([data], message_class.DESCRIPTOR)
        return message_class.FromString(data)
    except DecodeError as error:
        raise ServingError(f"the request is not a {message_class.__name__}: {error}") from None


def _select_outputs(signature: SignatureDef, output_filter: Sequence[str]) -> list[str]:
    output_names = []
    for name in output_filter:
        if name not in signature.outputs:
            raise ServingError(f"output tensor alias not found in signature: {name}")
        if name in output_names:
            raise ServingError(f"duplicate output tensor alias: {name}")
        output_names.append(name)
    return output_names or list(signature.outputs)
