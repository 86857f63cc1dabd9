"""The update does not depend on how a batch is split over replicas, workers or accumulation steps."""

import json
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

from data_tfrecord.errors import SetupError
from data_tfrecord.readers import read_examples
from ssgn_tf import runs
from ssgn_tf.metrics.evaluation import answer_and_score, compute_mean_scores
from ssgn_tf.tasks import SSGN
from ssgn_tf.training import distribution
from tests.factories import assert_same_checkpoint, make_training_batch

TOLERANCE = 5e-5  # the weights move by up to 0.05

USER_SCRIPT = """
import sys
import tensorflow as tf
strategy = tf.distribute.MultiWorkerMirroredStrategy()

from data_tfrecord.readers import read_examples
from data_tfrecord.records import write_records
from ssgn_tf.config_files import load_config
from ssgn_tf.tasks import SSGN

records = write_records(read_examples(["train.jsonl"]), sys.argv[1] + "/records")
with strategy.scope():
    model = SSGN.for_data(load_config("job.yaml"), records.examples)
    model.compile()
    model.fit(model.dataset([records]), shuffle=False, verbose=0)
model.save_weights(sys.argv[1] + "/last.weights.h5")
"""


def read_validation_scores(run_directory):
    return json.loads((run_directory / "run.json").read_text())["validation"]


def test_job_exercises_gradient_clipping_and_unequal_answer_lengths(job, single_device_run):
    model = runs.load_run(single_device_run)
    inputs, targets = make_training_batch(model, list(read_examples([job.data]))[:8])
    with tf.GradientTape() as tape:
        loss = model.compute_loss(inputs, targets, model(inputs))
    assert tf.linalg.global_norm(tape.gradient(loss, model.trainable_weights)) > model.config.train.clip_norm
    assert len(set(np.count_nonzero(targets["step_weights"], 1))) > 1


def test_two_replicas_match_single_device(job, single_device_run):
    job.wait_for_exit(job.start_process("replicas", "--replicas", "2"))
    assert_same_checkpoint(job.directory / "replicas", single_device_run, TOLERANCE)
    assert read_validation_scores(job.directory / "replicas") == read_validation_scores(single_device_run)


def test_accumulation_matches_single_batch(job, single_device_run):
    assert_same_checkpoint(job.train("accumulated", "train.accumulation=2"), single_device_run, TOLERANCE)


def test_user_script_on_two_workers_matches_single_device(job, single_device_run):
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", USER_SCRIPT, run_name], cwd=job.directory, env=env, stderr=subprocess.PIPE
        )
        for run_name, env in zip(["user-0", "user-1"], job.create_worker_environments(), strict=True)
    ]
    job.processes += workers
    for run_name, worker in zip(["user-0", "user-1"], workers, strict=True):
        job.wait_for_exit(worker)
        assert_same_checkpoint(job.directory / run_name, single_device_run, TOLERANCE)


def test_validation_scores_do_not_depend_on_the_batch_size(job, single_device_run):
    model, examples = runs.load_run(single_device_run), list(read_examples([job.validation]))
    for batch_size in (1, 7, 64):
        scores = compute_mean_scores(
            answer_and_score(lambda batch, batch_size=batch_size: model.answer(batch, batch_size), examples)
        )
        assert scores == read_validation_scores(single_device_run) | {"examples": 75}
    assert scores["anls"] > 0


def test_mixed_precision_gradients_are_close_to_float32_gradients(job, single_device_run):
    examples, float32_model = list(read_examples([job.data]))[:16], runs.load_run(single_device_run)
    mixed_model = SSGN.for_data(
        job.load_config("train.mixed_precision=true"), lambda: read_examples([job.data]), float32_model
    )
    data, initial_weights = make_training_batch(float32_model, examples), float32_model.get_weights()
    assert mixed_model(data[0]).dtype == "bfloat16"
    assert {weight.dtype for weight in mixed_model.weights} == {"float32"}
    updates = []
    for model in (float32_model, mixed_model):
        model.compile(keras.optimizers.SGD(1.0))
        model.train_step(data)
        updates.append(
            np.concatenate(
                [(new - old).ravel() for new, old in zip(model.get_weights(), initial_weights, strict=True)]
            )
        )
    assert 0 < np.linalg.norm(updates[0] - updates[1]) < 0.1 * np.linalg.norm(updates[0])
    assert not any(answer.error for answer in mixed_model.answer(examples))


def test_unusable_gpu_raises_error_unless_it_is_hidden(tmp_path, monkeypatch):
    (tmp_path / "nvidia0").touch()
    monkeypatch.setattr(distribution, "DEVICE_DIRECTORY", tmp_path)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda device_type: [])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with pytest.raises(SetupError, match="install the `gpu` extra"):
        distribution.create_strategy()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert distribution.create_strategy().num_replicas_in_sync == 1


def test_uneven_batch_split_exits_with_error(job):
    assert "a batch of 8 does not split evenly over 3 replicas" in job.wait_for_exit(
        job.start_process("uneven", "--replicas", "3"), 2
    )
    assert not (job.directory / "uneven").exists()
