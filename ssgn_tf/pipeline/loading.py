"""Resolves a MODEL: a preset, a run directory, a `.keras` file, an export or a server URL."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from data_tfrecord.errors import InputError
from serving.client import Client
from serving.protocol.signatures import EXAMPLES_SIGNATURE
from serving.saved_model.manifest import ExportManifest
from serving.saved_model.repository import get_latest_version, list_versions
from serving.saved_model.servable import Servable
from ssgn_tf.pipeline.question_answering import QuestionAnsweringPipeline
from ssgn_tf.presets import DEFAULT_PRESET, is_preset
from ssgn_tf.presets.cached_export import open_preset_export


def load_pipeline(
    model: str | os.PathLike[str] = DEFAULT_PRESET,
    *,
    ocr_language: str | None = None,
    fasttext: Path | str | None = None,
) -> QuestionAnsweringPipeline:
    """Load a model for answering questions about images.

    The first use of the shipped model compiles it into the user's cache.

    Args:
        model: "default" for the shipped model, a run directory, a `.keras` file, an export (its base path
            or one version), or "grpc://host:port/name".
        ocr_language: The language of the text in the images, as Tesseract's codes, such as "rus+eng".
        fasttext: The fastText `.bin` file, for a model that requires one.

    Raises:
        InputError: If `model` does not exist or cannot be loaded.
        OperationError: If the server is unavailable.
    """
    name = os.fspath(model)
    options: dict[str, Any] = {"ocr_language": ocr_language, "fasttext": fasttext}
    if is_server_url(name):
        with ExitStack() as stack:
            client = stack.enter_context(Client.from_url(name))
            pipeline = QuestionAnsweringPipeline.from_runner(name, client.signatures, client.run, **options)
            pipeline.resources.push(stack.pop_all())
        return pipeline
    if is_preset(name):
        with open_preset_export(name) as base_path:
            return _load_export(name, get_latest_version(base_path), options)
    if not Path(name).exists():
        raise InputError(f"{name}: no such run, export or .keras file; a server is grpc://host:port/name")
    if version_directory := find_export_version(Path(name)):
        return _load_export(name, version_directory, options)
    from ssgn_tf.runs import load_model  # An export or a server does not need Keras or the model's code.

    return QuestionAnsweringPipeline.from_model(load_model(name), name, **options)


def is_server_url(model: str) -> bool:
    """Return whether the MODEL `model` names a server."""
    return "://" in model


def find_export_version(path: Path) -> Path | None:
    """Return the SavedModel directory that `path` names, or None if `path` is not an export."""
    if (path / "saved_model.pb").is_file():
        return path
    if path.is_dir() and list_versions(path) and not (path / "run.json").exists():
        return get_latest_version(path)
    return None


def _load_export(name: str, version_directory: Path, options: dict[str, Any]) -> QuestionAnsweringPipeline:
    ExportManifest.read(version_directory)
    servable = Servable(version_directory)
    pipeline = QuestionAnsweringPipeline.from_runner(name, servable.signatures, servable.run, **options)
    servable.prepare_signature(EXAMPLES_SIGNATURE)  # A caller may run the OCR during the load.
    return pipeline
