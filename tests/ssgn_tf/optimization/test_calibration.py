import numpy as np
import pytest
import tensorflow as tf

from data_tfrecord.fields import from_mapping
from serving.answers import Answer
from ssgn_tf.optimization.calibration import apply_calibration, fit_calibration
from tests.factories import build_model


def compute_confidence(probability, probabilities, scores):
    calibration = tf.constant(fit_calibration(probabilities, scores))
    return float(apply_calibration(tf.constant(probability), calibration))


def test_fit_recovers_the_accuracy_of_each_probability():
    probabilities = np.repeat([0.6, 0.99], 1000)
    scores = np.concatenate([np.arange(1000) < 200, np.arange(1000) < 700])
    assert compute_confidence(0.6, probabilities, scores) == pytest.approx(0.2, abs=0.01)
    assert compute_confidence(0.99, probabilities, scores) == pytest.approx(0.7, abs=0.01)


def test_twelve_correct_answers_give_a_smoothed_confidence():
    assert compute_confidence(0.9999, [0.9999] * 12, [1] * 12) < 0.96


@pytest.mark.parametrize(("metric", "expected_confidence"), [("auto", 0.5), ("accuracy", 1.0)])
def test_confidence_estimates_the_metric_of_the_run(metric, expected_confidence, monkeypatch):
    examples = [from_mapping({"question": "total?", "answer": answer}) for answer in ["1250", "12,50"] * 50]
    model = build_model("demo", examples, f"train.metric={metric}")
    answer = Answer(question_id=0, answer="1250", confidence=0.9, truncated=False, evidence=(), error="")
    monkeypatch.setattr(model, "answer", lambda batch: [answer for _ in batch])
    model.calibrate(examples)
    confidence = apply_calibration(tf.constant(0.9), model.network.calibration)
    assert float(confidence) == pytest.approx(expected_confidence, abs=0.02)
    assert model.get_info().calibration_count == 100
