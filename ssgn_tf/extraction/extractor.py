"""Answers the same questions about a stream of files, overlapping the OCR with the model."""

import hashlib
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from data_tfrecord.errors import InputError, SetupError
from data_tfrecord.example import Example
from data_tfrecord.extractors.image_decoding import read_bytes
from ssgn_tf.extraction.state import ExtractionState
from ssgn_tf.pipeline import Prediction, QuestionAnsweringPipeline

_READER_THREAD_COUNT = 2
_PREFETCH_FILE_COUNT = 4


@dataclass
class FileResult:
    """The outcome for one file.

    Attributes:
        path: The input file.
        predictions: One for each question; empty if `error` is set.
        error: Why the file could not be read, or an empty string.
        is_reused: Whether `predictions` came from the state file.
    """

    path: Path
    predictions: list[Prediction] = field(default_factory=list)
    error: str = ""
    is_reused: bool = False


@dataclass
class _UnansweredFile:
    path: Path
    key: str
    pages: list[Example]


def answer_files(
    pipeline: QuestionAnsweringPipeline,
    paths: Iterable[Path],
    questions: Sequence[str],
    state: ExtractionState,
    settings_key: str,
) -> Generator[FileResult]:
    """Yield the result of each file in input order, holding only a few files in memory.

    Args:
        pipeline: The model.
        paths: The images and PDFs.
        questions: The questions to ask about every file.
        state: Receives each result as soon as it is computed, and supplies those of earlier runs.
        settings_key: Identifies everything that a result depends on, other than the file's content.
    """

    def read_file(path: Path) -> FileResult | _UnansweredFile:
        try:
            # The same bytes are hashed and decoded, so a concurrent edit cannot mislabel a result.
            content = read_bytes(path)
            key = hashlib.sha256(settings_key.encode() + hashlib.sha256(content).digest()).hexdigest()
            if predictions := state.get_predictions(key):
                return FileResult(path, predictions, is_reused=True)
            pages = pipeline.read_pages(content, name=str(path))
        except SetupError:
            raise
        except InputError as error:
            return FileResult(path, error=str(error).removeprefix(f"{path}: "))
        return _UnansweredFile(path, key, [replace(page, image=None) for page in pages])

    executor = ThreadPoolExecutor(_READER_THREAD_COUNT)
    try:
        for item in executor.map(read_file, paths, buffersize=_PREFETCH_FILE_COUNT):
            if isinstance(item, FileResult):
                yield item
                continue
            predictions = pipeline.answer_pages(item.pages, questions)
            state.save_predictions(item.key, predictions)
            yield FileResult(item.path, predictions)
    finally:
        executor.shutdown(cancel_futures=True)
