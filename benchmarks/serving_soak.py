"""Send many tensor requests across version changes, then overload the server and send a 3,000-word page.

python -m benchmarks.serving_soak BASE_PATH DATA... [--requests 50000]
"""

import itertools
import shutil
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import grpc
import numpy as np
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from benchmarks.serving_setup import (
    ServerHandle,
    build_argument_parser,
    build_page,
    read_shuffled_examples,
    run_in_threads,
    start_server,
)
from data_tfrecord.storage.proto import serialize
from data_tfrecord.storage.temporary import create_temporary_directory
from serving.answers import Answer, answer_examples
from serving.protocol.limits import MAX_REQUEST_BYTES
from serving.saved_model.repository import get_latest_version, publish_version
from serving.saved_model.servable import Servable


def copy_version(source: Path, is_corrupt: bool, directory: Path) -> None:
    """Copy the version `source` to `directory`, and reverse the bytes of its weights if `is_corrupt`."""
    shutil.copytree(source, directory)
    if is_corrupt:
        weights_path = next(directory.glob("variables/*.data-*"))
        weights_path.write_bytes(weights_path.read_bytes()[::-1])


def run_soak_test(
    server: ServerHandle,
    base_path: Path,
    requests: list[PredictRequest],
    answers: list[Answer],
    request_count: int,
) -> None:
    """Send `request_count` requests while publishing versions 2 to 5, of which version 4 is corrupt."""
    source, request_counter, lock = get_latest_version(base_path), itertools.count(), threading.Lock()
    is_corrupt_by_request_index = {request_count * stage // 6: stage == 3 for stage in (1, 2, 3, 4)}
    outcomes: Counter[str] = Counter()
    durations, memory_samples = [], []

    def run_client(_: int) -> None:
        with server.open_stub() as stub:
            while (request_index := next(request_counter)) < request_count:
                if (request_index + 1) % (request_count // 12) == 0:
                    memory_samples.append(
                        round(server.fetch_metrics()["process_resident_memory_bytes"] / 1e6)
                    )
                if request_index in is_corrupt_by_request_index:
                    publish_version(
                        base_path, partial(copy_version, source, is_corrupt_by_request_index[request_index])
                    )
                start_time, index = time.perf_counter(), request_index % len(requests)
                outcome = check_response(stub, requests[index], answers[index])
                with lock:
                    outcomes[outcome] += 1
                    durations.append(time.perf_counter() - start_time)

    run_in_threads(32, run_client)
    print(f"{outcomes.total():,} requests: {dict(outcomes)}; max latency {max(durations):.2f} s")
    print(f"server memory in MB, after each twelfth of the requests: {memory_samples}")


def check_response(stub: PredictionServiceStub, request: PredictRequest, expected: Answer) -> str:
    """Send `request`, and return "correct" with the version, "incorrect", or "failed" with the status."""
    try:
        response = stub.Predict(request, timeout=60)
    except grpc.RpcError as error:
        return f"failed ({error.code().name})"
    has_expected_answer = response.outputs["answer"].string_val == [expected.answer.encode()]
    has_expected_confidence = abs(response.outputs["confidence"].float_val[0] - expected.confidence) < 1e-4
    return (
        f"correct, version {response.model_spec.version.value}"
        if has_expected_answer and has_expected_confidence
        else "incorrect"
    )


def time_concurrent_calls(stub: PredictionServiceStub, requests: list[PredictRequest]) -> str:
    """Send `requests` concurrently, and return the count and the median latency of each status code."""
    latencies: dict[str, list[float]] = {}
    completion_semaphore = threading.Semaphore(0)

    def record_latency(start_time: float, call: grpc.Future) -> None:
        latencies.setdefault(call.code().name, []).append(time.perf_counter() - start_time)
        completion_semaphore.release()

    calls = []
    for request in requests:
        start_time = time.perf_counter()
        calls.append(stub.Predict.future(request, timeout=120))
        calls[-1].add_done_callback(partial(record_latency, start_time))
    for _ in calls:
        completion_semaphore.acquire()
    return ", ".join(
        f"{len(values)} {code} (median {np.median(values) * 1000:.0f} ms)"
        for code, values in latencies.items()
    )


def main() -> None:
    """Run the soak test and the overload scenarios on a temporary copy of the export."""
    parser = build_argument_parser(__doc__)
    parser.add_argument("--requests", type=int, default=50_000)
    arguments = parser.parse_args()
    examples = read_shuffled_examples(arguments.data)
    model = Servable(get_latest_version(arguments.base_path))
    answers = list(answer_examples(lambda batch: model.run("serve_examples", {"examples": batch}), examples))
    with create_temporary_directory() as directory:
        base_path = directory / "model"
        publish_version(base_path, partial(copy_version, model.path, False))
        with start_server(base_path) as server, server.open_stub() as stub, ThreadPoolExecutor(1) as executor:

            def build_request(*rows: bytes) -> PredictRequest:
                return server.build_request("serve_examples", {"examples": list(rows)})

            requests = [build_request(serialize(example)) for example in examples]
            run_soak_test(server, base_path, requests, answers, arguments.requests)
            print("1,000 concurrent requests:", time_concurrent_calls(stub, (requests * 1000)[:1000]))
            print("too many bytes:", time_concurrent_calls(stub, [build_request(bytes(MAX_REQUEST_BYTES))]))
            print(
                "too many rows:",
                time_concurrent_calls(stub, [build_request(*[serialize(examples[0])] * 1000)]),
            )
            print("32 small requests:", time_concurrent_calls(stub, requests[:32]))
            page_future = executor.submit(
                time_concurrent_calls, stub, [build_request(serialize(build_page(examples, 3000)))]
            )
            time.sleep(0.1)
            print("32 small requests during a 3,000-word page:", time_concurrent_calls(stub, requests[:32]))
            print("3,000-word page:", page_future.result())


if __name__ == "__main__":
    main()
