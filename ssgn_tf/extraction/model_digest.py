"""Identifies a MODEL by content, so that stored results are never reused for another model."""

import hashlib
from pathlib import Path

from PIL import Image

from ssgn_tf.pipeline import QuestionAnsweringPipeline
from ssgn_tf.pipeline.loading import find_export_version, is_server_url
from ssgn_tf.presets import get_preset_digest, is_preset

_PROBE_WORDS = ("Total", "12.50", "7", "Date", "03/04/2021", "North", "Street", "9.00")
_PROBE_QUESTIONS = ("what is the total?", "what is the date?", "who?", "which number?", "what is the name?")
_PROBE_IMAGE_SIZE = (400, 400)


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 digest of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_model_digest(model: str, pipeline: QuestionAnsweringPipeline) -> str:
    """Return a digest of the MODEL `model`, which `pipeline` has loaded."""
    if is_server_url(model):
        return _compute_response_digest(pipeline)
    if is_preset(model):
        return get_preset_digest(model)
    digests = map(compute_file_digest, _list_model_files(Path(model)))
    return hashlib.sha256("".join(digests).encode()).hexdigest()


def _list_model_files(path: Path) -> list[Path]:
    if version_directory := find_export_version(path):
        return sorted(filter(Path.is_file, version_directory.rglob("*")))
    if not path.is_dir():
        return [path]
    from ssgn_tf import runs  # imports Keras, which an export does not need

    return [path / name for name in (runs.CONFIG_FILE, runs.VOCABULARY_FILE, runs.WEIGHTS_FILE)]


def _compute_response_digest(pipeline: QuestionAnsweringPipeline) -> str:
    """A server does not expose its weights and may reuse a version number, so its answers identify it."""
    words = [
        {"text": text, "box": [40 * index, 45 * index, 40 * index + 80, 45 * index + 20]}
        for index, text in enumerate(_PROBE_WORDS)
    ]
    predictions = pipeline(Image.new("RGB", _PROBE_IMAGE_SIZE, "white"), _PROBE_QUESTIONS, ocr=words)
    return hashlib.sha256(repr((pipeline.name, pipeline.info, predictions)).encode()).hexdigest()
