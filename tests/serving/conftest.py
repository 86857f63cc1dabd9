import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from serving.client import Client
from serving.saved_model.servable import Servable
from serving.server.model_server import Server
from tests.serving.toy_model import create_toy_pipeline, write_toy_model


@pytest.fixture(scope="session")
def shared_base_path(tmp_path_factory):
    """A base path whose only version is 1, with confidence 0.5. Tests must not modify it."""
    base_path = tmp_path_factory.mktemp("models") / "ssgn"
    write_toy_model(base_path / "1")
    return base_path


@pytest.fixture(scope="session")
def copy_second_version(tmp_path_factory):
    """A function that writes a version with confidence 0.75 to the directory that it receives."""
    source = tmp_path_factory.mktemp("second") / "1"
    write_toy_model(source, confidence=0.75)
    return lambda directory: shutil.copytree(source, directory)


@pytest.fixture
def base_path(shared_base_path, tmp_path):
    """A copy of `shared_base_path` that a test may modify."""
    return shutil.copytree(shared_base_path, tmp_path / "ssgn")


@pytest.fixture
def server(base_path):
    """A running server for `base_path`, on free ports."""
    options = {"queue_size": 8, "image_queue_size": 2, "poll_seconds": 0.05}
    with Server(base_path, port=0, rest_port=0, create_pipeline=create_toy_pipeline, **options) as server:
        yield server


@pytest.fixture
def gateway(server):
    """A second server that forwards model calls to `server`."""
    url = f"grpc://{server.address(server.port)}/ssgn"
    with Server(url, port=0, rest_port=0, create_pipeline=create_toy_pipeline) as gateway:
        yield gateway


@pytest.fixture
def client(server):
    """A client of `server`, without retries."""
    with Client(server.address(server.port), "ssgn", retries=0) as client:
        yield client


@pytest.fixture
def executor():
    """A thread pool for concurrent requests."""
    with ThreadPoolExecutor(16) as executor:
        yield executor


class CallBlocker:
    """Blocks the first call until `release`, so that a test controls what is queued behind it."""

    def __init__(self):
        self.is_blocking = threading.Event()
        self._is_released = threading.Event()
        self.release = self._is_released.set
        self.call_count = 0

    def wrap_function(self, function):
        """Return a wrapper of `function` that counts its calls and blocks the first."""

        def call_when_released(*arguments):
            self.call_count += 1
            if not self.is_blocking.is_set():
                self.is_blocking.set()
                assert self._is_released.wait(120)
            return function(*arguments)

        return call_when_released


@pytest.fixture
def blocker(server, executor):
    """A `CallBlocker` that is released before `server` and `executor` shut down."""
    blocker = CallBlocker()
    yield blocker
    blocker.release()


@pytest.fixture
def model_blocker(blocker, monkeypatch):
    """A `CallBlocker` on `Servable.run_validated`."""
    monkeypatch.setattr(Servable, "run_validated", blocker.wrap_function(Servable.run_validated))
    return blocker
