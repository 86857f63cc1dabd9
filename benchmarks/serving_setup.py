"""Shared code of the serving benchmarks: arguments, examples, and `ssgn serve` in a subprocess."""

import argparse
import os
import random
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import grpc
import numpy as np
import tensorflow as tf
from prometheus_client.parser import text_string_to_metric_families
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from data_tfrecord.example import Example, Regions
from data_tfrecord.readers import read_examples
from serving.server.answer_schema import METRICS_PATH

_CHANNEL_OPTIONS = [
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", -1),
]


def build_argument_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser with the arguments BASE_PATH and DATA."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("base_path", type=Path, help="an export whose model requires no feature tensors")
    parser.add_argument("data", type=Path, nargs="+")
    return parser


def read_shuffled_examples(paths: list[Path]) -> list[Example]:
    """Return the examples of all `paths`, in a reproducible random order."""
    examples = [example for path in paths for example in read_examples([path])]
    random.Random(0).shuffle(examples)
    return examples


def build_page(examples: list[Example], word_count: int) -> Example:
    """Return a page of `word_count` words from `examples`. About 3,000 words fill A4 at 300 dpi."""
    source_words = [word for example in examples for text in example.ocr.texts for word in text.split()]
    texts = tuple(source_words[index % len(source_words)] for index in range(word_count))
    widths = 14 * np.array([min(len(text), 12) for text in texts])
    line_indices, x_offsets = np.divmod(np.cumsum(widths + 14) - widths, 2300)
    boxes = np.stack([x_offsets, 28 * line_indices, x_offsets + widths, 28 * line_indices + 22], 1).astype(
        np.float32
    )
    height = max(3508, int(boxes.max(initial=0)))
    return replace(examples[0], ocr=Regions(texts, boxes), objects=Regions(), width=2480, height=height)


@dataclass(frozen=True)
class ServerHandle:
    """The addresses ("host:port"), model name and process ID of a running `ssgn serve`."""

    grpc_address: str
    rest_address: str
    name: str
    process_id: int

    @property
    def model_path(self) -> str:
        """The URL path of the model."""
        return f"/v1/models/{self.name}"

    def open_channel(self) -> grpc.Channel:
        """Return a channel that has its own connection and no retry policy."""
        return grpc.insecure_channel(self.grpc_address, _CHANNEL_OPTIONS)

    @contextmanager
    def open_stub(self) -> Iterator[PredictionServiceStub]:
        """Yield a stub on a new channel."""
        with self.open_channel() as channel:
            yield PredictionServiceStub(channel)

    def build_request(self, signature_name: str, inputs: Mapping[str, Any]) -> PredictRequest:
        """Build a request with TensorFlow's own tensor encoder."""
        tensors = {name: tf.make_tensor_proto(value) for name, value in inputs.items()}
        model_spec = {"name": self.name, "signature_name": signature_name}
        return PredictRequest(model_spec=model_spec, inputs=tensors)

    def send_http_request(
        self, path: str, body: bytes | None = None, content_type: str = "application/json"
    ) -> tuple[int, bytes]:
        """Send GET, or POST if there is a `body`. Return the status and the response's body."""
        with closing(HTTPConnection(self.rest_address, timeout=600)) as connection:
            connection.request("GET" if body is None else "POST", path, body, {"Content-Type": content_type})
            response = connection.getresponse()
            return response.status, response.read()

    def fetch_metrics(self) -> dict[str, float]:
        """Return the value of each metric that has no labels."""
        families = text_string_to_metric_families(self.send_http_request(METRICS_PATH)[1].decode())
        samples = [sample for family in families for sample in family.samples]
        return {sample.name: sample.value for sample in samples if not sample.labels}

    def read_peak_memory_mib(self) -> int:
        """Return the peak resident memory since the server started. It requires Linux."""
        status = Path(f"/proc/{self.process_id}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) // 1024


@contextmanager
def start_server(
    base_path: Path, niceness: int = 0, bin_directory: Path = Path(sys.executable).parent, **environment: str
) -> Iterator[ServerHandle]:
    """Run `ssgn serve base_path` on free loopback ports, and terminate it on exit."""
    program = str(bin_directory / "ssgn")
    command = ["nice", "-n", str(niceness), program, "serve", str(base_path), "--port=0", "--rest-port=0"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | environment
    ) as process:
        try:
            assert process.stderr
            matches = (re.match(r"(?:gRPC|REST): (\S+)", line) for line in process.stderr)
            addresses = (urlsplit(match[1]).netloc for match in matches if match)
            server = ServerHandle(next(addresses), next(addresses), base_path.name, process.pid)
            threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
            yield server
        finally:
            process.terminate()
            process.wait()


def run_in_threads[T](thread_count: int, function: Callable[[int], T]) -> list[T]:
    """Call `function` concurrently with each index below `thread_count`, and return the results."""
    with ThreadPoolExecutor(thread_count) as executor:
        return list(executor.map(function, range(thread_count)))
