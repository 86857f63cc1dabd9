"""The bookkeeping of `make bench`, with rows that report given durations."""

import json
import os
import sys
from pathlib import Path

import pytest

from benchmarks import speed
from benchmarks.release_comparison import Workload, compare_versions


def test_versions_alternate_and_the_median_excludes_the_warm_up():
    calls = []

    def run_rounds(version, workload, directory):
        for seconds in [100, 9, 4, 6] if version.is_release else [100, 1, 8, 2]:
            calls.append(version.config_name)
            yield {"seconds": seconds, "answers": []}

    results = compare_versions(run_rounds, Workload(3), Path("release"))
    assert calls[2:] == ["small", "default"] * 3
    assert (results["release"]["seconds"], results["current"]["seconds"]) == (6, 2)


def test_failed_row_keeps_the_other_rows_and_can_be_repeated_alone(tmp_path, monkeypatch):
    ratios = {"first": 2, "third": 4}

    def create_row(key):
        return lambda options: speed.RowResult([speed.Figure(key, "", "", ratios[key])], {})

    def run_benchmark(*rows):
        monkeypatch.setattr(
            sys, "argv", ["speed", *rows, "--release=.", "--python=.", f"--out={output_path}"]
        )
        speed.main()

    output_path = tmp_path / "bench.json"
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(speed, "run_command", lambda *_: b"commit")
    monkeypatch.setattr(speed, "ROWS", {key: create_row(key) for key in ("first", "second", "third")})
    with pytest.raises(SystemExit, match=r"These rows failed: second$"):
        run_benchmark()
    assert json.loads(output_path.read_text())["ratios"] == {"first": 2, "third": 4}

    ratios = {"second": 3}
    run_benchmark("second")
    assert json.loads(output_path.read_text())["ratios"] == {"first": 2, "second": 3, "third": 4}
