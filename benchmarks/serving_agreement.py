"""Check that no answer depends on the protocol, the batch or TF-Serving's padding. Exits with 1 otherwise.

python -m benchmarks.serving_agreement BASE_PATH DATA...
"""

import base64
import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.serving_setup import ServerHandle, build_argument_parser, read_shuffled_examples, start_server
from data_tfrecord.batch import to_arrays
from data_tfrecord.storage.proto import serialize
from serving.protocol.tensors import Arrays
from serving.saved_model.repository import get_latest_version
from serving.saved_model.servable import Servable

OutputRow = dict[str, Any]

TOLERANCE = 1e-4


def split_output_rows(outputs: Mapping[str, Any]) -> list[OutputRow]:
    """Split the batched `outputs` into one dict per row, with `answer` and `error` decoded to `str`."""
    columns = {name: values.tolist() for name, values in outputs.items()}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return [row | {name: row[name].decode() for name in ("answer", "error")} for row in rows]


def compare_rows(label: str, actual: Sequence[OutputRow], expected: Sequence[OutputRow]) -> bool:
    """Print and return whether `actual` equals `expected`, with `confidence` within `TOLERANCE`."""
    pairs = list(zip(actual, expected, strict=True))
    equal_count = sum(
        actual_row | {"confidence": 0} == expected_row | {"confidence": 0}
        for actual_row, expected_row in pairs
    )
    max_difference = max(
        abs(actual_row["confidence"] - expected_row["confidence"]) for actual_row, expected_row in pairs
    )
    print(f"{label}: {equal_count} of {len(pairs)} equal, confidence within {max_difference:.1e}")
    return equal_count == len(pairs) and max_difference < TOLERANCE


def predict_with_stubs(server: ServerHandle, signature: str, requests: Sequence[Arrays]) -> list[OutputRow]:
    """Return the output rows of `requests`, sent over gRPC 64 at a time so that the server batches them."""
    rows = []
    with server.open_stub() as stub:
        for start in range(0, len(requests), 64):
            calls = [
                stub.Predict.future(server.build_request(signature, inputs))
                for inputs in requests[start : start + 64]
            ]
            for call in calls:
                rows += split_output_rows(
                    {name: tf.make_ndarray(tensor) for name, tensor in call.result().outputs.items()}
                )
    return rows


def predict_with_curl(server: ServerHandle, signature: str, inputs: Arrays) -> OutputRow:
    """Send the first row of `inputs` to the REST API with curl, and return its outputs."""

    def encode_string(value: bytes) -> object:
        return {"b64": base64.b64encode(value).decode()} if "examples" in inputs else value.decode()

    row = {name: values.tolist()[0] for name, values in inputs.items()}
    body = json.dumps({"signature_name": signature, "instances": [row]}, default=encode_string)
    url = f"http://{server.rest_address}{server.model_path}:predict"
    command = ["curl", "--silent", "--noproxy", "*", "--data-binary", "@-", url]
    return json.loads(subprocess.check_output(command, input=body, text=True))["predictions"][0]


def merge_requests(requests: Sequence[Arrays]) -> Arrays:
    """Merge as TF-Serving's batching does: pad each tensor with its own first element."""
    batch = {}
    for name in requests[0]:
        arrays = [request[name] for request in requests]
        shape = np.max([array.shape for array in arrays], axis=0)
        padding = [[(0, pad_width) for pad_width in np.subtract(shape, array.shape)] for array in arrays]
        batch[name] = np.concatenate(
            [
                tf.pad(array, widths, constant_values=array.flat[0]).numpy()
                for array, widths in zip(arrays, padding, strict=True)
            ]
        )
    return batch


def build_invalid_requests(request: Arrays) -> dict[str, Arrays]:
    """Return variants of `request` that each have one invalid input, keyed by a description."""
    return {
        "NaN box": request | {"ocr_boxes": np.full_like(request["ocr_boxes"], np.nan)},
        "ocr_count above the sequence length": request | {"ocr_count": np.array([4000], np.int32)},
        "invalid UTF-8": request | {"ocr_text": np.full_like(request["ocr_text"], b"\xff\xfe")},
    }


def main() -> None:
    """Compare the outputs of each protocol and batch layout with those of single rows in process."""
    arguments = build_argument_parser(__doc__).parse_args()
    examples = read_shuffled_examples(arguments.data)
    model = Servable(get_latest_version(arguments.base_path))
    tensor_requests = [to_arrays([example], {}) for example in examples]
    example_requests = [{"examples": np.array([serialize(example)], object)} for example in examples]
    expected = [split_output_rows(model.run("serving_default", request))[0] for request in tensor_requests]

    batches = (
        merge_requests(tensor_requests[start : start + 16]) for start in range(0, len(tensor_requests), 16)
    )
    padded_rows = [row for batch in batches for row in split_output_rows(model.run("serving_default", batch))]
    check_results = [compare_rows("merged by 16 and padded", padded_rows, expected)]
    for label, invalid_request in build_invalid_requests(
        next(request for request in tensor_requests if request["ocr_count"][0])
    ).items():
        invalid_row, *other_rows = split_output_rows(
            model.run("serving_default", merge_requests([invalid_request, *tensor_requests[:15]]))
        )
        check_results += [
            bool(invalid_row["error"]),
            compare_rows(
                f"batched with a row with {label} ({invalid_row['error']})", other_rows, expected[:15]
            ),
        ]
    with start_server(arguments.base_path) as server:
        for signature, requests in (
            ("serving_default", tensor_requests),
            ("serve_examples", example_requests),
        ):
            check_results.append(
                compare_rows(f"{signature}, stubs", predict_with_stubs(server, signature, requests), expected)
            )
            responses = [predict_with_curl(server, signature, request) for request in requests[:200]]
            check_results.append(compare_rows(f"{signature}, curl", responses, expected[:200]))
    sys.exit(not all(check_results))


if __name__ == "__main__":
    main()
