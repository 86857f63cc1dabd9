"""TF-Serving's REST API: predict, model status and model metadata."""

import asyncio
import io
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message
from starlette.requests import Request
from starlette.responses import Response
from tensorflow_serving.apis.get_model_metadata_pb2 import SignatureDefMap
from tensorflow_serving.apis.model_pb2 import ModelSpec

from serving.protocol import rest_json, tensors
from serving.protocol.limits import MAX_JSON_RESPONSE_VALUES, MAX_REQUEST_BYTES
from serving.server.backend import Backend, validate_batch
from serving.server.http_messages import (
    ConcurrencyLimiter,
    build_json_response,
    iter_body_chunks,
    parse_model_spec,
)
from serving.server.memory_budget import MemoryBudget, Reservation
from serving.server.metrics import Metrics

_PREDICT_TIMEOUT = 30.0


class RestApi:
    """The REST endpoints for `backend`.

    Args:
        backend: The model.
        budget: The budget that predict requests are charged to.
        metrics: Receives the status and latency of predict requests.
        thread_count: The maximum number of concurrent predict requests. Excess requests get status 503.
    """

    def __init__(self, backend: Backend, budget: MemoryBudget, metrics: Metrics, thread_count: int) -> None:
        self._backend = backend
        self._budget = budget
        self._metrics = metrics
        self._limiter = ConcurrencyLimiter(thread_count, "too many predict requests are in progress")
        self._executor = ThreadPoolExecutor(thread_count, "rest")

    def close(self) -> None:
        """Wait for the request threads."""
        self._executor.shutdown()

    async def handle_predict(self, request: Request) -> Response:
        """Handle `POST /v1/models/NAME:predict`."""
        with (
            self._metrics.track_request("rest"),
            self._limiter.admit_request(),
            self._budget.open_reservation() as reservation,
            io.BytesIO() as body,
        ):
            model_spec = parse_model_spec(request)
            async for chunk in iter_body_chunks(request, MAX_REQUEST_BYTES):
                reservation.add_bytes(body.write(chunk))
            return await asyncio.get_running_loop().run_in_executor(
                self._executor, self._run_predict, model_spec, body, reservation
            )

    def get_model_status(self, request: Request) -> Response:
        """Handle `GET /v1/models/NAME`."""
        status = self._backend.get_model_status(parse_model_spec(request))
        return build_json_response(_convert_to_dict(status))

    def get_model_metadata(self, request: Request) -> Response:
        """Handle `GET /v1/models/NAME/metadata`."""
        version = self._backend.get_version(parse_model_spec(request))
        model_spec = {"name": self._backend.name, "signature_name": "", "version": str(version.number)}
        signature_map = _convert_to_dict(SignatureDefMap(signature_def=version.signature_defs))
        return build_json_response({"model_spec": model_spec, "metadata": {"signature_def": signature_map}})

    def _run_predict(self, model_spec: ModelSpec, body: io.BytesIO, reservation: Reservation) -> Response:
        version = self._backend.get_version(model_spec)
        with reservation.get_codec_lock():
            request = rest_json.parse_request(body.getvalue(), version.signatures)
            validate_batch(request.signature_name, request.inputs, MAX_JSON_RESPONSE_VALUES)
            reservation.add_bytes(tensors.count_bytes(request.inputs))
        outputs = version.predict(request.signature_name, request.inputs, _PREDICT_TIMEOUT)
        reservation.add_bytes(tensors.count_bytes(outputs))
        with reservation.get_codec_lock():
            return build_json_response(rest_json.build_response(outputs, request.is_row_format))


def _convert_to_dict(message: Message) -> dict[str, Any]:
    return json_format.MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )
