"""The per-answer metrics: accuracy, ANLS and exact match."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import Levenshtein

from data_tfrecord.example import VQA, has_text
from ssgn_tf.metrics.normalization import normalize_textvqa, normalize_vqa, replace_line_breaks

ANNOTATOR_COUNT = 10
ANLS_THRESHOLD = 0.5


class Scores(NamedTuple):
    """The scores of a single prediction, each between 0 and 1."""

    accuracy: float
    anls: float
    exact: float


def score_answer(prediction: str, answers: Sequence[str], benchmark: str = "") -> Scores:
    """Compute every metric for a prediction, after Unicode NFC normalization.

    Args:
        prediction: The predicted answer.
        answers: The reference answers; at least one.
        benchmark: `Example.benchmark`, which selects the normalization for accuracy.
    """
    prediction, *answers = (unicodedata.normalize("NFC", text) for text in (prediction, *answers))
    return Scores(
        compute_accuracy(prediction, answers, benchmark),
        compute_anls(prediction, answers),
        compute_exact_match(prediction, answers),
    )


def get_target_metric(metric: str) -> str:
    """Return the field of `Scores` for a run's `metric`. A group metric such as consistency uses accuracy."""
    return metric if metric in Scores._fields else "accuracy"


def get_confidence_target(scores: Scores, metric: str) -> float:
    """Return the score, between 0 and 1, that the confidence of a run with this `metric` estimates."""
    return getattr(scores, get_target_metric(metric))


def infer_metric(reference_answers: Iterable[Sequence[str]]) -> str:
    """Return "exact" if no question has more than one reference answer, and "accuracy" otherwise."""
    return "exact" if all(len(answers) <= 1 for answers in reference_answers) else "accuracy"


def aggregate_scores(scores: Sequence[Scores]) -> dict[str, float]:
    """Return the mean `accuracy` and `exact` in percent, the mean `anls`, and the count of `examples`."""
    return {
        "accuracy": 100 * fmean(score.accuracy for score in scores),
        "anls": fmean(score.anls for score in scores),
        "exact": 100 * fmean(score.exact for score in scores),
        "examples": len(scores),
    }


def compute_accuracy(prediction: str, answers: Sequence[str], benchmark: str = "") -> float:
    """Compute the accuracy of `prediction` after the benchmark's answer normalization.

    With at least `ANNOTATOR_COUNT` answers, this is the official soft accuracy. With fewer, any match scores
    1, as in ST-VQA. The arguments are those of `score_answer`.
    """
    normalize: Callable[[str], str] = normalize_textvqa
    if benchmark == VQA:  # The VQA evaluator does not normalize a unanimous answer.
        normalize = normalize_vqa if len(set(map(replace_line_breaks, answers))) > 1 else replace_line_breaks
    normalized_prediction = normalize(prediction)
    match_count = [normalize(answer) for answer in answers].count(normalized_prediction)
    if len(answers) >= ANNOTATOR_COUNT and has_text(answers):
        return compute_soft_accuracy(match_count, len(answers))
    if not normalized_prediction:  # "", "A", "the" and "-" are all normalized to the empty string.
        return compute_exact_match(prediction, answers)
    return float(match_count > 0)


def compute_soft_accuracy(match_count: int, annotator_count: int) -> float:
    """Compute the mean of `min(1, matches / 3)` over the leave-one-out subsets of the annotators."""
    numerator = match_count * min(3, match_count - 1) + (annotator_count - match_count) * min(3, match_count)
    return numerator / (3 * annotator_count)


def compute_anls(prediction: str, answers: Sequence[str]) -> float:
    """Compute the highest normalized Levenshtein similarity to an answer, or 0 below 0.5 (Eq. 15)."""
    similarity = max(
        _compute_similarity(prediction.lower().strip(), answer.lower().strip()) for answer in answers
    )
    return similarity if similarity >= ANLS_THRESHOLD else 0.0


def compute_exact_match(prediction: str, answers: Sequence[str]) -> float:
    """Return 1 if `prediction` equals an answer, ignoring only letter case and the amount of whitespace."""
    return float(prediction.casefold().split() in [answer.casefold().split() for answer in answers])


def _compute_similarity(first: str, second: str) -> float:
    return 1 - Levenshtein.distance(first, second) / max(len(first), len(second), 1)
