from unittest.mock import Mock

import huggingface_hub
import pytest

from data_tfrecord.errors import SetupError
from data_tfrecord.extractors.hub import PINNED_REVISIONS, download_file

REPOSITORY = "facebook/detr-resnet-50"


@pytest.fixture
def failing_download(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download := Mock(side_effect=ConnectionError))
    return download


def write_snapshot(cache_directory, revision):
    path = cache_directory / "models--facebook--detr-resnet-50" / "snapshots" / revision / "config.json"
    path.parent.mkdir(parents=True)
    path.write_text("{}")
    return path


def test_cached_file_is_returned_without_a_download(tmp_path, failing_download):
    expected_path = write_snapshot(tmp_path, PINNED_REVISIONS[REPOSITORY])
    assert download_file(REPOSITORY, "config.json") == expected_path
    failing_download.assert_not_called()


def test_newer_main_branch_is_not_used_and_a_failed_download_is_reported(tmp_path, failing_download):
    refs_directory = write_snapshot(tmp_path, "f" * 40).parents[2] / "refs"
    refs_directory.mkdir()
    (refs_directory / "main").write_text("f" * 40)
    with pytest.raises(SetupError, match=r"download of config\.json .* failed \(ConnectionError\)"):
        download_file(REPOSITORY, "config.json")
    failing_download.assert_called_once_with(REPOSITORY, "config.json", revision=PINNED_REVISIONS[REPOSITORY])
