"""The `ssgn ui` command."""

import sys
from contextlib import suppress
from typing import Annotated

import typer

from ssgn_tf.cli.options import FastText, Model, OcrLanguage


def ui(
    model: Model = "default",
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 7860,
    fasttext: FastText = None,
    ocr_language: OcrLanguage = None,
) -> None:
    """Serve a local page that answers questions about an uploaded image or PDF, and shows the evidence."""
    from ssgn_tf.pipeline import load_pipeline
    from ssgn_tf.reports.ui import HOST, bind_socket, create_server

    with (
        suppress(KeyboardInterrupt),
        bind_socket(port) as listener,
        load_pipeline(model, ocr_language=ocr_language, fasttext=fasttext) as pipeline,
    ):
        server = create_server(pipeline)
        print(f"Open http://{HOST}:{port}/ in a browser. Press Ctrl-C to stop.", file=sys.stderr)
        server.run([listener])
