import keras
import numpy as np
import pytest
import tensorflow as tf

from ssgn_tf.config import TrainingConfig
from ssgn_tf.optimization.optimizer import LayerwiseRateOptimizer, WarmupStepDecay


@pytest.mark.parametrize(
    ("step", "expected_rate"),
    [(0, 2e-5), (500, 6e-5), (1000, 1e-4), (9999, 1e-4), (10000, 1e-5), (21000, 1e-6)],
)
def test_default_schedule_matches_the_paper(step, expected_rate):
    assert float(WarmupStepDecay(TrainingConfig())(step)) == pytest.approx(expected_rate, 1e-5)


def test_updates_match_adam_with_global_norm_clipping():
    variables = [keras.Variable(np.ones((2, 1), np.float32)) for _ in range(2)]
    optimizer = LayerwiseRateOptimizer(0.1, [1.0, 0.1], clip_norm=1.0)
    expected, first_moment, second_moment = np.ones((2, 2)), 0, 0
    gradients = np.array([[[3, 0], [4, 0]], [[0.1, -0.2], [0.3, 0]], [[-6, 1], [8, 0]]])
    for step, gradient in enumerate(gradients, 1):
        # The second variable's gradient is sparse, and lists row 0 twice.
        half_values = np.full((2, 1), gradient[1, 0] / 2, np.float32)
        sparse_gradient = tf.IndexedSlices(tf.constant(half_values), tf.constant([0, 0]), tf.constant([2, 1]))
        optimizer.apply([tf.constant(gradient[0, :, None], tf.float32), sparse_gradient], variables)
        clipped = gradient / max(np.linalg.norm(gradient), 1)
        first_moment = 0.9 * first_moment + 0.1 * clipped
        second_moment = 0.999 * second_moment + 0.001 * clipped**2
        update = first_moment / (1 - 0.9**step) / (np.sqrt(second_moment / (1 - 0.999**step)) + 1e-8)
        expected -= np.array([[0.1], [0.01]]) * update
    np.testing.assert_allclose([variable.numpy()[:, 0] for variable in variables], expected, 1e-4)


def test_updates_match_keras_adadelta():
    def minimize_square(optimizer):
        variable = keras.Variable([1.0, -2.0])
        for _ in range(5):
            optimizer.apply([2 * variable], [variable])
        return variable.numpy()

    expected = minimize_square(keras.optimizers.Adadelta(1.0, 0.95, 1e-6))
    np.testing.assert_allclose(
        minimize_square(LayerwiseRateOptimizer(1.0, [1.0], None, "adadelta")), expected, 1e-6
    )
