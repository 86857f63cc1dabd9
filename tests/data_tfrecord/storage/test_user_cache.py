import os
from pathlib import Path

from data_tfrecord.storage import user_cache


def test_cache_directory_follows_the_environment(monkeypatch):
    monkeypatch.setenv("HOME", "/home/user")
    for name in ("SSGN_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, "")
    assert user_cache.get_cache_directory() == Path("/home/user/.cache/ssgn-tf")
    monkeypatch.setenv("XDG_CACHE_HOME", "/xdg")
    assert user_cache.get_cache_directory() == Path("/xdg/ssgn-tf")
    monkeypatch.setenv("SSGN_CACHE_DIR", "/models")
    assert user_cache.get_cache_directory() == Path("/models")


def test_entry_name_depends_on_the_boundaries_between_key_parts():
    assert user_cache.compute_entry_name(b"ab", b"c") != user_cache.compute_entry_name(b"a", b"bc")


def test_eviction_deletes_only_the_least_recently_used_entries(tmp_path):
    paths = [tmp_path / "notes.txt", *(tmp_path / (digit * 64) for digit in "abcd")]
    paths[2].mkdir()
    for timestamp, path in enumerate(paths):
        path.touch()
        os.utime(path, (timestamp, timestamp))
    user_cache.mark_entry_used(paths[1])
    user_cache.evict_entries(tmp_path, max_entry_count=2)
    assert set(tmp_path.iterdir()) == {paths[0], paths[1], paths[4]}
