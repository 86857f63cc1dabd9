from pathlib import Path

import pytest

from data_tfrecord.errors import InputError
from ssgn_tf.extraction.input_files import expand_inputs


@pytest.fixture(autouse=True)
def create_scans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("b.jpg", "a[1].PNG", "sub/c.pdf", "sub/scan", "._b.jpg", ".cache/d.png"):
        path = Path("scans", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def list_names(*inputs):
    return [str(path) for path in expand_inputs(inputs).paths]


def test_directory_is_searched_recursively_without_hidden_entries_or_link_cycles():
    Path("scans/sub/parent").symlink_to("..")
    assert list_names("scans") == ["scans/a[1].PNG", "scans/b.jpg", "scans/sub/c.pdf"]
    assert expand_inputs(["scans"]).skipped_paths == [Path("scans/sub/scan")]


def test_patterns_are_expanded_and_existing_names_are_literal():
    assert list_names("scans/**/*.pdf", "scans/a[1].PNG", "scans/sub/scan") == [
        "scans/sub/c.pdf",
        "scans/a[1].PNG",
        "scans/sub/scan",
    ]


def test_file_that_several_inputs_match_is_listed_once(tmp_path):
    assert list_names("scans/b.jpg", f"{tmp_path}/scans/*.jpg", "scans/sub/../b.jpg") == ["scans/b.jpg"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("scnas", "no such file"), ("*.tif", "no match"), ("scans/sub/s*", "no image or PDF")],
)
def test_input_without_images_raises_input_error(name, message):
    with pytest.raises(InputError, match=message):
        expand_inputs([name])
