"""The order of the test files, and the directories that the xdist workers share."""

import os
import tempfile
from pathlib import Path

import pytest

# These files start first, so that no worker is left with a long one after the others have finished.
SLOW_FILES = (
    "test_extract_tutorial.py",
    "test_resume.py",
    "test_ablation.py",
    "test_docs.py",
    "test_distribution.py",
    "test_stored_formats.py",
    "test_demo.py",
    "test_end_to_end.py",
    "test_task.py",
    "test_training.py",
    "test_serve.py",
    "test_cpp_loader.py",
    "test_export.py",
    "test_signatures.py",
    "test_pretraining.py",
)
SHARED_DIRECTORY_VARIABLE = "SSGN_TEST_SHARED_DIR"


def pytest_configure(config):
    if not hasattr(config, "workerinput"):  # Workers and subprocesses inherit the environment.
        directory = tempfile.TemporaryDirectory(prefix="pytest-shared-")
        config.add_cleanup(directory.cleanup)
        os.environ[SHARED_DIRECTORY_VARIABLE] = directory.name
        os.environ["SSGN_CACHE_DIR"] = str(Path(directory.name, "cache"))


def pytest_collection_modifyitems(items):
    ranks = {name: rank for rank, name in enumerate(SLOW_FILES)}
    items.sort(key=lambda item: ranks.get(item.path.name, len(ranks)))


@pytest.fixture(scope="session")
def shared_directory():
    """A temporary directory that is the same for every xdist worker."""
    return Path(os.environ[SHARED_DIRECTORY_VARIABLE])
