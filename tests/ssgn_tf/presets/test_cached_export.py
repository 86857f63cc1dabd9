import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from ssgn_tf import presets
from ssgn_tf.presets import cached_export
from ssgn_tf.presets.cached_export import open_preset_export


@pytest.fixture(autouse=True)
def exported_paths(tmp_path, monkeypatch):
    """Replaces the export with one file, and returns the base paths that it was written to."""
    monkeypatch.setenv("SSGN_CACHE_DIR", str(tmp_path / "cache"))
    paths = []

    def write_export(name, base_path):
        paths.append(base_path)
        (base_path / "1").mkdir(parents=True)
        (base_path / "1/weights").write_text("weights")

    monkeypatch.setattr(cached_export, "_export_preset", write_export)
    return paths


def open_and_verify_export():
    with open_preset_export("default") as base_path:
        assert [path.name for path in base_path.iterdir()] == ["1"]
        assert (base_path.name, (base_path / "1/weights").read_text()) == ("default", "weights")
        return base_path


def test_concurrent_first_uses_export_once(exported_paths):
    with ThreadPoolExecutor(4) as executor:
        assert len(set(executor.map(lambda _: open_and_verify_export(), range(4)))) == 1
    assert len(exported_paths) == 1


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda base_path: (base_path / "1/weights").write_text("weighty"),
        lambda base_path: (base_path / "1/weights").unlink(),
        lambda base_path: (base_path / "1").rename(base_path / "2"),
        lambda base_path: (base_path.parent / "checksum").unlink(),
        lambda base_path: shutil.rmtree(base_path.parents[2]),
    ],
    ids=["content", "missing file", "renamed version", "missing checksum", "missing cache"],
)
def test_corrupt_export_is_replaced(exported_paths, corrupt):
    corrupt(open_and_verify_export())
    open_and_verify_export()
    assert len(exported_paths) == 2


def test_changed_weights_code_or_library_is_exported_again(exported_paths, tmp_path, monkeypatch):
    package = tmp_path / "package"
    package.mkdir()
    monkeypatch.setattr(presets, "get_preset_directory", lambda _: package)
    monkeypatch.setattr(cached_export, "files", lambda _: package)
    open_and_verify_export()
    (package / "weights.npz").write_text("new weights")
    open_and_verify_export()
    monkeypatch.setattr(cached_export, "get_preset_digest", lambda _: "constant")
    open_and_verify_export()
    (package / "layers.py").write_text("new code")
    open_and_verify_export()
    monkeypatch.setattr(cached_export, "version", lambda _: "new version")
    base_path = open_and_verify_export()
    assert len(exported_paths) == 5
    assert len(list(base_path.parents[1].glob("*/default"))) == 3


def test_interrupted_export_leaves_no_entry(tmp_path, monkeypatch):
    def write_partial_export(name, base_path):
        base_path.mkdir(parents=True)
        raise KeyboardInterrupt

    monkeypatch.setattr(cached_export, "_export_preset", write_partial_export)
    with pytest.raises(KeyboardInterrupt):
        open_and_verify_export()
    assert [path.name for path in (tmp_path / "cache/models").iterdir()] == ["export.lock"]


def test_unwritable_cache_gives_a_temporary_export(tmp_path, capsys):
    (tmp_path / "cache").touch()
    assert not open_and_verify_export().exists()
    assert "SSGN_CACHE_DIR" in capsys.readouterr().err
