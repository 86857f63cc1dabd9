"""The web application of `ssgn ui`: upload an image or a PDF, then ask questions about it."""

import secrets
import socket
from collections.abc import Callable
from typing import Any, NamedTuple

import anyio
import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from data_tfrecord import limits
from data_tfrecord.errors import InputError, OperationError
from data_tfrecord.example import Example
from ssgn_tf.pipeline import QuestionAnsweringPipeline
from ssgn_tf.reports.explanations import RESULT_SCRIPTS, describe_page, explain_examples, select_best_example
from ssgn_tf.reports.graph_data import build_layout_data
from ssgn_tf.reports.html_page import render_html
from ssgn_tf.reports.thumbnails import create_thumbnail

HOST = "127.0.0.1"
MAX_UPLOAD_BYTES = 64 << 20
MAX_STORED_UPLOADS = 4

_MAX_SHORT_SIDE = 1600
_SHUTDOWN_TIMEOUT_SECONDS = 2


class _Upload(NamedTuple):
    file_name: str
    pages: list[Example]


def bind_socket(port: int) -> socket.socket:
    """Listen on `port` of the loopback address, or raise `InputError` if it is unavailable."""
    try:
        return socket.create_server((HOST, port))
    except OSError:
        raise InputError(f"cannot listen on {HOST}:{port}; choose another --port") from None


def create_server(pipeline: QuestionAnsweringPipeline) -> uvicorn.Server:
    """Create the UI's server. Start it with `server.run([bind_socket(port)])`.

    It accepts only requests that name a loopback host, which prevents DNS rebinding, and that come from its
    own page. Uploads are held in memory and never written to disk.

    Raises:
        InputError: If the model has no `explain` signature.
    """
    pipeline.validate_explain_support()
    handlers = _RequestHandlers(pipeline)
    app = Starlette(
        routes=[
            Route("/", handlers.get_page),
            Route("/uploads", handlers.create_upload, methods=["POST"], max_body_size=MAX_UPLOAD_BYTES),
            Route("/uploads/{upload_id}", handlers.get_upload),
            Route("/uploads/{upload_id}", handlers.delete_upload, methods=["DELETE"]),
            Route(
                "/uploads/{upload_id}/answer",
                handlers.answer_question,
                methods=["POST"],
                max_body_size=limits.MAX_TEXT_BYTES,
            ),
        ],
        middleware=[
            Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"]),
            Middleware(_SameOriginMiddleware),
        ],
        exception_handlers={InputError: _create_error_response, OperationError: _create_error_response},
    )
    return uvicorn.Server(
        uvicorn.Config(
            app,
            log_config=None,
            lifespan="off",
            ws="none",
            headers=[("Cache-Control", "no-store"), ("X-Frame-Options", "DENY")],
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
    )


class _SameOriginMiddleware:
    """Rejects the requests that a page of another origin makes the user's browser send."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        is_same_origin = headers.get("origin") in (None, f"http://{headers['host']}")
        app = self._app if is_same_origin else PlainTextResponse("Cross-origin requests are rejected.", 403)
        await app(scope, receive, send)


class _RequestHandlers:
    def __init__(self, pipeline: QuestionAnsweringPipeline) -> None:
        self._pipeline = pipeline
        self._uploads: dict[str, _Upload] = {}
        self._worker_lock = anyio.Lock()

    async def get_page(self, request: Request) -> Response:
        settings = {
            "model_name": self._pipeline.name,
            "calibration_warning": self._pipeline.calibration_warning,
            "max_upload_bytes": MAX_UPLOAD_BYTES,
        }
        scripts = [*RESULT_SCRIPTS, "ui.js"]
        return HTMLResponse(render_html("Ask a document", scripts, {"settings": settings}, allow_fetch=True))

    async def create_upload(self, request: Request) -> Response:
        file_name, content = request.query_params.get("name", "upload"), await request.body()
        pages = await self._run_in_worker(request, lambda: self._pipeline.read_pages(content, name=file_name))
        upload_id = secrets.token_urlsafe()
        upload = self._uploads[upload_id] = _Upload(file_name, pages)
        if len(self._uploads) > MAX_STORED_UPLOADS:
            del self._uploads[next(iter(self._uploads))]
        return JSONResponse(await self._run_in_worker(request, lambda: _build_preview(upload_id, upload)))

    async def get_upload(self, request: Request) -> Response:
        upload_id, upload = request.path_params["upload_id"], self._find_upload(request)
        return JSONResponse(await self._run_in_worker(request, lambda: _build_preview(upload_id, upload)))

    async def delete_upload(self, request: Request) -> Response:
        self._uploads.pop(request.path_params["upload_id"], None)
        return Response(status_code=204)

    async def answer_question(self, request: Request) -> Response:
        upload, question = self._find_upload(request), (await request.body()).decode(errors="replace")
        return JSONResponse(
            await self._run_in_worker(request, lambda: self._explain_answer(upload, question))
        )

    def _find_upload(self, request: Request) -> _Upload:
        if (upload := self._uploads.get(request.path_params["upload_id"])) is None:
            raise HTTPException(404, "The server no longer has this file. Choose it again.")
        return upload

    async def _run_in_worker[T](self, request: Request, function: Callable[[], T]) -> T:
        """Run one `function` at a time to bound memory, and skip it if the page has cancelled `request`."""
        async with self._worker_lock:
            if await request.is_disconnected():
                raise HTTPException(400, "The request was cancelled.")
            return await anyio.to_thread.run_sync(function)

    def _explain_answer(self, upload: _Upload, question: str) -> dict[str, Any]:
        example = select_best_example(self._pipeline, self._pipeline.build_examples(upload.pages, question))
        (explanation,) = explain_examples(self._pipeline, [example])
        return {
            "example": _describe_upload_page(upload, example),
            "result": explanation.result,
            "explanation": explanation.graph_data,
        }


def _build_preview(upload_id: str, upload: _Upload) -> dict[str, Any]:
    return {
        "upload_id": upload_id,
        "example": _describe_upload_page(upload, upload.pages[0]),
        "explanation": build_layout_data(upload.pages[0]),
    }


def _describe_upload_page(upload: _Upload, page: Example) -> dict[str, Any]:
    assert page.image is not None
    return describe_page(page, upload.pages) | {
        "file_name": upload.file_name,
        "image": create_thumbnail(page.image, page.rotation, _MAX_SHORT_SIDE),
    }


def _create_error_response(request: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 400 if isinstance(error, InputError) else 503)
