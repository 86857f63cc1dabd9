"""Request parsing and JSON responses that the HTTP endpoints share."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus

from grpc import StatusCode
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from tensorflow_serving.apis.model_pb2 import ModelSpec

from serving.errors import ServingError

_BODY_TIMEOUT = 60.0
_HTTP_STATUSES = {
    StatusCode.INVALID_ARGUMENT: HTTPStatus.BAD_REQUEST,
    StatusCode.FAILED_PRECONDITION: HTTPStatus.BAD_REQUEST,
    StatusCode.OUT_OF_RANGE: HTTPStatus.BAD_REQUEST,
    StatusCode.CANCELLED: HTTPStatus.REQUEST_TIMEOUT,
    StatusCode.NOT_FOUND: HTTPStatus.NOT_FOUND,
    StatusCode.RESOURCE_EXHAUSTED: HTTPStatus.TOO_MANY_REQUESTS,
    StatusCode.UNIMPLEMENTED: HTTPStatus.NOT_IMPLEMENTED,
    StatusCode.UNAVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE,
    StatusCode.DEADLINE_EXCEEDED: HTTPStatus.GATEWAY_TIMEOUT,
}


class BodyTooLargeError(ServingError):
    """A request body of more than `max_bytes`. Its HTTP status is 413."""

    def __init__(self, max_bytes: int) -> None:
        message = f"the body is too large: the limit for one request is {max_bytes:,} bytes"
        super().__init__(message, StatusCode.RESOURCE_EXHAUSTED)


@dataclass
class ConcurrencyLimiter:
    """Counts the requests in progress on the event loop, and rejects those beyond `capacity`."""

    capacity: int
    error_message: str
    request_count: int = 0

    @contextmanager
    def admit_request(self) -> Iterator[None]:
        """Count the block as a request, or raise `ServingError` (UNAVAILABLE)."""
        if self.request_count >= self.capacity:
            raise ServingError(self.error_message, StatusCode.UNAVAILABLE)
        self.request_count += 1
        try:
            yield
        finally:
            self.request_count -= 1


def parse_model_spec(request: Request) -> ModelSpec:
    """Return the model name, and the version or label, that the request's path contains."""
    name, version, label = (request.path_params.get(key) for key in ("name", "version", "label"))
    if ":" in f"{name}{label}" or not re.fullmatch("[0-9]{1,18}", version or "0"):
        raise build_malformed_request_error(request)
    return ModelSpec(name=name, version=version and {"value": int(version)}, version_label=label)


async def iter_body_chunks(request: Request, max_bytes: int) -> AsyncGenerator[bytes]:
    """Yield the body, which may be chunked. Raise `ServingError` if it is too large, slow or incomplete."""
    if int(request.headers.get("Content-Length", 0)) > max_bytes:
        raise BodyTooLargeError(max_bytes)
    deadline = asyncio.get_running_loop().time() + _BODY_TIMEOUT
    chunks, byte_count = request.stream(), 0
    while True:
        try:
            async with asyncio.timeout_at(deadline):
                chunk = await anext(chunks, None)
        except TimeoutError, ClientDisconnect:
            message = f"the body was not received within {_BODY_TIMEOUT:g} seconds"
            raise ServingError(message, StatusCode.CANCELLED) from None
        if chunk is None:
            return
        byte_count += len(chunk)
        if byte_count > max_bytes:
            raise BodyTooLargeError(max_bytes)
        yield chunk


def build_malformed_request_error(request: Request) -> ServingError:
    """Return TF-Serving's error for an unknown combination of method and path."""
    return ServingError(f"Malformed request: {request.method} {request.scope['path']}")


def build_json_response(document: object, status: int = HTTPStatus.OK) -> Response:
    """Encode `document`. Unlike Starlette's `JSONResponse`, it writes NaN and Infinity as TF-Serving does."""
    return Response(json.dumps(document), status, media_type="application/json")


def build_error_response(error: ServingError) -> Response:
    """Return `{"error": message}` with the HTTP status that TF-Serving uses for `error.code`."""
    if isinstance(error, BodyTooLargeError):
        status = HTTPStatus.CONTENT_TOO_LARGE
    else:
        status = _HTTP_STATUSES.get(error.code, HTTPStatus.INTERNAL_SERVER_ERROR)
    response = build_json_response({"error": str(error)}, status)
    if status == HTTPStatus.SERVICE_UNAVAILABLE:
        response.headers["Retry-After"] = "1"
    return response
