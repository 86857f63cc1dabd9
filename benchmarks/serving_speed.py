"""Measure the latency and throughput of `ssgn serve` against the same SavedModel in process.

python -m benchmarks.serving_speed BASE_PATH DATA...
"""

import base64
import json
import queue
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from http.client import HTTPConnection

import numpy as np

from benchmarks.serving_setup import (
    ServerHandle,
    build_argument_parser,
    read_shuffled_examples,
    run_in_threads,
    start_server,
)
from benchmarks.timing import measure_seconds
from data_tfrecord.example import Example
from data_tfrecord.storage.proto import serialize
from serving.bucketing import bucket_by_size, get_example_size
from serving.saved_model.repository import get_latest_version
from serving.saved_model.servable import Servable

CLIENT_COUNT = 32
IN_PROCESS = "in process"
PredictFunction = Callable[[int], object]  # Runs the example at an index.


def format_percentiles(durations: Sequence[float]) -> str:
    """Format the 50th and 99th percentiles of `durations`, which are in seconds, as milliseconds."""
    return "p50 {:.2f} ms, p99 {:.2f} ms".format(*np.percentile(durations, [50, 99]) * 1000)


def create_grpc_clients(
    server: ServerHandle, serialized: list[bytes], stack: ExitStack
) -> list[PredictFunction]:
    """Return `CLIENT_COUNT` gRPC clients for `serialized`, each with a channel that `stack` closes."""
    requests = [server.build_request("serve_examples", {"examples": [data]}) for data in serialized]

    def create_client() -> PredictFunction:
        stub = stack.enter_context(server.open_stub())
        return lambda index: stub.Predict(requests[index], timeout=60)

    return [create_client() for _ in range(CLIENT_COUNT)]


def create_rest_clients(
    server: ServerHandle, serialized: list[bytes], stack: ExitStack
) -> list[PredictFunction]:
    """Return `CLIENT_COUNT` REST clients for `serialized`, each with a connection that `stack` closes."""
    rows = [{"b64": base64.b64encode(data).decode()} for data in serialized]
    bodies = [json.dumps({"signature_name": "serve_examples", "instances": [row]}).encode() for row in rows]

    def post_request(connection: HTTPConnection, index: int) -> object:
        connection.request("POST", f"{server.model_path}:predict", bodies[index])
        return json.load(connection.getresponse())["predictions"]

    def post_with_reconnect(connection: HTTPConnection, index: int) -> object:
        try:
            return post_request(connection, index)
        except ConnectionError:  # The server closes a connection that is idle between rounds.
            connection.close()
            return post_request(connection, index)

    connections = [closing(HTTPConnection(server.rest_address)) for _ in range(CLIENT_COUNT)]
    return [partial(post_with_reconnect, stack.enter_context(connection)) for connection in connections]


def print_sequential_latencies(clients: dict[str, PredictFunction], example_count: int) -> None:
    """Print the latency percentiles of each of `clients`, with one request in progress at a time.

    The clients alternate every 50 examples, so that a change in the machine's speed affects all equally.
    Each starts at a different example, because oneDNN caches a kernel per shape, which favours later clients.
    """
    durations = {name: [0.0] * example_count for name in clients}
    for start in range(0, example_count, 50):
        for client_index, (name, predict) in enumerate(clients.items()):
            for step in range(start, min(start + 50, example_count)):
                index = (step + client_index * example_count // len(clients)) % example_count
                durations[name][index] = measure_seconds(partial(predict, index))
    for name, values in durations.items():
        overhead_ms = np.median(np.subtract(values, durations[IN_PROCESS])) * 1000
        print(f"one request, {name}: {format_percentiles(values)}; median overhead {overhead_ms:.2f} ms")


def run_concurrent_clients(
    clients: list[PredictFunction], example_count: int, durations: list[float]
) -> None:
    """Distribute `example_count` requests among `clients`, and append each latency to `durations`."""
    indices: queue.SimpleQueue[int] = queue.SimpleQueue()
    for index in range(example_count):
        indices.put(index)

    def run_client(client_index: int) -> None:
        with suppress(queue.Empty):
            while True:
                durations.append(measure_seconds(partial(clients[client_index], indices.get_nowait())))

    run_in_threads(len(clients), run_client)


def build_in_process_workload(
    model: Servable, examples: list[Example], batch_size: int
) -> Callable[[], object]:
    """Return a function that runs `model` on `examples`, serialized and bucketed by size in advance."""
    buckets = bucket_by_size([get_example_size(example) for example in examples], batch_size)
    batches = [{"examples": [serialize(examples[index]) for index in indices]} for indices in buckets]
    return lambda: [model.run("serve_examples", batch) for batch in batches]


def measure_workload(
    workload: Callable[[], object], example_count: int, server: ServerHandle
) -> tuple[float, float, float]:
    """Return examples per second, and CPU milliseconds per example in this process and in the server."""

    def get_cpu_seconds() -> list[float]:
        return [time.process_time(), server.fetch_metrics()["process_cpu_seconds_total"]]

    initial_cpu_seconds, duration = get_cpu_seconds(), measure_seconds(workload)
    local_cpu_ms, server_cpu_ms = np.subtract(get_cpu_seconds(), initial_cpu_seconds) * 1000 / example_count
    return example_count / duration, local_cpu_ms, server_cpu_ms


def main() -> None:
    """Print the latency, throughput and CPU time of gRPC, REST and in-process calls."""
    parser = build_argument_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    examples = read_shuffled_examples(arguments.data)
    serialized = [serialize(example) for example in examples]
    model = Servable(get_latest_version(arguments.base_path))
    with start_server(arguments.base_path) as server, ExitStack() as stack:
        client_pools = {
            "gRPC": create_grpc_clients(server, serialized, stack),
            "REST": create_rest_clients(server, serialized, stack),
        }
        clients: dict[str, PredictFunction] = {
            IN_PROCESS: lambda index: model.run("serve_examples", {"examples": [serialized[index]]})
        }
        clients |= {name: pool[0] for name, pool in client_pools.items()}
        for predict in clients.values():
            predict(0)
        print_sequential_latencies(clients, len(examples))

        durations: dict[str, list[float]] = {name: [] for name in client_pools}
        local_workloads = {
            f"{IN_PROCESS}, batches of {size}": build_in_process_workload(model, examples, size)
            for size in (16, 32, 64)
        }
        workloads = local_workloads | {
            name: partial(run_concurrent_clients, pool, len(examples), durations[name])
            for name, pool in client_pools.items()
        }
        rounds = [
            [measure_workload(workload, len(examples), server) for workload in workloads.values()]
            for _ in range(arguments.rounds)
        ]
    results = dict(zip(workloads, np.median(rounds, axis=0), strict=True))
    best_local_rate = max(results[name][0] for name in local_workloads)
    for name, (rate, local_cpu_ms, server_cpu_ms) in results.items():
        print(f"{name}: {rate:.0f} examples/s, {rate / best_local_rate:.0%} of the best rate in process")
        if name in client_pools:
            print(f"  {CLIENT_COUNT} clients: {format_percentiles(durations[name])}")
            print(f"  CPU time per example: server {server_cpu_ms:.2f} ms, clients {local_cpu_ms:.2f} ms")
        else:
            print(f"  CPU time per example: {local_cpu_ms:.2f} ms")


if __name__ == "__main__":
    main()
