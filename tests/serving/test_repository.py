import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import tensorflow as tf

from data_tfrecord.errors import InputError
from serving.saved_model.repository import get_latest_version, publish_version

KILLED_PUBLISHER_SCRIPT = """
import os, signal, sys
from serving.saved_model.repository import publish_version
publish_version(sys.argv[1], lambda directory: (directory.mkdir(), os.kill(os.getpid(), signal.SIGKILL)))
"""


def write_version(directory, text="model"):
    directory.mkdir()
    (directory / "saved_model.pb").write_text(text)


def test_versions_are_ordered_numerically_and_other_names_are_skipped(tmp_path):
    for name in ("9", "010", "latest", "²"):
        (tmp_path / name).mkdir()
    assert get_latest_version(tmp_path).name == "010"
    assert publish_version(tmp_path, write_version) == tmp_path / "11"


def test_version_is_not_visible_while_it_is_written(tmp_path):
    def write_and_check_visibility(directory):
        write_version(directory)
        assert not any(child.name.isdigit() for child in tmp_path.iterdir())

    publish_version(tmp_path, write_and_check_visibility)
    assert [child.name for child in tmp_path.iterdir()] == ["1"]


def test_interrupted_write_leaves_no_files(tmp_path):
    def write_and_interrupt(directory):
        write_version(directory)
        raise KeyboardInterrupt

    for base_path in (tmp_path, tmp_path / "new"):
        with pytest.raises(KeyboardInterrupt):
            publish_version(base_path, write_and_interrupt)
        assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="/dev/full does not exist")
def test_full_disk_in_tensorflow_raises_os_error_and_leaves_no_files(tmp_path):
    def write_to_full_device(directory):
        write_version(directory)
        tf.io.write_file("/dev/full", bytes(2**16))

    with pytest.raises(OSError, match="No space left on device"):
        publish_version(tmp_path / "model", write_to_full_device)
    assert not list(tmp_path.iterdir())


def test_next_publisher_deletes_the_files_of_a_killed_publisher(tmp_path):
    process = subprocess.run([sys.executable, "-c", KILLED_PUBLISHER_SCRIPT, tmp_path], check=False)
    assert process.returncode == -signal.SIGKILL
    assert [child.name.isdigit() for child in tmp_path.iterdir()] == [False]
    publish_version(tmp_path, write_version)
    assert [child.name for child in tmp_path.iterdir()] == ["1"]


def test_concurrent_publishers_each_get_a_version(tmp_path, executor):
    barrier = threading.Barrier(12)

    def publish_number(number):
        return publish_version(tmp_path, lambda path: (write_version(path, str(number)), barrier.wait(60)))

    directories = list(executor.map(publish_number, range(12)))
    assert sorted(int(directory.name) for directory in directories) == list(range(1, 13))
    assert [int((directory / "saved_model.pb").read_text()) for directory in directories] == list(range(12))


def test_invalid_base_path_error_includes_the_cause(tmp_path):
    with pytest.raises(InputError, match="no such directory"):
        get_latest_version(tmp_path / "missing")
    with pytest.raises(InputError, match="no numbered version"):
        get_latest_version(tmp_path)
    with pytest.raises(InputError, match="pass its parent directory"):
        get_latest_version(publish_version(tmp_path, write_version))
