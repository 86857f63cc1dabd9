"""Evaluation reports: mean scores, calibration error and coverage."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import tee
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from data_tfrecord.errors import InputError
from data_tfrecord.example import Example, has_text
from ssgn_tf.metrics.scores import (
    Scores,
    aggregate_scores,
    get_confidence_target,
    get_target_metric,
    score_answer,
)

if TYPE_CHECKING:
    from serving.answers import Answer

CALIBRATION_BIN_COUNT = 10
COVERAGE_PERCENTAGES = range(5, 101, 5)
MIN_QUESTION_COUNT = 5


class ScoredPrediction(NamedTuple):
    """The scores and confidence of a prediction, with the fields of its example that reports group by."""

    question: str
    answers: Sequence[str]
    confidence: float
    scores: Scores
    answer_type: str = ""
    group_id: str = ""


def score_prediction(prediction: str, example: Example, confidence: float = 1.0) -> ScoredPrediction:
    """Score the answer `prediction` against the reference answers of `example`."""
    scores = score_answer(prediction, example.answers, example.benchmark)
    return ScoredPrediction(
        example.question, example.answers, confidence, scores, example.answer_type, example.group_id
    )


def answer_and_score(
    predict_answers: Callable[[Iterable[Example]], Iterable[Answer]], examples: Iterable[Example]
) -> Iterator[ScoredPrediction]:
    """Answer and score a stream of labelled examples.

    Args:
        predict_answers: Returns an answer for each example, in order; for example `Task.answer`.
        examples: Examples with a question and reference answers.

    Raises:
        InputError: If the model rejects an example. A score of 0 would mask the error.
    """
    model_inputs, references = tee(examples)
    for answer, example in zip(predict_answers(model_inputs), references, strict=True):
        if answer.error:
            raise InputError(f"{example.source_location}: {answer.error}")
        yield score_prediction(answer.answer, example, answer.confidence)


def compute_mean_scores(results: Iterable[ScoredPrediction], metric: str = "accuracy") -> dict[str, float]:
    """Average the scores of `results`.

    Returns:
        The keys of `aggregate_scores`. If the results have group ids, also `consistency`: the percentage of
        groups in which every prediction scores 1 under `metric`.
    """
    scores, is_group_correct = [], dict[str, bool]()
    for result in results:
        scores.append(result.scores)
        if result.group_id:
            is_correct = get_confidence_target(result.scores, metric) == 1
            is_group_correct[result.group_id] = is_group_correct.get(result.group_id, True) and is_correct
    mean_scores = aggregate_scores(scores)
    if is_group_correct:
        mean_scores["consistency"] = 100 * fmean(is_group_correct.values())
    return mean_scores


def build_score_report(results: Sequence[ScoredPrediction], metric: str = "accuracy") -> dict[str, Any]:
    """Build the part of the evaluation report that needs no confidence.

    Returns:
        The keys of `compute_mean_scores`, and `metric`, the per-answer metric that the report uses. If they
        apply, also `by_answer_type` (that metric in percent, for each answer type) and `empty_answers` (the
        number of examples whose reference answers are all empty).
    """
    scores_by_type = defaultdict(list)
    for result in results:
        if result.answer_type:
            scores_by_type[result.answer_type].append(get_confidence_target(result.scores, metric))
    report: dict[str, Any] = {**compute_mean_scores(results, metric), "metric": get_target_metric(metric)}
    if scores_by_type:
        report["by_answer_type"] = {
            answer_type: 100 * fmean(scores) for answer_type, scores in sorted(scores_by_type.items())
        }
    if empty_answer_count := sum(not has_text(result.answers) for result in results):
        report["empty_answers"] = empty_answer_count
    return report


def build_evaluation_report(results: Sequence[ScoredPrediction], metric: str = "accuracy") -> dict[str, Any]:
    """Build the report of `ssgn evaluate`.

    Args:
        results: At least one scored prediction.
        metric: The run's metric, which the calibration error and the coverage table use.

    Returns:
        The keys of `build_score_report`, with `calibration_error`, `coverage` and `by_question`.
    """
    return {
        **build_score_report(results, metric),
        "calibration_error": compute_calibration_error(results, metric),
        "coverage": compute_coverage_table(results, metric),
        "by_question": compute_per_question_scores(results, metric),
    }


def compute_calibration_error(results: Sequence[ScoredPrediction], metric: str) -> float:
    """Compute the expected calibration error under `metric`, over equal-width confidence bins."""
    confidences = np.array([result.confidence for result in results])
    targets = np.array([get_confidence_target(result.scores, metric) for result in results])
    bin_indices = np.minimum(confidences * CALIBRATION_BIN_COUNT, CALIBRATION_BIN_COUNT - 1).astype(int)
    return float(np.abs(np.bincount(bin_indices, confidences - targets)).sum() / len(results))


def compute_coverage_table(
    results: Sequence[ScoredPrediction], metric: str = "accuracy"
) -> list[dict[str, float]]:
    """Compute the precision and recall of accepting only the predictions with the highest confidence.

    Returns:
        A row for each of `COVERAGE_PERCENTAGES`: `coverage` (the percentage accepted), `min_confidence`,
        `accuracy` (the mean of `metric` over the accepted predictions, in percent) and `recall` (the same
        sum divided by the number of all predictions).
    """
    ranked_results = sorted(results, key=lambda result: -result.confidence)
    cumulative_scores = 100 * np.cumsum(
        [get_confidence_target(result.scores, metric) for result in ranked_results]
    )
    accepted_counts = {percent: math.ceil(len(results) * percent / 100) for percent in COVERAGE_PERCENTAGES}
    return [
        {
            "coverage": percent,
            "min_confidence": ranked_results[count - 1].confidence,
            "accuracy": float(cumulative_scores[count - 1]) / count,
            "recall": float(cumulative_scores[count - 1]) / len(results),
        }
        for percent, count in accepted_counts.items()
    ]


def compute_per_question_scores(results: Sequence[ScoredPrediction], metric: str) -> list[dict[str, Any]]:
    """Compute the mean scores of each question that occurs at least `MIN_QUESTION_COUNT` times.

    Returns:
        A row for each such question, the most frequent first, or no rows if they cover under half of
        `results`. `constant_exact` is the exact match of always predicting the most frequent answer.
    """
    results_by_question = defaultdict(list)
    for result in results:
        results_by_question[_normalize_text(result.question)].append(result)
    frequent_questions = {
        question: group for question, group in results_by_question.items() if len(group) >= MIN_QUESTION_COUNT
    }
    if 2 * sum(map(len, frequent_questions.values())) < len(results):
        return []
    return [
        {
            "question": question,
            **compute_mean_scores(group, metric),
            "constant_exact": _compute_majority_baseline(group),
        }
        for question, group in sorted(frequent_questions.items(), key=lambda item: -len(item[1]))
    ]


def _compute_majority_baseline(results: Sequence[ScoredPrediction]) -> float:
    counts = Counter(answer for result in results for answer in set(map(_normalize_text, result.answers)))
    return 100 * max(counts.values()) / len(results)


def _normalize_text(text: str) -> str:
    return " ".join(text.casefold().split())
