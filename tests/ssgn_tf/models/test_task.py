"""The Python workflow: build, `compile`, `fit`, `save`, `export`."""

import json
import subprocess
import sys

import keras
import numpy as np
import pytest

from data_tfrecord.batch import to_arrays
from data_tfrecord.records import write_records
from serving.saved_model.linked_ops import find_unsupported_ops
from ssgn_tf.layers import backend
from ssgn_tf.layers.device import get_device_type
from ssgn_tf.models import task
from ssgn_tf.training.callbacks import AnswerMetrics
from tests.factories import build_model, make_random_example

EXAMPLES = [make_random_example(seed, 3, 2 + seed % 3) for seed in range(8)]

V1_LOADER = """
import json, sys
import numpy as np, tensorflow as tf, tensorflow_text
with tf.compat.v1.Session(graph=tf.Graph()) as session:
    graph = tf.compat.v1.saved_model.load(session, ["serve"], sys.argv[1])
    signature = graph.signature_def["serving_default"]
    feeds = {signature.inputs[name].name: array for name, array in np.load(sys.argv[2]).items()}
    outputs = session.run({name: tensor.name for name, tensor in signature.outputs.items()}, feeds)
assert "ssgn_tf" not in sys.modules
print(json.dumps([[text.decode() for text in outputs["answer"]], outputs["confidence"].tolist()]))
"""


@pytest.fixture(scope="module")
def training_result(tmp_path_factory):
    directory = tmp_path_factory.mktemp("task")
    schedule = "train={steps: 240, learning_rate: 0.01, warmup_steps: 10, decay_steps: [200]}"
    model = build_model("paper", EXAMPLES, schedule, "network.dropout=0.02")
    model.compile()
    data = model.dataset([write_records(EXAMPLES, directory / "records")])
    checkpoint_callback = keras.callbacks.ModelCheckpoint(
        directory / "best.keras", "val_accuracy", save_best_only=True, mode="max"
    )
    history = model.fit(
        data,
        steps_per_epoch=80,
        epochs=3,
        validation_data=data.take(1),
        shuffle=False,
        verbose=0,
        callbacks=[AnswerMetrics(lambda: EXAMPLES), checkpoint_callback],
    )
    return model, history.history, directory


def test_fit_learns_with_standard_callbacks(training_result):
    _, history, directory = training_result
    assert history["loss"][-1] < history["loss"][0] / 2
    assert history["val_loss"][-1] < history["val_loss"][0]
    assert history["val_accuracy"][-1] >= 75
    assert (directory / "best.keras").is_file()


def test_train_step_disables_xla_and_backbone_inputs_are_numeric(training_result):
    model, _, directory = training_result
    inputs, _ = model.dataset([write_records(EXAMPLES, directory / "records")]).element_spec
    assert all(spec.dtype.is_numeric for spec in inputs.values())
    new_model = build_model("paper", EXAMPLES)
    with pytest.warns(UserWarning, match="jit_compile"):
        new_model.compile(jit_compile=True)
    assert new_model.jit_compile is False


def test_keras_file_round_trips_answers_and_optimizer(training_result, tmp_path):
    model = training_result[0]
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    assert list(loaded.answer(EXAMPLES)) == list(model.answer(EXAMPLES))
    assert int(loaded.optimizer.iterations) == 240
    np.testing.assert_array_equal(loaded.optimizer.variables[-1], model.optimizer.variables[-1])


def test_export_matches_model_in_v1_loader_of_another_process(training_result, tmp_path):
    model = training_result[0]
    version = model.export(tmp_path / "model")
    arrays = to_arrays(EXAMPLES, model.preprocessor.feature_dims)
    np.savez(
        tmp_path / "in.npz",
        **{name: array.astype(bytes) if array.dtype == object else array for name, array in arrays.items()},
    )
    command = [sys.executable, "-c", V1_LOADER, version, tmp_path / "in.npz"]
    answers, confidence = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    expected = list(model.answer(EXAMPLES))
    assert answers == [answer.answer for answer in expected]
    np.testing.assert_allclose(confidence, [answer.confidence for answer in expected], atol=1e-4)
    assert not find_unsupported_ops(version)
    assert (version / "assets.extra" / "tf_serving_warmup_requests").is_file()
    stored_byte_count = next((version / "variables").glob("*.data-*")).stat().st_size
    assert stored_byte_count < 1.5 * 4 * model.count_params()


def test_export_on_a_gpu_machine_is_traced_for_a_cpu(monkeypatch, tmp_path):
    model = build_model("paper", EXAMPLES)
    monkeypatch.setattr(backend, "has_gpu", lambda: True)
    monkeypatch.setattr(task, "export_model", lambda *_: get_device_type())
    assert (model.export(tmp_path), get_device_type()) == ("cpu", "gpu")
