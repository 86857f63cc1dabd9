"""Times the same work in version 0.1.0 with `small` and in the working tree with `default`.

Each workload is a generator that runs one round of a version at each `next`. Its first round is the warm-up.
"""

import csv
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Any, TypedDict

from benchmarks.generated_inputs import generate_receipt_questions, write_photos, write_scans
from benchmarks.timing import measure_seconds, run_command
from data_tfrecord.documents import get_field_question
from data_tfrecord.storage.temporary import create_temporary_directory
from data_tfrecord.synthetic.scenes import scenes

_SCAN_FIELDS = ("company", "date", "address", "total")
_PHOTO_QUESTION = "what does the sign say?"
_WORKER_PATH = Path(__file__).with_name("comparison_worker.py")


class RoundResult(TypedDict):
    seconds: float
    answers: list[str]


type RoundResults = Generator[RoundResult]


@dataclass(frozen=True)
class Version:
    """An installation of ssgn-tf, with the MODEL that answers and the config that trains."""

    bin_directory: Path
    model: str
    config_name: str
    is_release: bool

    @property
    def environment(self) -> dict[str, str]:
        """Overrides that let the warm-up write bytecode, and hide the working tree from the release."""
        return {"PYTHONDONTWRITEBYTECODE": ""} | ({"PYTHONPATH": ""} if self.is_release else {})

    def measure_command(self, *arguments: object) -> tuple[float, str]:
        """Run `ssgn` in a new process. Return the wall time and stdout."""
        outputs = []
        command = self.bin_directory / "ssgn", *arguments
        seconds = measure_seconds(lambda: outputs.append(run_command(*command, **self.environment)))
        return seconds, outputs[0].decode()


@dataclass(frozen=True)
class Workload:
    """The size and the inputs of a comparison.

    Attributes:
        round_count: The number of timed rounds.
        request_count: The number of scans, requests or pages in a round.
        data_directory: The directory that contains `sroie/scans` and `photos`, or None to generate images.
    """

    round_count: int
    request_count: int = 1
    data_directory: Path | None = None

    def list_images(
        self, subdirectory: str, write_images: Callable[[Path, int], list[Path]], output_directory: Path
    ) -> list[Sequence[Path]]:
        """Return one image for the warm-up, then the images of each round. No image is repeated."""
        image_count = 1 + self.round_count * self.request_count
        if self.data_directory is None:
            paths = write_images(output_directory, image_count)
        else:
            paths = sorted((self.data_directory / subdirectory).resolve().glob("*.jpg"))[:image_count]
        if len(paths) < image_count:
            raise FileNotFoundError(
                f"Expected {image_count} JPEG files in {subdirectory}. Found {len(paths)}."
            )
        return [paths[:1], *batched(paths[1:], self.request_count, strict=True)]

    def generate_receipts(self) -> list[Sequence[list[dict[str, Any]]]]:
        """Return the receipts of the warm-up and of each round. A receipt is a list of eight examples."""
        seeds = range((1 + self.round_count) * self.request_count)
        return list(batched(map(generate_receipt_questions, seeds), self.request_count, strict=True))


type RunRounds = Callable[[Version, Workload, Path], RoundResults]


def compare_versions(run_rounds: RunRounds, workload: Workload, release_directory: Path) -> dict[str, Any]:
    """Warm up both versions, and then alternate between their rounds.

    Args:
        run_rounds: One of the workloads of this module. Its last argument is an empty directory.
        workload: The size and the inputs.
        release_directory: The directory in which `make bench` installed and exported version 0.1.0.

    Returns:
        For `release` and for `current`, the median of the rounds in seconds, and each round's result.
    """
    release = Version(release_directory / "env" / "bin", str(release_directory / "small"), "small", True)
    current = Version(Path(sys.executable).parent, "default", "default", False)
    with (
        create_temporary_directory() as release_output_directory,
        create_temporary_directory() as current_output_directory,
        closing(run_rounds(release, workload, release_output_directory)) as release_rounds,
        closing(run_rounds(current, workload, current_output_directory)) as current_rounds,
    ):
        with ThreadPoolExecutor(2) as executor:
            list(executor.map(next, (release_rounds, current_rounds)))
        pairs = [(next(release_rounds), next(current_rounds)) for _ in range(workload.round_count)]
    return {
        name: {"seconds": statistics.median(result["seconds"] for result in results), "rounds": results}
        for name, results in zip(("release", "current"), zip(*pairs, strict=True), strict=True)
    }


def extract_scans(version: Version, workload: Workload, directory: Path) -> RoundResults:
    """Time a whole command that reads four fields from each scan in a directory."""
    for index, paths in enumerate(workload.list_images("sroie/scans", write_scans, directory)):
        scan_directory = directory / f"round-{index}"
        scan_directory.mkdir()
        scan_paths = [shutil.copy(path, scan_directory) for path in paths]
        if version.is_release:
            questions_path, output_path = directory / "questions.csv", directory / f"answers-{index}.json"
            with questions_path.open("w", newline="") as file:
                rows = [(path, get_field_question(name)) for path in scan_paths for name in _SCAN_FIELDS]
                csv.writer(file).writerows([("image", "question"), *rows])
            seconds, _ = version.measure_command(
                "predict", version.model, questions_path, "--out", output_path
            )
            answers = [row["answer"] for row in json.loads(output_path.read_text())]
        else:
            output_path = directory / f"fields-{index}.csv"
            options = [f"--field={name}" for name in _SCAN_FIELDS]
            seconds, _ = version.measure_command(
                "extract", version.model, scan_directory, *options, "--out", output_path
            )
            with output_path.open(encoding="utf-8-sig", newline="") as file:
                answers = [row[name] for row in csv.DictReader(file) for name in _SCAN_FIELDS]
        yield RoundResult(seconds=seconds, answers=answers)


def ask_first_question(version: Version, workload: Workload, directory: Path) -> RoundResults:
    """Time a whole `ssgn ask` command on one scan."""
    for (path,) in workload.list_images("sroie/scans", write_scans, directory):
        seconds, output = version.measure_command("ask", version.model, path, get_field_question("total"))
        yield RoundResult(seconds=seconds, answers=output.splitlines()[:1])


def answer_photos(version: Version, workload: Workload, directory: Path) -> RoundResults:
    """Time one question about a street photo, from its file, with the models already loaded."""
    rounds = [
        [{"image": str(path), "question": _PHOTO_QUESTION} for path in paths]
        for paths in workload.list_images("photos", write_photos, directory)
    ]
    job_name = "answer_photos_in_release" if version.is_release else "answer_photos"
    yield from _run_worker(version, job_name, version.model, rounds, directory)


def answer_over_grpc(version: Version, workload: Workload, directory: Path) -> RoundResults:
    """Time single requests from `Client` to `ssgn serve`, each with one question about a few words."""
    from benchmarks.serving_setup import start_server

    rounds = [list(scenes(workload.request_count, seed)) for seed in range(1 + workload.round_count)]
    with start_server(
        Path(version.model), niceness=0, bin_directory=version.bin_directory, **version.environment
    ) as server:
        url = f"grpc://{server.grpc_address}/{server.name}"
        yield from _run_worker(version, "answer_over_grpc", url, rounds, directory)


def answer_fields(version: Version, workload: Workload, directory: Path) -> RoundResults:
    """Time eight questions about the words of one receipt, with the model already loaded."""
    job_name = "answer_fields_in_release" if version.is_release else "answer_fields"
    yield from _run_worker(version, job_name, version.model, workload.generate_receipts(), directory)


def train_fields(version: Version, workload: Workload, directory: Path) -> RoundResults:
    """Time a step of `fit` on receipts that have eight questions each."""
    rounds = [[row for receipt in receipts for row in receipt] for receipts in workload.generate_receipts()]
    yield from _run_worker(version, "train_steps", version.config_name, rounds, directory)


def _run_worker(
    version: Version, job_name: str, model: str, rounds: Sequence[object], directory: Path
) -> RoundResults:
    rounds_path = directory / "rounds.json"
    rounds_path.write_text(json.dumps(rounds))
    command = [version.bin_directory / "python", _WORKER_PATH, job_name, model, rounds_path]
    with (
        tempfile.TemporaryFile("w+") as log_file,
        subprocess.Popen(
            list(map(str, command)),
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log_file,
            env=os.environ | version.environment | {"no_proxy": "127.0.0.1"},
        ) as process,
    ):
        assert process.stdin
        assert process.stdout
        for _ in rounds:
            process.stdin.write(b"\n")
            if not (line := process.stdout.readline()):
                log_file.seek(0)
                raise RuntimeError(f"{job_name} failed under {command[0]}:\n{log_file.read()}")
            yield json.loads(line)
