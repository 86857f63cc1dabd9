"""The rows and files of `ssgn predict`."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from data_tfrecord.errors import ExampleError
from data_tfrecord.example import Example
from data_tfrecord.storage.spreadsheet import read_header
from ssgn_tf.pipeline.prediction import PageAnswer, get_page_number
from ssgn_tf.pipeline.question_answering import QuestionAnsweringPipeline
from ssgn_tf.pipeline.row_files import Row, is_spreadsheet

type ExampleReader = Callable[[Callable[[ExampleError], None]], Iterable[Example]]

_SUBMISSION_COLUMNS = ("question_id", "answer")
_DETAILED_COLUMNS = (*_SUBMISSION_COLUMNS, "confidence", "truncated", "evidence", "error", "file", "page")
_SPREADSHEET_COLUMNS = ("question_id", "file", "page", "question", "answer", "confidence", "error")
_SNIFF_LENGTH = 1 << 16
_JSON_STRING = r'"(?:[^"\\]|\\.)*"'
_FIRST_JSON_ROW = re.compile(
    rf'(\[\n)?\{{"question_id": (-?\d+|{_JSON_STRING}), "answer": {_JSON_STRING}(\}}|, "confidence": )'
)


def get_prediction_columns(path: Path, details: bool) -> tuple[str, ...]:
    """Return the keys to write to `path`. Plain JSON has only those that the benchmarks' servers accept."""
    if is_spreadsheet(path):
        return _SPREADSHEET_COLUMNS + (("truncated",) if details else ())
    return _DETAILED_COLUMNS if details else _SUBMISSION_COLUMNS


def is_prediction_file(path: Path) -> bool:
    """Return whether `path` starts as an output of `ssgn predict` does."""
    if is_spreadsheet(path):
        header = tuple(read_header(path))
        if header in (get_prediction_columns(path, False), get_prediction_columns(path, True)):
            return True
    with path.open(encoding="utf-8", errors="replace") as file:
        return bool(_FIRST_JSON_ROW.match(file.read(_SNIFF_LENGTH)))


def generate_prediction_rows(
    pipeline: QuestionAnsweringPipeline, read_examples: ExampleReader, batch_size: int
) -> Iterator[Row]:
    """Yield a row for each question in input order, including those that could not be read.

    Args:
        pipeline: The model.
        read_examples: Reads the examples, and passes each unreadable one to the callback that it receives.
        batch_size: The number of examples per batch.
    """
    # The reader runs ahead of the model, so its errors are queued between the ids of the valid examples.
    pending: deque[ExampleError | int | str] = deque()

    def enqueue_examples() -> Iterator[Example]:
        for example in read_examples(pending.append):
            pending.append(example.question_id)
            yield example

    def dequeue_errors() -> Iterator[Row]:
        while pending and isinstance(error := pending[0], ExampleError):
            pending.popleft()
            yield _build_error_row(error)

    for page_answer in pipeline.answer_questions(enqueue_examples(), batch_size):
        yield from dequeue_errors()
        yield _build_answer_row(page_answer)
        while pending and pending[0] == page_answer.example.question_id:
            pending.popleft()
    yield from dequeue_errors()


def _build_answer_row(page_answer: PageAnswer) -> Row:
    example, answer = page_answer
    has_path = example.image is not None and isinstance(example.image.source, Path)
    return {
        **vars(answer),
        "question": example.question,
        "file": str(example.image.source) if example.image and has_path else None,
        "page": get_page_number(example) if answer.answer else None,
    }


def _build_error_row(error: ExampleError) -> Row:
    return {
        "question_id": error.question_id,
        "question": error.question,
        "answer": "",
        "confidence": 0.0,
        "truncated": False,
        "evidence": (),
        "error": str(error),
        "file": None,
        "page": None,
    }
