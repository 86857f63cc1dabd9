import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from data_tfrecord.errors import InputError
from data_tfrecord.storage import atomic
from data_tfrecord.storage.temporary import create_temporary_directory

BLOCKED_WRITER = """
import sys
from pathlib import Path
from data_tfrecord.storage import atomic, temporary

with atomic.write_atomically(Path(sys.argv[1])) as path, temporary.create_temporary_directory():
    path.write_text("incomplete")
    print("ready", flush=True)
    sys.stdin.read()
"""

KILLED_DIRECTORY_WRITER = """
import os, signal, sys
from pathlib import Path
from data_tfrecord.storage import atomic

target, remaining_count, rename = Path(sys.argv[1]), int(sys.argv[2]), os.rename

def rename_and_kill(*paths):
    global remaining_count
    rename(*paths)
    remaining_count -= 1
    if not remaining_count:
        os.kill(os.getpid(), signal.SIGKILL)

with atomic.write_atomically(target) as path:
    path.mkdir()
    (path / "shard").write_text("new")
    os.rename = rename_and_kill
"""


def is_report(path):
    return path.read_text().startswith("report")


@pytest.mark.parametrize("content", [None, "", "report 1"])
def test_output_may_be_new_or_empty_or_a_previous_output(tmp_path, content):
    path = tmp_path / "output"
    if content is not None:
        path.write_text(content)
    atomic.validate_output(path, is_report, inputs=["grpc://localhost:1/model", tmp_path])


@pytest.mark.parametrize("content", [b"labels", b"\xff\xd8"])
def test_other_content_requires_overwrite(tmp_path, content):
    path = tmp_path / "output"
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"not a previous output.*--overwrite"):
        atomic.validate_output(path, is_report)
    atomic.validate_output(path, is_report, overwrite=True)


def test_input_is_detected_through_a_symbolic_link(tmp_path):
    (tmp_path / "input").write_text("report 1")
    (tmp_path / "link").symlink_to("input")
    with pytest.raises(InputError, match="is also an input"):
        atomic.validate_output(tmp_path / "link", is_report, inputs=[tmp_path / "input"])


def test_overwrite_does_not_replace_a_fifo_or_an_unrelated_directory(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with pytest.raises(InputError, match="special file"):
        atomic.validate_output(tmp_path / "fifo", is_report, overwrite=True)
    with pytest.raises(InputError, match="is a directory"):
        atomic.validate_output(tmp_path, is_report, overwrite=True)
    with pytest.raises(InputError, match="did not write"):
        atomic.validate_output(tmp_path, lambda _: False, overwrite=True, is_directory=True)


def test_replacement_preserves_permissions(tmp_path):
    path = tmp_path / "private"
    path.touch(0o600)
    atomic.write_text(path, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_disk_full_error_of_any_type_becomes_os_error_and_preserves_the_target(tmp_path):
    path = tmp_path / "output"
    path.write_text("old")
    with pytest.raises(OSError, match="No space left") as error, atomic.write_atomically(path):
        raise RuntimeError(f"shard-0; {os.strerror(errno.ENOSPC)} [Op:Save]")
    assert (error.value.errno, error.value.filename) == (errno.ENOSPC, str(tmp_path))
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_temporary_directories_are_deleted_only_after_their_owner_is_killed(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    unrelated_names = {".partial-download", "ssgn-checkout"}
    for name in unrelated_names:
        (tmp_path / name).mkdir()

    def write_and_list_directories():
        atomic.write_text(tmp_path / "other", "text")
        with create_temporary_directory():
            pass
        return {path.name for path in tmp_path.iterdir() if path.is_dir()}

    with subprocess.Popen(
        [sys.executable, "-c", BLOCKED_WRITER, tmp_path / "output"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=Path(atomic.__file__).parents[2],
        env=os.environ | {"TMPDIR": str(tmp_path)},
    ) as writer:
        assert writer.stdout.readline() == b"ready\n"
        assert len(write_and_list_directories() - unrelated_names) == 2
        writer.kill()
    assert write_and_list_directories() == unrelated_names
    assert not (tmp_path / "output").exists()


@pytest.mark.parametrize(
    ("rename_count", "is_recreated", "expected_content"),
    [(1, False, "old"), (1, True, "old"), (2, False, "new"), (3, False, "new")],
)
def test_directory_survives_a_kill_during_its_replacement(
    tmp_path, rename_count, is_recreated, expected_content
):
    target = tmp_path / "records"
    atomic.write_text(target / "shard", "old")
    command = [sys.executable, "-c", KILLED_DIRECTORY_WRITER, target, str(rename_count)]
    assert subprocess.call(command, cwd=Path(atomic.__file__).parents[2]) == -signal.SIGKILL
    if is_recreated:
        target.mkdir()
    atomic.write_text(tmp_path / "other", "text")
    assert (target / "shard").read_text() == expected_content
    assert {path.name for path in tmp_path.iterdir()} == {"records", "other"}
