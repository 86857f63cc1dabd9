"""The embedded server: one model behind TF-Serving's gRPC and REST APIs and the `:answer` endpoint."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Self

import grpc
from starlette.types import ASGIApp

from data_tfrecord.errors import InputError
from serving.protocol.limits import MAX_BATCH_ROWS
from serving.server.answer_api import AnswerApi, PipelineFactory
from serving.server.backend import Backend
from serving.server.grpc_api import SERVER_OPTIONS, GrpcApi
from serving.server.http_app import create_app
from serving.server.http_server import HttpServer
from serving.server.local_backend import MAX_QUEUED_LARGE_REQUESTS, LocalBackend
from serving.server.memory_budget import MemoryBudget
from serving.server.metrics import Metrics
from serving.server.remote_backend import RemoteBackend
from serving.server.rest_api import RestApi

_DRAIN_SECONDS = 30


class Server:
    """Serves a model while the context is open. On exit, it finishes the accepted requests.

    Args:
        base_path: A directory of numbered versions, whose newest version is served under the directory's
            name. It may also be a `grpc://host:port/name` URL, to which the server forwards model calls.
        host: The address to bind.
        port: The gRPC port, or 0 for a free port.
        rest_port: The HTTP port, or 0 for a free port.
        queue_size: The maximum number of tensor requests that wait for a batch.
        image_queue_size: The maximum number of `:answer` requests that wait for the OCR.
        poll_seconds: The interval between checks for a new version.
        create_pipeline: Creates the pipeline that `:answer` calls. Without it, that endpoint returns 501.

    Attributes:
        name: The model's name. It is set on entry.
        port: The bound gRPC port, after entry.
        rest_port: The bound HTTP port, after entry.
    """

    def __init__(
        self,
        base_path: Path | str,
        host: str = "127.0.0.1",
        port: int = 8500,
        rest_port: int = 8501,
        *,
        queue_size: int = 256,
        image_queue_size: int = 8,
        poll_seconds: float = 1.0,
        create_pipeline: PipelineFactory | None = None,
    ) -> None:
        self.base_path = base_path
        self.host = host
        self.port = port
        self.rest_port = rest_port
        self.queue_size = queue_size
        self.image_queue_size = image_queue_size
        self.poll_seconds = poll_seconds
        self._create_pipeline = create_pipeline

    def __enter__(self) -> Self:
        metrics, budget = Metrics(), MemoryBudget()
        metrics.reserved_bytes.set_function(lambda: budget.reserved_bytes)
        # More threads than queued and running tasks, so that a thread is always free to reject a request.
        thread_count = self.queue_size + MAX_QUEUED_LARGE_REQUESTS + 2 * MAX_BATCH_ROWS
        with ExitStack() as stack:
            backend = stack.enter_context(closing(self._create_backend(metrics)))
            self.name = backend.name
            rest_api = stack.enter_context(closing(RestApi(backend, budget, metrics, thread_count)))
            answer_api = stack.enter_context(
                closing(AnswerApi(backend, self._create_pipeline, metrics, self.image_queue_size))
            )
            app = create_app(backend, rest_api, answer_api, metrics)
            self.rest_port = stack.enter_context(closing(self._start_http_server(app))).port
            grpc_executor = stack.enter_context(ThreadPoolExecutor(thread_count, "grpc"))
            grpc_server = self._start_grpc_server(GrpcApi(backend, budget, metrics), grpc_executor)
            stack.callback(lambda: grpc_server.stop(_DRAIN_SECONDS).wait())
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def address(self, port: int) -> str:
        """Return "host:port", with brackets around an IPv6 host."""
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"

    def _create_backend(self, metrics: Metrics) -> Backend:
        if "://" in str(self.base_path):
            return RemoteBackend(str(self.base_path), metrics)
        # Symbolic links are not resolved, so that the model has the name that the user passed.
        absolute_path = Path(os.path.abspath(self.base_path))  # noqa: PTH100
        return LocalBackend(absolute_path, metrics, self.queue_size, self.poll_seconds)

    def _start_http_server(self, app: ASGIApp) -> HttpServer:
        try:
            return HttpServer(app, self.host, self.rest_port, _DRAIN_SECONDS)
        except OSError as error:
            raise InputError(f"cannot listen on {self.address(self.rest_port)}: {error.strerror}") from None

    def _start_grpc_server(self, api: GrpcApi, executor: ThreadPoolExecutor) -> grpc.Server:
        server = grpc.server(executor, api.build_handlers(), options=SERVER_OPTIONS)
        try:
            self.port = server.add_insecure_port(self.address(self.port))
        except RuntimeError:
            raise InputError(f"cannot listen on {self.address(self.port)}: the port may be in use") from None
        server.start()
        return server
