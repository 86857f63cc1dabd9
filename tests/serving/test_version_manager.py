import gc
import json
import shutil
import threading
import weakref
from contextlib import closing

import pytest

from data_tfrecord.errors import InputError
from serving.saved_model.repository import publish_version
from serving.saved_model.warmup import write_warmup
from serving.server.version_manager import VersionManager
from tests.serving.raw_clients import send_http_request, wait_until
from tests.serving.toy_model import make_page


def get_version_states(server):
    statuses = json.loads(send_http_request(server.rest_port, "/v1/models/ssgn")[1])["model_version_status"]
    return {int(item["version"]): (item["state"], item["status"]["error_code"]) for item in statuses}


def get_confidence(client):
    return next(client.answer([make_page(1)])).confidence


def corrupt_weights(directory):
    (path,) = directory.glob("variables/*.data-*")
    path.write_bytes(bytes(byte ^ 1 for byte in path.read_bytes()))


def write_unsupported_manifest(directory):
    (directory / "assets.extra/ssgn.json").write_text('{"version": 999}')


def test_new_version_replaces_the_old_without_dropping_a_request(
    server, client, executor, copy_second_version
):
    stop_event = threading.Event()

    def collect_confidences():
        confidences = []
        while not stop_event.wait(0.02):
            (answer,) = client.answer([make_page(3, 2)])
            assert answer.answer == "w2"
            confidences.append(answer.confidence)
        return confidences

    assert get_confidence(client) == 0.5
    futures = [executor.submit(collect_confidences) for _ in range(3)]
    try:
        publish_version(server.base_path, copy_second_version)
        wait_until(lambda: get_version_states(server) == {1: ("END", "OK"), 2: ("AVAILABLE", "OK")})
        assert get_confidence(client) == 0.75
    finally:
        stop_event.set()
    for future in futures:
        assert future.result() == sorted(future.result())


def test_exporting_again_after_deleting_the_only_version_serves_the_new_weights(
    server, client, copy_second_version
):
    shutil.rmtree(server.base_path / "1")
    assert get_confidence(client) == 0.5
    assert publish_version(server.base_path, copy_second_version).name == "1"
    wait_until(lambda: get_confidence(client) == 0.75)
    assert get_version_states(server) == {1: ("AVAILABLE", "OK")}


def test_corrupting_the_served_files_does_not_roll_back(server, client, copy_second_version):
    directory = publish_version(server.base_path, copy_second_version)
    wait_until(lambda: get_confidence(client) == 0.75)
    corrupt_weights(directory)
    wait_until(lambda: get_version_states(server) == {1: ("END", "OK"), 2: ("AVAILABLE", "UNKNOWN")})
    assert get_confidence(client) == 0.75


@pytest.mark.parametrize(
    "corrupt_version",
    [
        corrupt_weights,
        lambda directory: (directory / "saved_model.pb").write_bytes(b"invalid"),
        lambda directory: (directory / "assets.extra/tf_serving_warmup_requests").write_bytes(b"invalid" * 9),
        lambda directory: write_warmup(directory, [("serve_examples", {"examples": [b"\xff"]})]),
        write_unsupported_manifest,
    ],
    ids=["weights", "graph", "warm-up file", "warm-up request", "format version"],
)
def test_corrupt_version_is_skipped_until_its_files_are_valid(server, client, corrupt_version):
    valid_directory = server.base_path / "1"
    corrupt_directory = publish_version(
        server.base_path, lambda path: corrupt_version(shutil.copytree(valid_directory, path))
    )
    wait_until(lambda: get_version_states(server) == {1: ("AVAILABLE", "OK"), 2: ("END", "UNKNOWN")})
    assert next(client.answer([make_page(2, 1)])).answer == "w1"
    shutil.copytree(valid_directory, corrupt_directory, dirs_exist_ok=True)
    wait_until(lambda: get_version_states(server)[2] == ("AVAILABLE", "OK"))


def test_removing_the_newest_version_rolls_back_and_frees_it(base_path):
    newest_directory = shutil.copytree(base_path / "1", base_path / "2")
    with closing(VersionManager(base_path, poll_seconds=0.02)) as manager:
        assert manager.current.number == 2
        replaced_servable = weakref.ref(manager.current.servable)
        newest_directory.rename(base_path / "removed")
        wait_until(lambda: manager.current.number == 1)
        gc.collect()
        assert replaced_servable() is None


def test_startup_skips_an_invalid_version_but_requires_a_loadable_version(base_path):
    (base_path / "2").mkdir()
    with closing(VersionManager(base_path, poll_seconds=60)) as manager:
        assert manager.current.number == 1
    corrupt_weights(base_path / "1")
    with pytest.raises(InputError, match="2: cannot load the SavedModel"):
        VersionManager(base_path, poll_seconds=60)


def test_startup_rejects_a_newer_format_version(base_path):
    write_unsupported_manifest(base_path / "1")
    with pytest.raises(InputError, match="format version 999"):
        VersionManager(base_path, poll_seconds=60)


def test_saved_model_without_a_manifest_is_served_with_a_warning(base_path, caplog):
    (base_path / "1/assets.extra/ssgn.json").unlink()
    with closing(VersionManager(base_path, poll_seconds=60)) as manager:
        assert manager.current.number == 1
    assert "format version is unchecked" in caplog.text
