import numpy as np
import pytest

from data_tfrecord.example import Example
from ssgn_tf.metrics.evaluation import ScoredPrediction, build_evaluation_report, score_prediction
from ssgn_tf.metrics.scores import Scores
from ssgn_tf.optimization.calibration import fit_calibration


def make_result(confidence, score, question="total?", answer="1"):
    return ScoredPrediction(question, [answer], confidence, Scores(score, score, score))


def test_calibration_error_and_coverage_match_expected_values():
    results = [make_result(0.92, 1), make_result(0.25, 1), make_result(1.0, 0), make_result(0.21, 0)]
    report = build_evaluation_report(results, "accuracy")
    assert report["calibration_error"] == pytest.approx((0.92 + 0.54) / 4)
    rows = [
        (row["min_confidence"], round(row["accuracy"]), row["recall"]) for row in report["coverage"][4::5]
    ]
    assert rows == [(1.0, 0, 0), (0.92, 50, 25), (0.25, 67, 50), (0.21, 50, 50)]
    assert report["by_question"] == []


@pytest.mark.parametrize(
    ("metric", "expected_metric", "expected_score"),
    [
        ("exact", "exact", 0),
        ("anls", "anls", 0.8),
        ("accuracy", "accuracy", 1),
        ("consistency", "accuracy", 1),
    ],
)
def test_report_uses_the_metric_of_the_run(metric, expected_metric, expected_score):
    results = [
        score_prediction(prediction, Example(answers=(answer,), answer_type="amount", group_id="receipt"))
        for prediction, answer in [("12,50", "1250"), ("-5.00", "5.00")]
    ]
    report = build_evaluation_report(results, metric)
    assert report["metric"] == expected_metric
    assert report["calibration_error"] == pytest.approx(1 - expected_score)
    assert report["coverage"][-1]["accuracy"] == pytest.approx(100 * expected_score)
    assert report["by_answer_type"] == pytest.approx({"amount": 100 * expected_score})
    assert report["consistency"] == 100 * (expected_score == 1)


def test_frequent_questions_are_reported_with_a_majority_baseline():
    results = [
        make_result(0.5, index < 4, "Total?" if index else "total? ", answer)
        for index, answer in enumerate("aabcd")
    ]
    (row,) = build_evaluation_report([*results, make_result(0.5, 0, "date?")], "exact")["by_question"]
    assert (row["question"], row["exact"], row["constant_exact"]) == ("total?", 80, 40)


def test_calibration_recovers_known_parameters():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, 20000)
    is_correct = rng.random(logits.size) < 1 / (1 + np.exp(-(0.5 * logits - 1)))
    assert fit_calibration(1 / (1 + np.exp(-logits)), is_correct) == pytest.approx((0.5, -1), abs=0.05)


def test_consistency_and_answer_types_match_expected_values():
    rows = [
        (1, "yes/no", "a"),
        (1, "yes/no", "a"),
        (1, "number", "b"),
        (0.9, "number", "b"),
        (0, "yes/no", ""),
    ]
    results = [
        make_result(0.5, score)._replace(answer_type=answer_type, group_id=group_id)
        for score, answer_type, group_id in rows
    ]
    report = build_evaluation_report(results, "accuracy")
    assert report["consistency"] == 50
    assert report["by_answer_type"] == pytest.approx({"number": 95, "yes/no": 200 / 3})
