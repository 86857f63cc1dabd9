"""Attribute a wrong answer to the OCR or to the model, and locate the expected words."""

import re
from collections.abc import Sequence
from itertools import accumulate
from statistics import multimode
from typing import Literal, TypedDict

from rapidfuzz import fuzz

from data_tfrecord.example import Example, has_text
from data_tfrecord.label_alignment import PagePart, align_label, join_parts
from serving.answers import Answer
from ssgn_tf.metrics.scores import compute_exact_match
from ssgn_tf.reports.graph_data import GraphData

_MIN_SIMILARITY_PERCENT = 60
_STATUS_RANKS = {"exact": 0, "inexact": 1, "unaligned": 2}

Cause = Literal["model", "absent", "cap", "partial_word", "other_page", "ocr", "ocr_and_model", "ocr_missed"]


class Diagnosis(TypedDict):
    """Why an answer is wrong. `web/result.js` has the message for each cause.

    Attributes:
        cause: `model` if the OCR read the expected answer; `absent` if no answer was expected; `cap` if the
            expected answer was read but truncated from the input; `partial_word` if it is inside a word that
            the model cannot split; `other_page` if the model answered from the wrong page; `ocr` if only a
            similar text was read; `ocr_and_model` if the model also failed to copy that text; `ocr_missed`
            if no similar text was read.
        text: The text on the page that corresponds to the expected answer, if any. For `other_page`, it is
            the number of the page that has the answer.
        node_indices: The nodes of every occurrence of `text`.
    """

    cause: Cause
    text: str
    node_indices: list[int]


def diagnose_wrong_answer(example: Example, answer: Answer, graph_data: GraphData) -> Diagnosis:
    """Compare the most frequent reference answers of `example` with the words that the model received.

    Args:
        example: A labelled example.
        answer: The model's wrong answer.
        graph_data: SSGN's result from `build_graph_data`.
    """
    if not has_text(example.answers):
        return Diagnosis(cause="absent", text="", node_indices=[])
    first_word_index, joined_indices = graph_data["object_count"], set(graph_data["joined_nodes"])
    parts = [(node[0], index in joined_indices) for index, node in enumerate(graph_data["nodes"])]
    parts = parts[first_word_index:]
    cause, text = _classify_error(_get_labels(example), answer, parts, " ".join(example.ocr.texts))
    node_indices = [first_word_index + index for index in _find_occurrences(text, parts)]
    return Diagnosis(cause=cause, text=text, node_indices=node_indices)


def diagnose_page_selection(diagnosis: Diagnosis, example: Example, pages: Sequence[Example]) -> Diagnosis:
    """Replace an OCR diagnosis if the OCR read the expected answer on another of `pages`."""
    if diagnosis["cause"] in ("ocr", "ocr_and_model", "ocr_missed"):
        patterns = [_compile_label_pattern(label) for label in _get_labels(example)]
        for page in pages:
            if page is not example and any(pattern.search(" ".join(page.ocr.texts)) for pattern in patterns):
                return Diagnosis(cause="other_page", text=str(page.page), node_indices=[])
    return diagnosis


def _get_labels(example: Example) -> list[str]:
    return multimode(filter(str.strip, example.answers))


def _classify_error(
    labels: Sequence[str], answer: Answer, parts: Sequence[PagePart], ocr_text: str
) -> tuple[Cause, str]:
    alignments = {label: align_label(label, parts) for label in labels}
    label = min(labels, key=lambda label: _STATUS_RANKS[alignments[label].status])
    status, text = alignments[label].status, alignments[label].text
    if status == "exact":
        return "model", text
    pattern = _compile_label_pattern(label)
    input_text = join_parts(parts)
    if match := pattern.search(input_text):
        start = input_text.rfind(" ", 0, match.start()) + 1
        return "partial_word", input_text[start : f"{input_text} ".index(" ", match.end())]
    if pattern.search(ocr_text):
        return ("cap", "") if answer.truncated else ("model", label)
    if set(label.casefold().split()) <= {part.casefold() for part, _ in parts}:
        return "model", label  # The decoder can copy words that are not adjacent.
    if status == "inexact":
        return ("ocr" if compute_exact_match(answer.answer, [text]) else "ocr_and_model"), text
    is_similar = fuzz.ratio(label.casefold(), text.casefold()) >= _MIN_SIMILARITY_PERCENT
    return ("ocr", text) if is_similar else ("ocr_missed", "")


def _compile_label_pattern(label: str) -> re.Pattern[str]:
    # The lookarounds prevent "9.00" from matching in "19.00", and "tea" from matching in "steak".
    prefix = r"(?<!\d)(?<!\d[.,])" if label.strip()[0].isdigit() else r"(?<![a-z])"
    suffix = r"(?![.,]?\d)" if label.strip()[-1].isdigit() else r"(?![a-z])"
    return re.compile(prefix + r"\s+".join(map(re.escape, label.split())) + suffix, re.IGNORECASE)


def _find_occurrences(text: str, parts: Sequence[PagePart]) -> list[int]:
    """Return the indices of the parts in every span that equals `text`, or else of its individual words."""
    part_texts, words = ["".join(part.casefold().split()) for part, _ in parts], text.casefold().split()
    page_text, target = "".join(part_texts), "".join(words)
    index_by_offset = {
        offset: index for index, offset in enumerate(accumulate(map(len, part_texts), initial=0))
    }
    indices = {
        index
        for offset, start in index_by_offset.items()
        if page_text.startswith(target, offset)
        for index in range(start, index_by_offset.get(offset + len(target), start))
    }
    return sorted(indices or {part_texts.index(word) for word in words if word in part_texts})
