"""Confidence calibration by Platt scaling."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from scipy import optimize

from serving.model_info import MIN_CALIBRATION_COUNT

IDENTITY_CALIBRATION = (1.0, 0.0)

_EPSILON = 1e-6  # keeps the log-odds finite


def apply_calibration(probabilities: tf.Tensor, calibration: tf.Tensor) -> tf.Tensor:
    """Scale and shift the log-odds of `probabilities` by the two values of `calibration`."""
    return tf.sigmoid(calibration[0] * _compute_log_odds(probabilities) + calibration[1])


def fit_calibration(probabilities: Sequence[float], scores: Sequence[float]) -> tuple[float, float]:
    """Fit the scale and shift of the log-odds that best predict `scores`.

    A weak prior at the identity keeps the fit finite. A small sample uses Platt's smoothed targets, so that
    twelve correct answers out of twelve give a confidence of about 13/14 rather than 1.

    Args:
        probabilities: The model's uncalibrated probability of each answer.
        scores: The score of each answer, between 0 and 1.
    """
    log_odds = _compute_log_odds(tf.constant(probabilities, tf.float64)).numpy()
    targets = np.asarray(scores, np.float64)
    if len(targets) < MIN_CALIBRATION_COUNT:
        positive_count, negative_count = targets.sum(), (1 - targets).sum()
        targets = targets * (positive_count + 1) / (positive_count + 2) + (1 - targets) / (negative_count + 2)

    def compute_loss(parameters: Sequence[float]) -> float:
        logits = parameters[0] * log_odds + parameters[1]
        penalty = np.sum(np.square(np.subtract(parameters, IDENTITY_CALIBRATION))) / 2
        return np.sum(np.logaddexp(0, logits) - targets * logits) + penalty

    # A positive scale preserves the ranking of the answers.
    bounds = [(0.01, None), (None, None)]
    scale, shift = optimize.minimize(compute_loss, IDENTITY_CALIBRATION, bounds=bounds).x
    return float(scale), float(shift)


def _compute_log_odds(probabilities: tf.Tensor) -> tf.Tensor:
    return tf.math.log((probabilities + _EPSILON) / (1 - probabilities + _EPSILON))
