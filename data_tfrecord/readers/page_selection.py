"""Finds the page of a multi-page document that contains a labelled answer."""

from collections.abc import Sequence

from rapidfuzz import fuzz

from data_tfrecord.errors import InputError
from data_tfrecord.example import Example


def select_labelled_page(pages: Sequence[Example], question: Example) -> Example:
    """Return the page whose text best matches one of `question.answers`.

    Ties go to the earliest page, so an empty answer ("not on this page") selects the first page.

    Raises:
        InputError: If there are several pages and `question` is unlabelled.
    """
    if len(pages) == 1:
        return pages[0]
    if not question.answers:
        raise InputError(
            f"{question.source_location}: the file has {len(pages)} pages and the row has no answer: "
            "set the page number in 'page'"
        )
    answers = [answer.casefold().split() for answer in question.answers if answer.strip()]

    def score_page(page: Example) -> tuple[bool, float]:
        words = " ".join(page.ocr.texts).casefold().split()
        return max((_score_match(answer, words) for answer in answers), default=(False, 0))

    return max(pages, key=score_page)


def _score_match(answer_words: list[str], page_words: list[str]) -> tuple[bool, float]:
    matches_whole_words = f" {' '.join(answer_words)} " in f" {' '.join(page_words)} "
    answer, text = "".join(answer_words), "".join(page_words)
    # `partial_ratio` searches for the shorter string in the longer one, so a short page is padded.
    return matches_whole_words, fuzz.partial_ratio(answer, text.ljust(len(answer)))
