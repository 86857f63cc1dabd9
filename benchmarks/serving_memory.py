"""Send the most expensive requests within the limits, one at a time and then concurrently.

python -m benchmarks.serving_memory BASE_PATH [JSON_BODY...] [--filter TEXT]

Prints the outcome, latency and server CPU time of each request, and the server's peak memory so far. Exits
with 1 if the peak reaches 3 GiB, a rejection takes a second of server CPU time, or the 3,000-word page is not
answered. It requires Linux.
"""

import argparse
import itertools
import json
import random
import string
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, NamedTuple

import grpc
import numpy as np
from tensorflow.core.example.example_pb2 import Example
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse

from benchmarks.serving_setup import ServerHandle, run_in_threads, start_server
from data_tfrecord.limits import MAX_OBJECTS, MAX_WORDS
from serving.protocol import limits

MEMORY_LIMIT_MIB = 3 * 1024
REJECTION_LIMIT_SECONDS = 1.0
BURST_CLIENT_COUNT = 16
BURST_INTERVAL_SECONDS = 30
BASELINE_CASE_NAME = "3,000-word page"
ANSWERED = "answered"
_PAGE_SIZE = [2480, 3508]
_WORDS = ("total", "price", "invoice", "date", "of", "the", "1250", "amount")
_MAX_PAYLOAD_BYTES = limits.MAX_REQUEST_BYTES - 4096

InputRow = dict[str, Any]


class RequestCase(NamedTuple):
    """A named request, whose `body` is serialized for `protocol`: "gRPC" or "REST"."""

    name: str
    protocol: str
    body: bytes


def build_row(
    texts: Sequence[str], question: str = "what is the total?", *, is_overlapping: bool = False
) -> InputRow:
    """Return a row with `texts` in a page-sized grid, or at 1-pixel offsets if `is_overlapping`."""
    line, column = np.divmod(np.arange(len(texts)), 36)
    x, y = (column, line) if is_overlapping else (68 * column, 30 * line)
    return {
        "question": question,
        "image_size": _PAGE_SIZE,
        "ocr_text": list(texts),
        "ocr_boxes": np.stack([x, y, x + 60.0, y + 22.0], 1).tolist(),
        "ocr_count": len(texts),
        "object_labels": [""],
        "object_boxes": [[0.0] * 4],
        "object_count": 0,
    }


def generate_words(word_count: int) -> list[str]:
    """Return `word_count` words by cycling through `_WORDS`."""
    return list(itertools.islice(itertools.cycle(_WORDS), word_count))


def generate_random_words(word_count: int) -> list[str]:
    """Return `word_count` random words that each have the maximum number of WordPiece tokens."""
    rng = random.Random(0)
    return ["".join(rng.choices(string.ascii_lowercase, k=15)) for _ in range(word_count)]


def add_objects(row: InputRow) -> InputRow:
    """Return a copy of `row` with `MAX_OBJECTS` objects."""
    objects = build_row(generate_random_words(MAX_OBJECTS))
    return row | {
        "object_labels": objects["ocr_text"],
        "object_boxes": objects["ocr_boxes"],
        "object_count": MAX_OBJECTS,
    }


def iter_model_requests() -> Iterator[tuple[str, str, list[InputRow]]]:
    """Yield the name, signature and rows of the requests that are expensive in the graph."""
    page_words, long_question = generate_words(3000), "is " * 500
    paragraph = build_row([" ".join(generate_words(4000))]) | {"ocr_boxes": [[100.0, 100.0, 2380.0, 3400.0]]}
    rows_by_name = {
        BASELINE_CASE_NAME: [build_row(page_words)],
        "4,000 words in one entry": [paragraph],
        "500-token question, 3,000 words": [build_row(page_words, long_question)],
        "500-token question, 64 small rows": [build_row(page_words[:20], long_question)] * 64,
        "500-token question, 64 large rows": [build_row(page_words, long_question)] * 64,
        "20,000-word question, 3,000 words": [build_row(page_words, "is " * 20_000)],
        "4,096 overlapping words": [build_row(generate_words(MAX_WORDS), is_overlapping=True)],
        "1,570 overlapping words": [build_row(generate_words(1570), is_overlapping=True)],
        "4,096 words, 1,024 objects": [add_objects(build_row(generate_words(MAX_WORDS)))],
        "4,096 words of 4 tokens": [build_row(["qzxqj"] * MAX_WORDS)],
        "4,096 words of 8 tokens": [build_row(generate_random_words(MAX_WORDS))],
        "2,500 words of 8 tokens, 1,024 objects": [add_objects(build_row(generate_random_words(2500)))],
        "1 MiB of one-letter words": [build_row(["a " * 32_000] * 16)],
    }
    for name, rows in rows_by_name.items():
        yield name, "serving_default", rows
    largest_row = build_row(generate_words(MAX_WORDS))
    yield "explain, 4,096 words", "explain", [largest_row]
    yield "explain, 1,600 words", "explain", [build_row(page_words[:1600])]
    yield (
        "explain, 1 large and 63 small rows",
        "explain",
        [largest_row, *[largest_row | {"ocr_count": 5}] * 63],
    )


def iter_grpc_decoding_requests(server: ServerHandle) -> Iterator[tuple[str, bytes]]:
    """Yield the name and message of the gRPC requests that are expensive to decode."""
    columns = {name: [value] for name, value in build_row(["total"]).items()}

    def build_repeated_value_request(name: str, value: object, shape: list[int]) -> bytes:
        request = server.build_request("", columns | {name: np.full([1] * len(shape), value).tolist()})
        for dim, size in zip(request.inputs[name].tensor_shape.dim, shape, strict=True):
            dim.size = size
        return request.SerializeToString()

    def build_examples_request(examples: list[bytes]) -> bytes:
        return server.build_request("serve_examples", {"examples": examples}).SerializeToString()

    yield "repeated 64 KiB string", build_repeated_value_request("ocr_text", "a " * 2**15, [1, 2**18])
    yield "repeated box", build_repeated_value_request("ocr_boxes", 1.0, [1, 4_000_000, 4])
    oversized_boxes = np.zeros((1, _MAX_PAYLOAD_BYTES // 16, 4), np.float32)
    yield (
        "64 MiB of boxes",
        server.build_request("", columns | {"ocr_boxes": oversized_boxes}).SerializeToString(),
    )
    long_texts = [[b"a " * 2**15] * 1023]
    yield "64 MiB of text", server.build_request("", columns | {"ocr_text": long_texts}).SerializeToString()
    # Concatenated messages are merged, which repeats their repeated fields.
    yield (
        "empty output names",
        PredictRequest(output_filter=[""]).SerializeToString() * (_MAX_PAYLOAD_BYTES // 2),
    )
    for count in (limits.MAX_REQUEST_ENTRIES - 1000, 30_000_000):
        example = Example(features={"feature": {"question": {"bytes_list": {"value": [b"what?"]}}}})
        small_example = example.SerializeToString()
        example.features.feature["ocr_text"].bytes_list.MergeFromString(b"\x0a\x00" * count)
        examples = [example.SerializeToString(), *[small_example] * 63]
        yield f"tf.Example with {count:,} empty words", build_examples_request(examples)


def iter_rest_decoding_requests() -> Iterator[tuple[str, bytes]]:
    """Yield the name and body of the REST requests that are expensive to decode."""
    row = build_row(["total"])

    def build_body(name: str, item: str, count: int) -> bytes:
        values = "[" + ",".join([item] * count) + "]"
        return json.dumps({"instances": [row | {name: "VALUES"}]}).replace('"VALUES"', values).encode()

    yield "64 MiB of empty lists", build_body("ocr_boxes", "[]", _MAX_PAYLOAD_BYTES // 3)
    yield "490,000 boxes", build_body("ocr_boxes", "[0.5,0.5,1.5,1.5]", 490_000)
    yield "1,990,000 numbers", build_body("ocr_boxes", "0.1234567890123", 1_990_000)
    yield "790,000 objects", build_body("ocr_boxes", "{}", 790_000)
    yield "790,000 strings", build_body("ocr_text", '"total"', 790_000)
    yield (
        "64 MiB of text with emoji",
        build_body("ocr_text", '"\N{GRINNING FACE}' + "a " * 32_000 + '"', 1040),
    )


def build_cases(server: ServerHandle, json_paths: list[Path]) -> list[RequestCase]:
    """Return a REST case for each file in `json_paths`, followed by the generated cases."""
    cases = [RequestCase(path.name, "REST", path.read_bytes()) for path in json_paths]
    for name, signature_name, rows in iter_model_requests():
        columns = {key: [row[key] for row in rows] for key in rows[0]}
        cases += [
            RequestCase(name, "gRPC", server.build_request(signature_name, columns).SerializeToString()),
            RequestCase(
                name, "REST", json.dumps({"signature_name": signature_name, "inputs": columns}).encode()
            ),
        ]
    cases += [RequestCase(name, "gRPC", body) for name, body in iter_grpc_decoding_requests(server)]
    return cases + [RequestCase(name, "REST", body) for name, body in iter_rest_decoding_requests()]


def build_barrier_case(server: ServerHandle, signature_name: str = "") -> RequestCase:
    """Return a cheap request that waits in the queue of large requests."""
    columns = {name: [value] for name, value in (build_row(generate_words(2000)) | {"ocr_count": 1}).items()}
    return RequestCase("barrier", "gRPC", server.build_request(signature_name, columns).SerializeToString())


def send_case(server: ServerHandle, case: RequestCase) -> str:
    """Return `ANSWERED`, or the status and message of the rejection of the request or its first row."""
    if case.protocol == "REST":
        status, body = server.send_http_request(f"{server.model_path}:predict", case.body)
        response = json.loads(body)
        if status != 200:
            return f"{status}: {response['error']}"
        error = (
            response["outputs"]["error"][0] if "outputs" in response else response["predictions"][0]["error"]
        )
    else:
        with server.open_channel() as channel:
            try:
                data = channel.unary_unary("/tensorflow.serving.PredictionService/Predict")(
                    case.body, timeout=600
                )
            except grpc.RpcError as rpc_error:
                return f"{rpc_error.code().name}: {rpc_error.details()}"
        error = PredictResponse.FromString(data).outputs["error"].string_val[0].decode()
    return f"row error: {error}" if error else ANSWERED


def run_sequentially(server: ServerHandle, cases: list[RequestCase]) -> list[str]:
    """Print the measurements of each case, and return a description of each failed check."""
    failures = []
    for case in cases:
        initial_cpu_seconds, start_time = (
            server.fetch_metrics()["process_cpu_seconds_total"],
            time.monotonic(),
        )
        outcome = send_case(server, case)
        duration = time.monotonic() - start_time
        has_timed_out = outcome.startswith("504")
        if has_timed_out:
            # The batch is still running. The barrier request returns only after the batch has finished.
            send_case(server, build_barrier_case(server))
        cpu_seconds = server.fetch_metrics()["process_cpu_seconds_total"] - initial_cpu_seconds
        label = f"{case.name}, {case.protocol}"
        measurements = (
            f"{duration:6.2f} s, CPU {cpu_seconds:5.2f} s, peak {server.read_peak_memory_mib():4} MiB"
        )
        print(f"{label:46} {measurements}  {outcome[:70]}", flush=True)
        is_slow_rejection = not has_timed_out and cpu_seconds >= REJECTION_LIMIT_SECONDS
        if outcome != ANSWERED and (case.name == BASELINE_CASE_NAME or is_slow_rejection):
            failures.append(f"{label} was rejected after {cpu_seconds:.2f} s of CPU time")
    return failures


def run_concurrently(server: ServerHandle, label: str, cases: list[RequestCase]) -> None:
    """Send each of `cases` from its own thread, and print the outcome counts and the peak memory."""
    outcomes = run_in_threads(len(cases), lambda index: send_case(server, cases[index]).partition(":")[0])
    print(f"{label}: {dict(Counter(outcomes))}, peak {server.read_peak_memory_mib()} MiB", flush=True)


def main() -> None:
    """Run the cases sequentially and then concurrently, and exit with 1 if a check fails."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base_path", type=Path, help="an export whose model requires no feature tensors")
    parser.add_argument("json_paths", type=Path, nargs="*", help="additional REST request bodies")
    parser.add_argument("--filter", default="", help="run only the cases whose name contains this text")
    arguments = parser.parse_args()
    with start_server(arguments.base_path) as server:
        print(f"after startup: peak {server.read_peak_memory_mib()} MiB", flush=True)
        cases = [case for case in build_cases(server, arguments.json_paths) if arguments.filter in case.name]
        send_case(server, build_barrier_case(server, "explain"))  # The first call optimizes the graph.
        failures = run_sequentially(server, cases)
        # Each case runs once, on alternating protocols, because the graph costs the same on both.
        groups = [list(group) for _, group in itertools.groupby(cases, lambda case: case.name)]
        distinct_cases = [group[index % len(group)] for index, group in enumerate(groups)]
        largest_cases = itertools.cycle(
            case for case in cases if len(case.body) > limits.MAX_REQUEST_BYTES // 2
        )
        burst_cases = list(itertools.islice(largest_cases, BURST_CLIENT_COUNT))
        with ThreadPoolExecutor(1) as executor:
            future = executor.submit(run_concurrently, server, "all cases concurrently", distinct_cases)
            # Repeat the bursts, so that they overlap with the graph's execution of the expensive rows.
            while burst_cases and not wait([future], BURST_INTERVAL_SECONDS).done:
                run_concurrently(server, f"burst of {len(burst_cases)} requests of about 64 MiB", burst_cases)
            future.result()
        if (peak_mib := server.read_peak_memory_mib()) >= MEMORY_LIMIT_MIB:
            failures.append(f"the peak memory was {peak_mib} MiB")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
