"""`POST /v1/models/NAME:answer`: answer questions about an uploaded image or PDF."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, asynccontextmanager, contextmanager
from typing import Any, BinaryIO

from grpc import StatusCode
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import Response
from tensorflow_serving.apis.model_pb2 import ModelSpec

from data_tfrecord.errors import InputError, SetupError
from data_tfrecord.extractors.image_decoding import count_pages, get_image_size
from serving.errors import ServingError
from serving.protocol import limits
from serving.protocol.signatures import Signatures, find_signature, validate_inputs
from serving.protocol.tensors import Arrays
from serving.server.answer_schema import AnswerResponse, Prediction
from serving.server.backend import Backend, validate_model_name
from serving.server.http_messages import (
    ConcurrencyLimiter,
    build_json_response,
    iter_body_chunks,
    parse_model_spec,
)
from serving.server.metrics import Metrics

RunSignature = Callable[[str, Mapping[str, Any]], Arrays]
# Takes an encoded file and questions, and returns objects with the attributes of `Prediction`.
Pipeline = Callable[[bytes, list[str]], Sequence[object]]
# Takes the model's name, one version's signatures and a function that runs them.
PipelineFactory = Callable[[str, Signatures, RunSignature], Pipeline]

_QUEUE_TIMEOUT = 60.0
_PREDICT_TIMEOUT = 60.0
_OCR_NICENESS = 5


class AnswerApi:
    """The `:answer` endpoint. It reads one file at a time, on a thread that tensor requests never use.

    Args:
        backend: The model.
        create_pipeline: Creates the pipeline for one request. If it is None, requests get status 501.
        metrics: Receives the status and latency of requests, and the number of pending requests.
        queue_size: The maximum number of queued requests. Further requests are rejected with status 503.
    """

    def __init__(
        self, backend: Backend, create_pipeline: PipelineFactory | None, metrics: Metrics, queue_size: int
    ) -> None:
        self._backend = backend
        self._create_pipeline = create_pipeline
        self._metrics = metrics
        self._limiter = ConcurrencyLimiter(queue_size + 1, "the image queue is full")
        self._worker_lock = asyncio.Lock()
        self._executor = ThreadPoolExecutor(1, "ocr", _lower_thread_priority)
        metrics.pending_images.set_function(lambda: self._limiter.request_count)

    def close(self) -> None:
        """Wait for the running request."""
        self._executor.shutdown()

    async def handle_answer(self, request: Request) -> Response:
        """Handle `POST /v1/models/NAME:answer`."""
        with self._metrics.track_request("answer"), _convert_input_errors():
            model_spec = parse_model_spec(request)
            validate_model_name(model_spec, self._backend.name)
            with self._limiter.admit_request():
                async with _open_form(request) as form:
                    file, questions = _validate_form(form)
                    await run_in_threadpool(_validate_file, file)
                    async with self._acquire_worker(request):
                        response = await asyncio.get_running_loop().run_in_executor(
                            self._executor, self._answer_questions, model_spec, file, questions
                        )
            return build_json_response(response.model_dump())

    @asynccontextmanager
    async def _acquire_worker(self, request: Request) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(_QUEUE_TIMEOUT):
                await self._worker_lock.acquire()
        except TimeoutError:
            message = f"the request waited in the image queue for {_QUEUE_TIMEOUT:g} seconds"
            raise ServingError(message, StatusCode.UNAVAILABLE) from None
        try:
            if await request.is_disconnected():
                raise ServingError("the client disconnected", StatusCode.CANCELLED)
            yield
        finally:
            self._worker_lock.release()

    def _answer_questions(
        self, model_spec: ModelSpec, file: BinaryIO, questions: list[str]
    ) -> AnswerResponse:
        if self._create_pipeline is None:
            raise ServingError("this server was started without create_pipeline", StatusCode.UNIMPLEMENTED)
        version = self._backend.get_version(model_spec)

        def run_signature(name: str, inputs: Mapping[str, Any]) -> Arrays:
            arrays = validate_inputs(find_signature(version.signatures, name), inputs)
            return version.predict(name, arrays, _PREDICT_TIMEOUT)

        pipeline = self._create_pipeline(self._backend.name, version.signatures, run_signature)
        predictions = [Prediction.model_validate(result) for result in pipeline(_read_file(file), questions)]
        return AnswerResponse(predictions=predictions, version=version.number)


@asynccontextmanager
async def _open_form(request: Request) -> AsyncIterator[FormData]:
    """Yield the parsed form. A file over 1 MiB is spooled to disk, to bound the memory of queued uploads."""
    if not request.headers.get("Content-Type", "").lower().startswith("multipart/form-data"):
        raise ServingError("the body must be multipart/form-data, with the fields 'file' and 'question'")
    try:
        async with aclosing(iter_body_chunks(request, limits.MAX_UPLOAD_BYTES)) as chunks:
            form = await MultiPartParser(
                request.headers,
                chunks,
                max_files=1,
                max_fields=limits.MAX_QUESTIONS,
                max_part_size=limits.MAX_QUESTION_BYTES,
            ).parse()
    except MultiPartException as error:
        raise ServingError(
            f"{error.message} Send one uploaded 'file', and at most {limits.MAX_QUESTIONS} 'question' fields "
            f"of at most {limits.MAX_QUESTION_BYTES:,} bytes each."
        ) from None
    try:
        yield form
    finally:
        await form.close()


def _validate_form(form: FormData) -> tuple[BinaryIO, list[str]]:
    if unknown_names := sorted(form.keys() - {"file", "question"}):
        raise ServingError(f"unknown form fields {unknown_names}; expected 'file' and 'question'")
    uploads = form.getlist("file")
    if len(uploads) != 1 or not isinstance(uploads[0], UploadFile):
        raise ServingError(
            "'file' must be one uploaded file, as in `curl -F file=@receipt.jpg`, and not a path or a URL"
        )
    questions = [value for value in form.getlist("question") if isinstance(value, str)]
    if not questions or not all(map(str.strip, questions)):
        raise ServingError("the form requires at least one 'question' field, and none may be empty")
    return uploads[0].file, questions


def _validate_file(file: BinaryIO) -> None:
    """Check the page and pixel limits from the file's headers, before the request is queued."""
    data = _read_file(file)
    page_count = count_pages(data)
    limits.validate_count(page_count, limits.MAX_UPLOAD_PAGES, "pages")
    for page in range(1, page_count + 1):
        width, height = get_image_size(data, page)
        limits.validate_count(width * height, limits.MAX_PAGE_PIXELS, f"pixels on page {page}")


def _read_file(file: BinaryIO) -> bytes:
    file.seek(0)
    return file.read()


@contextmanager
def _convert_input_errors() -> Iterator[None]:
    try:
        yield
    except SetupError as error:
        raise ServingError(str(error), StatusCode.UNIMPLEMENTED) from None
    except InputError as error:
        raise ServingError(str(error)) from None


def _lower_thread_priority() -> None:
    """Give tensor requests priority for the CPU over the OCR, whose threads inherit this niceness."""
    if sys.platform == "linux":  # On other systems, niceness applies to the whole process.
        os.nice(_OCR_NICENESS)
