import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from serving.saved_model.warmup import write_warmup


def test_requests_are_written_as_prediction_logs_at_the_tf_serving_path(tmp_path):
    write_warmup(tmp_path, [("first", {"text": [b"a\0", "é"], "boxes": np.ones((2, 4), np.float32)})])
    (record,) = tf.data.TFRecordDataset(str(tmp_path / "assets.extra/tf_serving_warmup_requests"))
    request = PredictionLog.FromString(record.numpy()).predict_log.request
    assert request.model_spec.signature_name == "first"
    assert tf.make_ndarray(request.inputs["text"]).tolist() == [b"a\0", "é".encode()]
    assert tf.make_ndarray(request.inputs["boxes"]).tolist() == [[1] * 4] * 2


def test_request_count_above_the_tf_serving_limit_is_rejected(tmp_path):
    with pytest.raises(ValueError, match="at most 1000"):
        write_warmup(tmp_path, [("first", {"text": [b""]})] * 1001)
