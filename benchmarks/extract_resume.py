"""Runs `ssgn extract` on generated files, kills it midway, repeats it, and checks the rows and the memory.

python -m benchmarks.extract_resume [--files 1000]

It reads the resident memory from /proc, so it requires Linux.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from benchmarks.text_pdf import build_text_pdf
from data_tfrecord.fields import from_mapping
from data_tfrecord.records import write_records
from data_tfrecord.storage.temporary import create_temporary_directory
from ssgn_tf.config_files import load_ssgn_config
from ssgn_tf.tasks import SSGN

_OUTPUT_NAME = "fields.jsonl"
_FILES_PER_IMAGE = 20
_MEMORY_SAMPLE_COUNT = 10
_TRAINING_STEPS = 40
_MODEL_OVERRIDES = (
    "inputs.detect_objects=false",
    "graph.stages=[[tsg]]",
    "network={width: 16, heads: 2, encoder_layers: 0, decoder_layers: 1}",
    "answers.copy_only=true",
    "train={batch_size: 8, learning_rate: 0.01}",
)


def write_files(directory: Path, file_count: int) -> dict[str, str]:
    """Write PDFs and images that each show a unique number, and return the number of each file."""
    (directory / "scans").mkdir()
    numbers = {}
    for index in range(file_count):
        is_image = index % _FILES_PER_IMAGE == 0
        filename, number = f"scans/{index:06}.{'png' if is_image else 'pdf'}", str(50_000 + index)
        if is_image:
            image = Image.new("RGB", (320, 120), "white")
            ImageDraw.Draw(image).text((30, 35), f"Total {number}", "black", ImageFont.load_default(40))
            image.save(directory / filename)
        else:
            (directory / filename).write_bytes(build_text_pdf([f"Total {number}"]))
        numbers[filename] = number
    return numbers


def train_model(directory: Path) -> None:
    """Save a tiny model that copies the word after "Total" as model.keras."""
    rows = (
        {
            "question": "what is the total?",
            "answer": str(index),
            "width": 320,
            "height": 120 + 10 * index,
            "ocr": [
                {"text": "Total", "box": [30, 40, 100, 80]},
                {"text": str(index), "box": [110, 40, 160 + 2 * index, 80]},
            ],
        }
        for index in range(40)
    )
    records = write_records(map(from_mapping, rows), directory / "records")
    model = SSGN.for_data(load_ssgn_config("demo", _MODEL_OVERRIDES, _TRAINING_STEPS), records.examples)
    model.compile()
    model.fit(model.dataset([records]), shuffle=False, verbose=0)
    model.save(directory / "model.keras")


def run_extraction(directory: Path, sample_interval: int, kill_count: int | None) -> None:
    """Run the command on a pseudo-terminal, and follow its progress bar.

    Args:
        directory: The working directory.
        sample_interval: The number of files between two samples of the resident memory.
        kill_count: The number of files after which the process gets SIGKILL, if any.
    """
    command = [str(Path(sys.executable).with_name("ssgn")), "extract", "model.keras", "scans"]
    command += ["--field", "total", "--out", _OUTPUT_NAME]
    reader_descriptor, terminal_descriptor = os.openpty()
    termios.tcsetwinsize(terminal_descriptor, (24, 120))
    samples: dict[int, tuple[int, int]] = {}
    with (
        subprocess.Popen(command, cwd=directory, stderr=terminal_descriptor) as process,
        os.fdopen(reader_descriptor, encoding="utf-8") as terminal,
        suppress(OSError),  # Reading fails with EIO once the process has exited.
    ):
        os.close(terminal_descriptor)
        for line in terminal:
            if not (progress := re.match(r"Extracting.* (\d+)/\d+", line)):
                print(line if line.strip() else "", end="")
                continue
            done_count = int(progress[1])
            if rss_match := re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                samples[(done_count - 1) // sample_interval] = done_count, int(rss_match[1]) // 1024
            if kill_count is not None and done_count >= kill_count:
                process.kill()
                print(f"Killed after {done_count:,} files")
                break
    if process.returncode > 0:
        sys.exit(f"ssgn extract exited with status {process.returncode}")
    print(f"Resident MiB by file count: {dict(samples.values())}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1000, help="The number of files to generate.")
    file_count = parser.parse_args().files
    with create_temporary_directory() as directory:
        numbers = write_files(directory, file_count)
        train_model(directory)
        for kill_count in (file_count // 2, None):
            run_extraction(directory, max(file_count // _MEMORY_SAMPLE_COUNT, 1), kill_count)
        rows = list(map(json.loads, (directory / _OUTPUT_NAME).read_text().splitlines()))
        stale_count = len(list(directory.glob(".partial-*")))
    filenames = [row["file"] for row in rows]
    mismatch_count = sum(row["total"] != numbers[row["file"]] for row in rows)
    print(
        f"{len(rows):,} rows: {len(numbers.keys() - filenames)} lost, {len(rows) - len(set(filenames))} "
        f"repeated, {mismatch_count} with an incorrect value; {stale_count} temporary directories remain"
    )
    if filenames != list(numbers) or mismatch_count:
        sys.exit("the output does not match the input files")


if __name__ == "__main__":
    main()
