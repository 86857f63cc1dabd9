from pathlib import Path

import pytest

from data_tfrecord.errors import SetupError
from data_tfrecord.extractors import detector

SHARED_DATA_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "data"


@pytest.fixture
def shared_data():
    if not SHARED_DATA_DIRECTORY.is_dir():
        pytest.skip("requires the datasets in ../shared")
    return SHARED_DATA_DIRECTORY


@pytest.fixture(autouse=True)
def _isolate_cache_directory(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("SSGN_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def pretrained_detector():
    try:
        return detector.Detector()
    except SetupError as error:
        pytest.skip(str(error))


@pytest.fixture
def detections(pretrained_detector, monkeypatch):
    """The arguments of each call to the pretrained detector, which is built once per session."""
    calls = []

    class RecordingDetector:
        def detect(self, *arguments):
            calls.append(arguments)
            return pretrained_detector.detect(*arguments)

    monkeypatch.setattr(detector, "Detector", RecordingDetector)
    return calls
