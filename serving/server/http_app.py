"""The Starlette application: routes, error handling, the health check and metrics."""

import asyncio
from contextlib import suppress
from http import HTTPStatus

from grpc import StatusCode
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from tensorflow_serving.apis.model_pb2 import ModelSpec

from serving.errors import ServingError
from serving.server.answer_api import AnswerApi
from serving.server.answer_schema import HEALTH_PATH, METRICS_PATH, OPENAPI_PATH, build_openapi_document
from serving.server.backend import Backend
from serving.server.http_messages import (
    build_error_response,
    build_json_response,
    build_malformed_request_error,
)
from serving.server.metrics import Metrics
from serving.server.rest_api import RestApi

_MODEL_PATHS = (
    "/v1/models/{name}",
    "/v1/models/{name}/versions/{version}",
    "/v1/models/{name}/labels/{label}",
)
_BODY_DRAIN_TIMEOUT = 5.0


def create_app(backend: Backend, rest_api: RestApi, answer_api: AnswerApi, metrics: Metrics) -> Starlette:
    """Return the application that routes requests to `rest_api` and `answer_api`."""

    def check_health(request: Request) -> Response:
        try:
            version = backend.get_version(ModelSpec(name=backend.name))
        except ServingError as error:
            raise ServingError(str(error), StatusCode.UNAVAILABLE) from None
        return build_json_response({"status": "ok", "model": backend.name, "version": version.number})

    async def get_metrics(request: Request) -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def get_openapi_document(request: Request) -> Response:
        return build_json_response(build_openapi_document(backend.name))

    routes = [
        Route(HEALTH_PATH, check_health),
        Route(METRICS_PATH, get_metrics),
        Route(OPENAPI_PATH, get_openapi_document),
    ]
    for path in _MODEL_PATHS:
        routes += [
            Route(f"{path}:predict", rest_api.handle_predict, methods=["POST"]),
            Route(f"{path}:answer", answer_api.handle_answer, methods=["POST"]),
            Route(f"{path}/metadata", rest_api.get_model_metadata),
            Route(path, rest_api.get_model_status),
        ]
    app = Starlette(
        routes=routes,
        middleware=[Middleware(_BodyDrainMiddleware)],
        exception_handlers=dict.fromkeys([ServingError, HTTPException, Exception], _handle_exception),
    )
    app.router.redirect_slashes = False
    return app


async def _handle_exception(request: Request, error: Exception) -> Response:
    if isinstance(error, ServingError):
        return build_error_response(error)
    if isinstance(error, HTTPException):  # The router found no route for the method and path.
        return build_error_response(build_malformed_request_error(request))
    # uvicorn logs the traceback and closes the connection.
    response = build_json_response({"error": "internal server error"}, HTTPStatus.INTERNAL_SERVER_ERROR)
    response.headers["Connection"] = "close"
    return response


class _BodyDrainMiddleware:
    """Reads the rest of the body before an early response on a connection that will be closed.

    Closing a socket with unread data resets the connection, and the client would not receive the response.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        if scope["http_version"] != "1.0" and "close" not in headers.get("Connection", "").lower():
            await self._app(scope, receive, send)
            return
        has_unread_body = True

        async def receive_message() -> Message:
            nonlocal has_unread_body
            message = await receive()
            has_unread_body = message.get("more_body", False)
            return message

        async def send_message(message: Message) -> None:
            if message["type"] == "http.response.start":
                with suppress(TimeoutError):
                    async with asyncio.timeout(_BODY_DRAIN_TIMEOUT):
                        while has_unread_body:
                            await receive_message()
            await send(message)

        await self._app(scope, receive_message, send_message)
