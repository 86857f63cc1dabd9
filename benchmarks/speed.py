"""Measure the rows of the table in docs/speed.md, which describes the method."""

import argparse
import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import release_comparison
from benchmarks.paper_jobs import TRAIN_BATCH_SIZE, measure_baseline
from benchmarks.release_comparison import RunRounds, Workload, compare_versions
from benchmarks.timing import run_command
from data_tfrecord.storage import atomic
from data_tfrecord.storage.temporary import create_temporary_directory

type Measurements = dict[str, Any]

_RATE_KEY = "examples_per_second"


@dataclass(frozen=True)
class Figure:
    """A line of the printed table. A `ratio` above 1 means that the working tree is better."""

    key: str
    current: str
    baseline: str = ""
    ratio: float | None = None


class RowResult(NamedTuple):
    figures: list[Figure]
    measurements: Measurements


def measure_against_release(
    key: str, run_rounds: RunRounds, round_count: int, request_count: int, options: argparse.Namespace
) -> RowResult:
    sizes = (1, 1) if options.quick else (round_count, request_count)
    measurements = compare_versions(run_rounds, Workload(*sizes, options.data), options.release)
    release, current = measurements["release"]["seconds"], measurements["current"]["seconds"]
    figure = Figure(key, _format_seconds(current), _format_seconds(release), release / current)
    return RowResult([figure], measurements)


def measure_paper_inference(options: argparse.Namespace) -> RowResult:
    with create_temporary_directory() as directory:
        _run_paper_job("export", directory, options)
        measurements = _run_paper_job("infer", directory, options)
    return RowResult([_compare_rates(key, row) for key, row in measurements["rows"].items()], measurements)


def measure_paper_training(options: argparse.Namespace) -> RowResult:
    with create_temporary_directory() as directory:
        row = {
            "baseline": measure_baseline(options.python, "train", TRAIN_BATCH_SIZE, 1),
            "ssgn_tf": _run_paper_job("train", directory, options),
        }
    baseline_mib, current_mib = row["baseline"]["peak_mib"], row["ssgn_tf"]["peak_mib"]
    memory = Figure(
        "train_memory", f"{current_mib:,} MiB", f"{baseline_mib:,} MiB", baseline_mib / current_mib
    )
    return RowResult([_compare_rates("train", row), memory], row)


def measure_input_pipeline(options: argparse.Namespace) -> RowResult:
    with create_temporary_directory() as directory:
        measurements = _run_paper_job("input", directory, options)
    return RowResult([Figure("input_pipeline", f"{measurements[_RATE_KEY]:,.0f}/s")], measurements)


def count_gpu_operations(options: argparse.Namespace) -> RowResult:
    counts = _run_module("gpu_placement")
    return RowResult(
        [Figure(f"gpu_{key}", f"{counts[key]:,}") for key in ("loop_iterations", "copies")], counts
    )


def check_torch_backend(options: argparse.Namespace) -> RowResult:
    differences = _run_module("torch_agreement", "--python", options.python)
    return RowResult([Figure("torch_logit_difference", f"{max(differences.values()):.1e}")], differences)


def _run_module(name: str, *arguments: object) -> Measurements:
    """Run a benchmark that prints JSON. It has its own process, so that its peak memory is its own."""
    return json.loads(run_command(sys.executable, "-m", f"benchmarks.{name}", *arguments))


def _run_paper_job(job_name: str, directory: Path, options: argparse.Namespace) -> Measurements:
    arguments = [job_name, directory, "--python", options.python]
    if options.data:
        arguments += ["--dataset", options.data / "textvqa" / "train.jsonl"]
    return _run_module("paper_jobs", *arguments)


def _compare_rates(key: str, row: Measurements) -> Figure:
    baseline, current = row["baseline"][_RATE_KEY], row["ssgn_tf"][_RATE_KEY]
    description = f"{current:.2f}/s, {row['ssgn_tf']['matmul_utilization']:.0%} of the matmul rate"
    return Figure(key, description, f"{baseline:.2f}/s", current / baseline)


def _format_seconds(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


# Each workload with its number of rounds, and the number of scans, requests or pages in a round.
_RELEASE_ROWS: dict[str, tuple[RunRounds, int, int]] = {
    "first_answer": (release_comparison.ask_first_question, 3, 1),
    "scans": (release_comparison.extract_scans, 3, 10),
    "photo": (release_comparison.answer_photos, 11, 1),
    "grpc": (release_comparison.answer_over_grpc, 5, 40),
    "fields_answering": (release_comparison.answer_fields, 7, 1),
    "fields_training": (release_comparison.train_fields, 5, 2),
}
ROWS: dict[str, Callable[[argparse.Namespace], RowResult]] = {
    **{key: partial(measure_against_release, key, *row) for key, row in _RELEASE_ROWS.items()},
    "paper_inference": measure_paper_inference,
    "paper_training": measure_paper_training,
    "input_pipeline": measure_input_pipeline,
    "gpu_counts": count_gpu_operations,
    "torch_backend": check_torch_backend,
}


def run_row(name: str, options: argparse.Namespace) -> Measurements:
    """Return the stored form of a row. If the row fails, it has an `error` and no figures."""
    print(f"Measuring {name}", file=sys.stderr)
    start_time = time.perf_counter()
    try:
        figures, measurements = ROWS[name](options)
        row: Measurements = {"figures": list(map(asdict, figures)), "measurements": measurements}
    except Exception:
        row = {"figures": [], "error": traceback.format_exc()}
        print(row["error"], file=sys.stderr)
    return row | {
        "commit": run_command("git", "describe", "--always", "--dirty").decode().strip(),
        "inputs": "public data" if options.data else "generated",
        "quick": options.quick,
        "wall_seconds": round(time.perf_counter() - start_time),
    }


def list_figures(rows: dict[str, Measurements]) -> list[Figure]:
    return [Figure(**figure) for name in ROWS if name in rows for figure in rows[name]["figures"]]


def format_table(figures: list[Figure]) -> str:
    lines = [f"{'key':24} {'baseline':>12} {'ratio':>7}  working tree"]
    for figure in figures:
        ratio = f"{figure.ratio:.1f}x" if figure.ratio else ""
        lines.append(f"{figure.key:24} {figure.baseline:>12} {ratio:>7}  {figure.current}")
    return "\n".join(lines)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows", nargs="*", choices=ROWS, help="Measure only these rows, and keep the others in the output."
    )
    parser.add_argument("--release", type=Path, required=True, help="The directory of version 0.1.0.")
    parser.add_argument("--python", type=Path, required=True, help="An interpreter that has PyTorch.")
    parser.add_argument("--data", type=Path, help="The directory that contains photos/, sroie/ and textvqa/.")
    parser.add_argument(
        "--quick", action="store_true", help="Compare with 0.1.0 in one round of one request."
    )
    parser.add_argument("--out", type=Path, default=Path("build/bench.json"))
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    rows = json.loads(options.out.read_text())["rows"] if options.rows and options.out.exists() else {}
    with create_temporary_directory() as cache_directory:
        os.environ["SSGN_CACHE_DIR"] = str(cache_directory)  # No result may depend on an earlier run.
        for name in options.rows or ROWS:
            rows[name] = run_row(name, options)
            ratios = {figure.key: figure.ratio for figure in list_figures(rows) if figure.ratio}
            atomic.write_text(options.out, json.dumps({"ratios": ratios, "rows": rows}, indent=1) + "\n")
    print(format_table(list_figures(rows)))
    if failed_names := [name for name, row in rows.items() if "error" in row]:
        sys.exit(f"These rows failed: {' '.join(failed_names)}")


if __name__ == "__main__":
    main()
