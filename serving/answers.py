"""Run examples through a signature that takes serialized `tf.train.Example`s, locally or remotely."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from data_tfrecord.errors import InputError
from data_tfrecord.example import Example
from data_tfrecord.storage import proto
from serving.bucketing import bucket_by_size, get_example_size

RunExamples = Callable[[Sequence[bytes]], Mapping[str, NDArray[Any]]]
ExampleOutputs = Mapping[str, Any]  # One example's row of each output tensor.

_BATCHES_PER_WINDOW = 16
_WORDS_PER_UNREAD_REGION = 2  # The OCR detects lines, and cannot count the words of an unread line.
_MIN_READ_FRACTION = 0.5


@dataclass(frozen=True)
class Answer:
    """The model's outputs for one example.

    Attributes:
        question_id: The example's `question_id`.
        answer: The answer text. It is empty if `error` is set.
        confidence: The calibrated confidence, from 0 to 1.
        truncated: Whether a cap truncated the input, or the step limit truncated the answer.
        evidence: The OCR index that each decoding step copied, or -1, up to the last step that copied.
        error: Why the example has no answer, or an empty string.
        copied_text: The word or partial word that each step of `evidence` copied, or an empty string.
            It is `()` for an export that lacks this output.
        copied_boxes: The box `(x1, y1, x2, y2)` of each entry of `copied_text`, in the frame of the
            example's own boxes, which is upright for a rotated scan.
        input_truncated: Whether a cap truncated the input. It is None for an export that lacks this output.
    """

    question_id: int | str
    answer: str
    confidence: float
    truncated: bool
    evidence: tuple[int, ...]
    error: str
    copied_text: tuple[str, ...] = ()
    copied_boxes: tuple[tuple[float, float, float, float], ...] = ()
    input_truncated: bool | None = None

    @classmethod
    def from_outputs(cls, example: Example, outputs: ExampleOutputs) -> Self:
        """Convert the row of the signature's outputs that belongs to `example`."""
        step_count = np.flatnonzero(outputs["evidence"] >= 0).max(initial=-1) + 1
        copied_boxes = outputs.get("copied_boxes", np.zeros((0, 4)))[:step_count]
        return cls(
            question_id=example.question_id,
            answer=outputs["answer"].decode(),
            confidence=float(outputs["confidence"]),
            truncated=bool(outputs["truncated"]),
            evidence=tuple(outputs["evidence"][:step_count].tolist()),
            error=outputs["error"].decode(),
            copied_text=tuple(text.decode() for text in outputs.get("copied_text", ())[:step_count]),
            copied_boxes=tuple(map(tuple, copied_boxes.tolist())),
            input_truncated=bool(outputs["input_truncated"]) if "input_truncated" in outputs else None,
        )


def answer_examples(
    run_batch: RunExamples, examples: Iterable[Example], batch_size: int = 16
) -> Iterator[Answer]:
    """Yield an `Answer` for each example, in input order. See `run_examples` for the arguments."""
    return run_examples(run_batch, Answer.from_outputs, examples, batch_size)


def run_examples[T](
    run_batch: RunExamples,
    convert_outputs: Callable[[Example, ExampleOutputs], T],
    examples: Iterable[Example],
    batch_size: int,
) -> Iterator[T]:
    """Run `examples` in batches of similar size, and yield the results in input order.

    Args:
        run_batch: Calls a signature on a batch of serialized examples.
        convert_outputs: Builds the result from an example and its row of the outputs.
        examples: The examples. They are read lazily, a window of several batches at a time.
        batch_size: The maximum number of examples in a batch.
    """
    if batch_size < 1:
        raise InputError(f"the batch size must be at least 1. Received: batch_size={batch_size}")
    for window in batched(examples, batch_size * _BATCHES_PER_WINDOW, strict=False):
        results = {}
        for indices in bucket_by_size([get_example_size(example) for example in window], batch_size):
            outputs = run_batch([proto.serialize(window[index]) for index in indices])
            for row_index, index in enumerate(indices):
                example_outputs = {name: array[row_index] for name, array in outputs.items()}
                confidence_factor = _compute_confidence_factor(window[index])
                example_outputs["confidence"] = example_outputs["confidence"] * confidence_factor
                results[index] = convert_outputs(window[index], example_outputs)
        yield from (results[index] for index in range(len(window)))


def _compute_confidence_factor(example: Example) -> float:
    """Return the estimated fraction of the page's words that were read if it is under half, and else 1.

    The model never receives unread text, so its own confidence cannot account for it.
    """
    if not example.unread_region_count:
        return 1.0
    unread_word_count = _WORDS_PER_UNREAD_REGION * example.unread_region_count
    read_fraction = example.word_count / (example.word_count + unread_word_count)
    return read_fraction if read_fraction < _MIN_READ_FRACTION else 1.0
