"""`ssgn serve`."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from data_tfrecord.storage.temporary import create_temporary_directory
from ssgn_tf.cli.options import FastText, OcrLanguage
from ssgn_tf.presets import DEFAULT_PRESET, is_preset

_MODEL_HELP = (
    "`default`, the base path that `export` wrote, or grpc://host:port/name to forward model calls to that "
    "server. A run directory or a .keras file is exported to a temporary directory first."
)


def serve(
    model: Annotated[str, typer.Argument(help=_MODEL_HELP)] = DEFAULT_PRESET,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The gRPC port. 0 selects a free port.")] = 8500,
    rest_port: Annotated[int, typer.Option(min=0, max=65535, help="The HTTP port.")] = 8501,
    host: Annotated[str, typer.Option(help="The address to bind. There is no authentication.")] = "127.0.0.1",
    queue_size: Annotated[int, typer.Option(min=1, help="The limit on queued tensor requests.")] = 256,
    image_queue_size: Annotated[int, typer.Option(min=0, help="The limit on queued image requests.")] = 8,
    ocr_language: OcrLanguage = None,
    fasttext: FastText = None,
) -> None:
    """Serve a model: images at POST /v1/models/NAME:answer, and tensors with TF-Serving's gRPC and REST APIs.

    NAME is the last component of MODEL. New versions are loaded as they are published. On Ctrl-C or SIGTERM,
    the server finishes the accepted requests and exits.
    """
    from serving.server.model_server import Server
    from ssgn_tf.pipeline import QuestionAnsweringPipeline

    logger = logging.getLogger("serving")
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.StreamHandler())
    logger.propagate = False
    create_pipeline = partial(
        QuestionAnsweringPipeline.from_runner, ocr_language=ocr_language, fasttext=fasttext
    )
    with (
        _resolve_base_path(model) as base_path,
        Server(
            base_path,
            host,
            port,
            rest_port,
            queue_size=queue_size,
            image_queue_size=image_queue_size,
            create_pipeline=create_pipeline,
        ) as server,
    ):
        stop_event = threading.Event()
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: stop_event.set())
        rest_url = f"http://{server.address(server.rest_port)}/v1/models/{server.name}"
        logger.info("gRPC: grpc://%s/%s", server.address(server.port), server.name)
        logger.info("REST: %s", rest_url)
        logger.info('Example: curl -F file=@receipt.jpg -F "question=what is the total?" %s:answer', rest_url)
        # Handlers run only when the main thread wakes, and another thread may receive the signal.
        while not stop_event.is_set():
            time.sleep(0.2)
        logger.info("Stopping")


@contextmanager
def _resolve_base_path(model: str) -> Iterator[Path | str]:
    """Yield the `base_path` argument of `Server`, exporting `model` first if it is not an export or a URL."""
    if is_preset(model):
        from ssgn_tf.presets.cached_export import open_preset_export

        with open_preset_export(model) as base_path:
            yield base_path
        return
    path = Path(model)
    is_keras_file = path.suffix == ".keras" and path.is_file()
    if not (is_keras_file or (path / "run.json").is_file()):
        yield model
        return
    from ssgn_tf.runs import load_model  # Serving an export does not require Keras.

    with create_temporary_directory() as directory:
        base_path = directory / (path.stem if is_keras_file else path.resolve().name)
        load_model(model).export(base_path)
        yield base_path
