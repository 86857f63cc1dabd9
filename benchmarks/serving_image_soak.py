"""Post images from 16 clients across a version change. Exits with 1 unless every response is correct or 503.

python -m benchmarks.serving_image_soak FIRST_EXPORT SECOND_EXPORT [--seconds 300]

The two exports should have different weights. A response is correct if it equals the prediction that the
version which it names makes in this process.
"""

import argparse
import io
import json
import math
import random
import shutil
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw
from urllib3 import encode_multipart_formdata

from benchmarks.serving_setup import ServerHandle, run_in_threads, start_server
from data_tfrecord.storage.temporary import create_temporary_directory
from serving.saved_model.repository import get_latest_version, publish_version
from ssgn_tf.pipeline import Prediction, load_pipeline

CLIENT_COUNT = 16
IMAGE_COUNT = 4
MEMORY_SAMPLE_COUNT = 10
RETRY_DELAY = 1.0
QUESTIONS = ["what is the total?", "what is the date?"]


def render_receipt(seed: int) -> bytes:
    """Return a PNG of a receipt whose date and total are determined by `seed`."""
    rng = random.Random(seed)
    image = Image.new("RGB", (360, 140), "white")
    text = f"Date {rng.randint(10, 28)}/03/2024\nTotal {rng.randint(10, 99)}.{rng.randint(10, 99)}"
    ImageDraw.Draw(image).multiline_text((20, 20), text, "black", font_size=30, spacing=24)
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()


def matches_prediction(actual: dict[str, Any], expected: Prediction) -> bool:
    """Return whether the JSON prediction `actual` has the answer, confidence and boxes of `expected`."""
    return (
        (actual["question"], actual["answer"], actual["error"]) == (expected.question, expected.answer, "")
        and math.isclose(actual["confidence"], expected.confidence, abs_tol=1e-4)
        and [word["box"] for word in actual["words"]] == [list(word.box) for word in expected.words]
    )


def post_image(server: ServerHandle, image: bytes, expected: dict[int, list[Prediction]]) -> str:
    """Return the outcome of one request. `expected` has the predictions of each version."""
    # The decoder ignores trailing bytes. They make each file unique, so that the OCR cache always misses.
    upload = ("receipt.png", image + random.randbytes(16))
    form = encode_multipart_formdata([("file", upload), *(("question", text) for text in QUESTIONS)])
    try:
        status, body = server.send_http_request(f"{server.model_path}:answer", *form)
    except OSError as error:
        return f"failed ({error})"
    if status != 200:
        return "rejected with 503" if status == 503 else f"failed ({status}: {body!r})"
    response = json.loads(body)
    pairs = zip(response["predictions"], expected[response["version"]], strict=True)
    if not all(matches_prediction(*pair) for pair in pairs):
        return f"failed (incorrect response: {response})"
    return f"correct, version {response['version']}"


def main() -> None:
    """Run the clients, publish the second version, and print the outcomes and the server's resource usage."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exports", type=Path, nargs=2, help="base paths")
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--niceness", type=int, default=0, help="the niceness of the server process")
    arguments = parser.parse_args()
    version_directories = [get_latest_version(base_path) for base_path in arguments.exports]
    images = [render_receipt(seed) for seed in range(IMAGE_COUNT)]
    pipelines = dict(enumerate(map(load_pipeline, version_directories), 1))
    expected = [
        {number: pipeline(image, QUESTIONS) for number, pipeline in pipelines.items()} for image in images
    ]
    for number in pipelines:
        answers = [(item.answer, round(item.confidence, 3)) for row in expected for item in row[number]]
        print(f"version {number} answers in process: {answers}", flush=True)

    with create_temporary_directory() as directory:
        base_path = directory / "model"
        publish_version(base_path, partial(shutil.copytree, version_directories[0]))
        with start_server(base_path, arguments.niceness) as server, ThreadPoolExecutor(1) as executor:
            deadline = time.monotonic() + arguments.seconds

            def run_client(client_index: int) -> Counter[str]:
                rng, outcomes = random.Random(client_index), Counter[str]()
                while time.monotonic() < deadline:
                    index = rng.randrange(IMAGE_COUNT)
                    outcome = post_image(server, images[index], expected[index])
                    outcomes[outcome] += 1
                    time.sleep(0 if outcome.startswith("correct") else RETRY_DELAY)
                return outcomes

            future = executor.submit(run_in_threads, CLIENT_COUNT, run_client)
            memory_samples = []
            for sample_index in range(MEMORY_SAMPLE_COUNT):
                if sample_index == MEMORY_SAMPLE_COUNT // 3:
                    publish_version(base_path, partial(shutil.copytree, version_directories[1]))
                time.sleep(arguments.seconds / MEMORY_SAMPLE_COUNT)
                memory_samples.append(round(server.fetch_metrics()["process_resident_memory_bytes"] / 2**20))
            outcomes = sum(future.result(), Counter[str]())
            print(f"{outcomes.total():,} requests: {dict(outcomes)}")
            print(f"server memory in MiB: {memory_samples}, peak {server.read_peak_memory_mib()}")
            print(f"server CPU time: {server.fetch_metrics()['process_cpu_seconds_total']:.0f} s")
    has_failure = any(outcome.startswith("failed") for outcome in outcomes)
    sys.exit(has_failure or not all(outcomes[f"correct, version {number}"] for number in pipelines))


if __name__ == "__main__":
    main()
