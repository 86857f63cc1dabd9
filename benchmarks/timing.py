"""Measurement functions. They use only the standard library, so that the PyTorch baseline can import them."""

import os
import resource
import statistics
import subprocess
import time
from collections.abc import Callable


def run_command(*command: object, **environment: str) -> bytes:
    """Run `command` with the additional `environment` variables, and return its stdout.

    Raises:
        RuntimeError: If the command fails. The message contains its stderr.
    """
    result = subprocess.run(
        list(map(str, command)), capture_output=True, check=False, env=os.environ | environment
    )
    if result.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{result.stderr.decode()}")
    return result.stdout


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the wall time of a call to `function`."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def measure_median_seconds(function: Callable[[], object], repeat_count: int) -> float:
    """Return the median wall time of `repeat_count` calls to `function`, after a warm-up call."""
    function()
    return statistics.median(measure_seconds(function) for _ in range(repeat_count))


def measure_interleaved(round_count: int, **measurements: Callable[[], float]) -> dict[str, float]:
    """Return each measurement's median. They alternate, so that drift in CPU speed affects all equally."""
    rounds = [{name: measure() for name, measure in measurements.items()} for _ in range(round_count)]
    return {name: statistics.median(values[name] for values in rounds) for name in measurements}


def get_peak_memory_mib() -> int:
    """Return the peak resident set size of this process on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
