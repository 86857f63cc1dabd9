import json
import resource
import shutil
import signal
import time
from types import SimpleNamespace

import numpy as np
import pytest

from data_tfrecord.errors import InputError
from data_tfrecord.synthetic.scenes import scenes
from ssgn_tf import runs
from ssgn_tf.training import resume
from ssgn_tf.training.callbacks import TerminateOnNonFinite
from ssgn_tf.training.errors import TrainingDivergedError
from ssgn_tf.training.trainer import train
from tests.factories import assert_same_checkpoint, read_checkpoint, write_jsonl

DROPOUT = "network.dropout=0.1"


def kill_process_when(process, condition):
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        time.sleep(0.001)
    process.send_signal(signal.SIGKILL)
    process.communicate()


def is_replacing_checkpoint(run_directory):
    return (run_directory / runs.CHECKPOINT_FILE).exists() and any(
        path.exists() for path in find_temporary_checkpoints(run_directory)
    )


def find_temporary_checkpoints(run_directory):
    return [
        directory / "content" / runs.CHECKPOINT_FILE
        for directory in run_directory.iterdir()
        if directory.name.startswith(".partial")
    ]


def read_files(run_directory):
    return {path: path.read_bytes() for path in run_directory.iterdir() if path.is_file()}


def test_run_resumed_after_kill_and_full_disk_equals_uninterrupted_run(job):
    run_directory = job.directory / "killed"
    kill_process_when(
        job.start_process("killed", "--set", DROPOUT), lambda: is_replacing_checkpoint(run_directory)
    )
    assert find_temporary_checkpoints(run_directory)
    checkpoint_bytes = (run_directory / runs.CHECKPOINT_FILE).read_bytes()

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(checkpoint_bytes) * 3 // 4,) * 2)

    limited_process = job.start_process("killed", "--set", DROPOUT, preexec_fn=limit_file_size)
    log = limited_process.communicate()[1]
    assert "Continuing from step" in log
    assert "File too large" in log
    assert limited_process.returncode != 0
    assert (run_directory / runs.CHECKPOINT_FILE).read_bytes() == checkpoint_bytes

    uninterrupted_directory = job.train("uninterrupted", DROPOUT)
    assert_same_checkpoint(job.train("killed", DROPOUT), uninterrupted_directory, tolerance=1e-7)
    assert (run_directory / "run.json").read_text() == (uninterrupted_directory / "run.json").read_text()
    assert not find_temporary_checkpoints(run_directory)


def test_cluster_resumed_after_lost_worker_matches_single_device(job, single_device_run):
    run_directory = job.directory / "chief"
    chief, other_worker = job.start_workers(["chief", "other"])
    kill_process_when(other_worker, (run_directory / runs.CHECKPOINT_FILE).exists)
    assert "lost a worker" in job.wait_for_exit(chief, status=3)
    logs = [job.wait_for_exit(worker) for worker in job.start_workers(["chief", "other"])]
    assert "Continuing from step" in logs[0]
    assert_same_checkpoint(run_directory, single_device_run, tolerance=5e-5)
    assert not (job.directory / "other").exists()


def test_full_disk_raises_os_error_with_path(single_device_run, monkeypatch):
    model, initial_files = runs.load_run(single_device_run), read_files(single_device_run)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=4 * model.count_params()))
    with pytest.raises(OSError, match=r"No space left on device.*best.weights.h5"):
        runs.save_weights(model.network, single_device_run / runs.WEIGHTS_FILE)
    assert read_files(single_device_run) == initial_files


def test_finished_run_is_not_modified(job, single_device_run):
    initial_files = read_files(single_device_run)
    job.train(single_device_run.name)
    assert read_files(single_device_run) == initial_files


def test_different_config_different_data_and_concurrent_job_raise_input_error(
    job, single_device_run, tmp_path
):
    initial_files = read_files(single_device_run)
    with pytest.raises(InputError, match=r"another config .train.batch_size was 8, not 4"):
        job.train(single_device_run.name, "train.batch_size=4")
    rows = list(scenes(70, 0))
    rows[-1]["ocr"][0]["box"][0] -= 1
    with pytest.raises(InputError, match="other data"):
        train(job.load_config(), [write_jsonl(tmp_path / "t.jsonl", rows)], job.validation, single_device_run)
    with resume.lock_run_directory(single_device_run), pytest.raises(InputError, match="another job"):
        job.train(single_device_run.name)
    assert read_files(single_device_run) == initial_files


def test_non_run_directory_raises_input_error(job, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(InputError, match="is not a run"):
        job.train(tmp_path)


def test_validation_overlap_raises_input_error(job, tmp_path):
    overlapping_path = write_jsonl(tmp_path / "val.jsonl", [*scenes(3, 1), *list(scenes(5, 0))[3:]])
    with pytest.raises(InputError, match=r"val.jsonl:4: .* in the training data too \(2 in all\)"):
        train(job.load_config(), [job.data], overlapping_path, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_non_finite_loss_stops_the_run_and_preserves_the_last_checkpoint(job, monkeypatch):
    def inject_nan(self, epoch, logs=None):
        if epoch == 1:
            self.model.weights[-1].assign(self.model.weights[-1] * np.nan)

    monkeypatch.setattr(TerminateOnNonFinite, "on_epoch_begin", inject_nan)
    with pytest.raises(TrainingDivergedError, match="the loss is not finite at step 7"):
        job.train("diverged")
    assert all(np.isfinite(values).all() for values in read_checkpoint(job.directory / "diverged").values())
    assert json.loads((job.directory / "diverged" / "run.json").read_text())["best_step"] == 6


def test_run_opens_without_its_checkpoint(single_device_run, tmp_path):
    shutil.copytree(
        single_device_run, tmp_path / "run", ignore=shutil.ignore_patterns(runs.CHECKPOINT_FILE, "logs")
    )
    assert runs.load_run(tmp_path / "run").network.calibration.numpy().tolist() != [1, 0]
