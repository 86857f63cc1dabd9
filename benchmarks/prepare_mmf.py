"""Speed, peak memory and output size of `ssgn prepare` on generated MMF files of the paper's sizes.

python -m benchmarks.prepare_mmf [--images 500 2000] [--lmdb]
"""

import argparse
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import lmdb
import numpy as np

from data_tfrecord.storage.temporary import create_temporary_directory

OBJECT_COUNT, FEATURE_DIM, MEAN_WORD_COUNT = 100, 2048, 13


def generate_images(image_count: int) -> Iterator[tuple[list[dict[str, Any]], dict[str, Any]]]:
    """Yield each image's imdb entries (1.6 on average, as in TextVQA) and its features by node type."""
    rng = np.random.default_rng(0)

    def sample_boxes(count: int) -> Any:
        return np.sort(rng.random((count, 2, 2), np.float32), 1).reshape(count, 4)

    def sample_words(count: int) -> list[str]:
        return [f"word{word_id}" for word_id in rng.integers(0, 9999, count)]

    for index in range(image_count):
        words = sample_words(rng.poisson(MEAN_WORD_COUNT))
        image = {
            "image_id": f"{index:016x}",
            "feature_path": f"{index:016x}.npy",
            "image_width": 1024,
            "image_height": 768,
            "ocr_tokens": words,
            "ocr_normalized_boxes": sample_boxes(len(words)),
            "obj_normalized_boxes": sample_boxes(OBJECT_COUNT),
        }
        entries = [
            image
            | {"question": f"what is on sign {question_id}?", "question_id": question_id}
            | {"answers": sample_words(10)}
            for question_id in range(2 * index, 2 * index + (2 if index % 5 < 3 else 1))
        ]
        row_counts = {"objects": OBJECT_COUNT, "ocr": len(words)}
        features = {name: rng.random((count, FEATURE_DIM), np.float32) for name, count in row_counts.items()}
        yield entries, features


def write_mmf_files(directory: Path, image_count: int, use_lmdb: bool) -> int:
    """Write `imdb.npy`, `objects/` and `ocr/` into `directory`, and return the number of questions."""
    imdb: list[dict[str, Any]] = [{"version": 1}]
    with ExitStack() as stack:
        databases = {}
        for node_type in ("objects", "ocr"):
            path = directory / node_type
            path.mkdir(parents=True)
            if use_lmdb:
                databases[node_type] = stack.enter_context(lmdb.open(str(path), 1 << 40, sync=False))
        for entries, features in generate_images(image_count):
            # In MMF's files, each question has its own copy of the image's lists.
            imdb += [pickle.loads(pickle.dumps(entry)) for entry in entries]
            for node_type, rows in features.items():
                if use_lmdb:
                    with databases[node_type].begin(write=True) as transaction:
                        transaction.put(entries[0]["image_id"].encode(), pickle.dumps({"features": rows}))
                else:
                    np.save(directory / node_type / entries[0]["feature_path"], rows)
    np.save(directory / "imdb.npy", np.array(imdb, object))
    return len(imdb) - 1


def count_bytes(directory: Path) -> int:
    """Return the total size of the files under `directory`."""
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def measure_prepare(image_count: int, use_lmdb: bool) -> None:
    """Run `ssgn prepare` on `image_count` generated images, and print the measurements."""
    with create_temporary_directory() as directory:
        input_directory, output_directory = directory / "source", directory / "records"
        question_count = write_mmf_files(input_directory, image_count, use_lmdb)
        command: list[str | Path] = [Path(sys.executable).with_name("ssgn"), "prepare"]
        command += [input_directory / "imdb.npy", "--out", output_directory]
        command += [
            "--object-features",
            input_directory / "objects",
            "--ocr-features",
            input_directory / "ocr",
        ]
        start_time = time.perf_counter()
        process = subprocess.Popen(command)
        _, wait_status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start_time
        if wait_status:
            sys.exit(f"ssgn prepare failed with exit status {os.waitstatus_to_exitcode(wait_status)}")
        print(
            f"{image_count} images, {question_count} questions: "
            f"{question_count / seconds:.0f} per second including start-up, "
            f"peak {usage.ru_maxrss / 1024:.0f} MiB, "
            f"{count_bytes(output_directory):,} bytes from {count_bytes(input_directory):,}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[500, 2000])
    parser.add_argument("--lmdb", action="store_true")
    arguments = parser.parse_args()
    for image_count in arguments.images:
        measure_prepare(image_count, arguments.lmdb)


if __name__ == "__main__":
    main()
