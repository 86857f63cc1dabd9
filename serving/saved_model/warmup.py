"""Warm-up requests, which a server replays before it routes traffic to a version."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import tensorflow as tf
from numpy.typing import ArrayLike
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog, PredictLog

from serving.protocol import messages, signatures
from serving.saved_model.servable import Servable

_WARMUP_FILE = Path("assets.extra", "tf_serving_warmup_requests")
_MAX_RECORDS = 1000  # TF-Serving refuses to load a version that has more.


def write_warmup(
    version_directory: Path | str, requests: Iterable[tuple[str, Mapping[str, ArrayLike]]]
) -> None:
    """Write the warm-up file of a version.

    Args:
        version_directory: The SavedModel's directory.
        requests: Pairs of a signature name and its inputs, which must have the signature's dtypes.
    """
    logs = [
        PredictionLog(predict_log=PredictLog(request=messages.build_predict_request("", name, inputs)))
        for name, inputs in requests
    ]
    if len(logs) > _MAX_RECORDS:
        raise ValueError(f"{len(logs)} warm-up requests: TF-Serving accepts at most {_MAX_RECORDS}")
    path = Path(version_directory) / _WARMUP_FILE
    path.parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for log in logs:
            writer.write(log.SerializeToString(deterministic=True))


def replay_warmup(servable: Servable) -> None:
    """Replay the version's warm-up requests, if it has any."""
    path = servable.path / _WARMUP_FILE
    if not path.exists():
        return
    for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
        request = PredictionLog.FromString(record).predict_log.request
        name = request.model_spec.signature_name or signatures.DEFAULT_SIGNATURE
        signature = signatures.find_signature(servable.signatures, name)
        servable.run_validated(name, messages.decode_inputs(request, signature))
