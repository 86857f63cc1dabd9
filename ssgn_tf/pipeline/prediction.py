"""The result of a pipeline, and how it is computed from the model's answers for each page."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

from data_tfrecord.example import Example
from data_tfrecord.extractors.orientation import restore_boxes
from data_tfrecord.readers.unread_text import has_much_unread_text
from serving.answers import Answer


@dataclass(frozen=True)
class Word:
    """A word, or part of a word, that an answer was copied from.

    Attributes:
        text: The copied characters.
        box: `(x1, y1, x2, y2)` in pixels of the input image; all zero if the input word had no box.
        page: The page number, from 1.
    """

    text: str
    box: tuple[int, ...]
    page: int


@dataclass(frozen=True)
class Prediction:
    """The answer to one question about one file.

    Attributes:
        question: The question.
        answer: The answer; empty if the model finds none in the file, or if `error` is set.
        confidence: The estimated score of `answer`, from 0 to 1.
        words: The words that `answer` was copied from, in the order of the answer.
        page: The page that `answer` came from, from 1; None if `answer` is empty.
        error: Why the model rejected the input, or an empty string.
        truncated: Whether an input cap or the decoder's step limit was reached.
        input_truncated: Whether an input cap was reached; None for an export that does not report it.
        word_count: The number of words that were read, on all pages.
        unread_region_count: The number of text regions that were detected but not read, on all pages.
    """

    question: str
    answer: str
    confidence: float
    words: tuple[Word, ...] = ()
    page: int | None = None
    error: str = ""
    truncated: bool = False
    input_truncated: bool | None = False
    word_count: int = 0
    unread_region_count: int = 0

    @property
    def has_much_unread_text(self) -> bool:
        """Whether so much text is unread that the file may be in a script that the OCR does not support."""
        return has_much_unread_text(self.unread_region_count, self.word_count)

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as JSON-serializable values."""
        return asdict(self)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Invert `to_dict`, also after a round trip through JSON."""
        words = tuple(Word(word["text"], tuple(word["box"]), word["page"]) for word in values["words"])
        return cls(**{**values, "words": words})


class PageAnswer(NamedTuple):
    """The example for one page and one question, with the model's answer."""

    example: Example
    answer: Answer


def get_page_number(example: Example) -> int:
    """Return the 1-based page of `example` in its file."""
    return example.page or 1


def select_best_page(page_answers: Sequence[PageAnswer]) -> PageAnswer:
    """Select the page that answers a question about a multi-page file.

    A page that the model rejected takes precedence, because it may contain the answer. Next is the non-empty
    answer with the highest confidence. An empty answer must hold on every page, so it has the lowest
    confidence of any page. The result's truncation flags cover the input caps of all pages.
    """
    if len(page_answers) == 1:
        return page_answers[0]
    for example, answer in page_answers:
        if answer.error:
            error = f"page {get_page_number(example)}: {answer.error}"
            return PageAnswer(example, replace(answer, error=error))
    if candidates := [candidate for candidate in page_answers if candidate.answer.answer]:
        example, answer = max(candidates, key=lambda candidate: candidate.answer.confidence)
    else:
        example, answer = min(page_answers, key=lambda candidate: candidate.answer.confidence)
    if any(candidate.answer.input_truncated for candidate in page_answers):
        answer = replace(answer, truncated=True, input_truncated=True)
    return PageAnswer(example, answer)


def build_prediction(page_answers: Sequence[PageAnswer]) -> Prediction:
    """Combine the answers to one question on every page of a file."""
    example, answer = select_best_page(page_answers)
    return Prediction(
        question=example.question,
        answer=answer.answer,
        confidence=answer.confidence,
        words=_get_copied_words(example, answer),
        page=get_page_number(example) if answer.answer else None,
        error=answer.error,
        truncated=answer.truncated,
        input_truncated=answer.input_truncated,
        word_count=sum(page.word_count for page, _ in page_answers),
        unread_region_count=sum(page.unread_region_count for page, _ in page_answers),
    )


def _get_copied_words(example: Example, answer: Answer) -> tuple[Word, ...]:
    regions: list[tuple[str, Any]]
    if any(answer.copied_text):
        regions = list(zip(answer.copied_text, answer.copied_boxes, strict=True))
    else:  # An export without `copied_text` identifies whole OCR entries only.
        indices = [index for index in dict.fromkeys(answer.evidence) if index >= 0]
        regions = [(example.ocr.texts[index], example.ocr.boxes[index]) for index in indices]
    return tuple(
        Word(text, tuple(map(round, restore_boxes(box, example).tolist())), get_page_number(example))
        for text, box in regions
        if text
    )
