import numpy as np
import pytest
import tensorflow as tf

from data_tfrecord.batch import get_batch_spec, parse_batch
from ssgn_tf.export.saved_model import export_model
from ssgn_tf.export.signatures import PredictionOutput, Signatures
from ssgn_tf.optimization.calibration import IDENTITY_CALIBRATION
from tests.factories import make_example


def export_constant_model(base_path, get_answer):
    """Export a model that answers every question with the value of `get_answer()` at trace time."""

    def compute_predictions(batch):
        zeros = tf.zeros_like(batch["ocr_count"])
        answers = tf.fill(tf.shape(zeros), get_answer())
        return PredictionOutput(
            answers, tf.cast(zeros, tf.float32), zeros > 0, zeros[:, None], batch["error"], {}
        )

    calibration = tf.Variable(np.array(IDENTITY_CALIBRATION, np.float32))
    signatures = Signatures(
        get_batch_spec({}), lambda rows: parse_batch(rows, {}, ""), compute_predictions, calibration
    )
    return export_model(signatures, [calibration], [make_example(["a"])], base_path)


def test_export_that_differs_from_the_model_is_not_published(tmp_path):
    answers = iter(["exported", "eager", "traced"])
    with pytest.raises(RuntimeError, match="differ from the model's"):
        export_constant_model(tmp_path, lambda: next(answers))
    assert not (tmp_path / "1").exists()


def test_export_that_differs_only_from_the_eager_run_is_published(tmp_path):
    version_directory = export_constant_model(
        tmp_path, lambda: "eager" if tf.executing_eagerly() else "traced"
    )
    assert version_directory == tmp_path / "1"
