"""A small training job that the tests run under different conditions."""

import fcntl
import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from data_tfrecord.synthetic.scenes import scenes
from ssgn_tf.config_files import load_config
from ssgn_tf.training.trainer import train
from tests.factories import write_jsonl

CONFIG = {
    "base": "demo",
    "text": {"width": 8, "heads": 1},
    "network": {"width": 16, "heads": 2, "encoder_layers": 0, "decoder_layers": 1},
    "graph": {"stages": [["tsg"]], "edge_width": 4},
    "train": {"steps": 23, "batch_size": 8, "validations": 4, "warmup_steps": 5, "decay_steps": [15]}
    | {"clip_norm": 0.25, "learning_rate": 5e-3},
}


class TrainingJob:
    """Trains for more than two epochs, on answers of one to three words."""

    def __init__(self, directory):
        self.directory, self.processes = directory, []
        self.data = write_jsonl(directory / "train.jsonl", scenes(70, 0))
        self.validation = write_jsonl(directory / "val.jsonl", scenes(75, 1))
        (directory / "job.yaml").write_text(yaml.safe_dump(CONFIG))

    def load_config(self, *overrides):
        return load_config(self.directory / "job.yaml", overrides)

    def train(self, run_name, *overrides, **options):
        run_directory = self.directory / run_name
        train(self.load_config(*overrides), [self.data], self.validation, run_directory, **options)
        return run_directory

    def start_process(self, run_name, *arguments, **popen_options):
        command = [Path(sys.executable).with_name("ssgn"), "train", "job.yaml", "--out", run_name, *arguments]
        command += ["--train", self.data, "--val", self.validation]
        self.processes.append(
            subprocess.Popen(command, cwd=self.directory, stderr=subprocess.PIPE, text=True, **popen_options)
        )
        return self.processes[-1]

    def start_workers(self, run_names, *arguments):
        return [
            self.start_process(run_name, *arguments, env=environment)
            for run_name, environment in zip(run_names, self.create_worker_environments(), strict=True)
        ]

    @staticmethod
    def create_worker_environments():
        """Return the environment variables of two workers on loopback."""
        with ExitStack() as stack:
            ports = [
                stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(2)
            ]
        cluster = {"worker": [f"127.0.0.1:{port}" for port in ports]}
        configs = [{"cluster": cluster, "task": {"type": "worker", "index": index}} for index in (0, 1)]
        return [os.environ | {"TF_CONFIG": json.dumps(config), "no_proxy": "127.0.0.1"} for config in configs]

    @staticmethod
    def wait_for_exit(process, status=0):
        log = process.communicate(timeout=300)[1]
        assert process.returncode == status, log
        return log


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    job = TrainingJob(tmp_path_factory.mktemp("job"))
    yield job
    for process in job.processes:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def single_device_run(job, shared_directory):
    """The directory of the finished run, trained without dropout. Each xdist worker has a copy of one run."""
    with (shared_directory / "single-device.lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        run_directory = job.train(shared_directory / "single-device")
        return shutil.copytree(run_directory, job.directory / run_directory.name)
