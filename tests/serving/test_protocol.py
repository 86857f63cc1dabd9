"""The behaviour that `ssgn serve` shares with stock TF-Serving, tested with gRPC stubs and plain HTTP."""

import base64
import json
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import grpc
import numpy as np
import pytest
from grpc import StatusCode
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest, ModelVersionStatus
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

import serving
from data_tfrecord.storage.proto import serialize
from serving.client import Client
from serving.server.model_server import Server
from tests.serving.raw_clients import (
    PREDICT_PATH,
    build_predict_request,
    decode_outputs,
    send_http_request,
    wait_until,
)
from tests.serving.toy_model import build_inputs, make_page

ROW = {
    "question": "which?",
    "image_size": [100, 100],
    "ocr_text": ["narrow", "größte"],
    "ocr_boxes": [[0, 0, 5, 5], [0, 0, 50.5, 5]],
    "ocr_count": 2,
    "object_labels": [""],
    "object_boxes": [[0, 0, 0, 0]],
    "object_count": 0,
}
COLUMNS = {name: [value] for name, value in ROW.items()}


@pytest.fixture(scope="module", params=["ssgn serve", "gateway", "tensorflow_model_server"])
def ports(request, shared_base_path):
    if request.param == "ssgn serve":
        with Server(shared_base_path, port=0, rest_port=0) as server:
            yield server.port, server.rest_port
        return
    if request.param == "gateway":
        with (
            Server(shared_base_path, port=0, rest_port=0) as server,
            Server(f"grpc://127.0.0.1:{server.port}/ssgn", port=0, rest_port=0) as gateway,
        ):
            yield gateway.port, gateway.rest_port
        return
    if not shutil.which(request.param):
        pytest.skip("tensorflow_model_server is not on PATH")
    with (
        socket.create_server(("127.0.0.1", 0)) as grpc_socket,
        socket.create_server(("127.0.0.1", 0)) as rest_socket,
    ):
        port, rest_port = grpc_socket.getsockname()[1], rest_socket.getsockname()[1]
    deploy_directory = Path(serving.__file__).parent / "deploy"
    flags = {
        "port": port,
        "rest_api_port": rest_port,
        "model_name": "ssgn",
        "model_base_path": shared_base_path,
        "monitoring_config_file": deploy_directory / "monitoring.config",
    }

    def is_ready():
        with suppress(ConnectionError):
            return send_http_request(rest_port, "/v1/models/ssgn/metadata")[0] == 200

    with subprocess.Popen(
        [request.param, *(f"--{name}={value}" for name, value in flags.items())]
    ) as process:
        try:
            wait_until(is_ready)
            yield port, rest_port
        finally:
            process.kill()


@pytest.fixture
def channel(ports):
    with grpc.insecure_channel(f"127.0.0.1:{ports[0]}") as channel:
        yield channel


@pytest.fixture
def stub(channel):
    return PredictionServiceStub(channel)


@pytest.fixture
def call_rest(ports):
    def send_request(path, body=None):
        status, text = send_http_request(ports[1], path, body)
        return status, json.loads(text)

    return send_request


def get_rpc_error(method, request):
    with pytest.raises(grpc.RpcError) as raised:
        method(request)
    return raised.value.code(), raised.value.details()


def test_default_signature_returns_typed_fields(stub):
    response = stub.Predict(build_predict_request(build_inputs(make_page(3, widest_index=2), make_page(0))))
    assert response.outputs["answer"].string_val == [b"w2", b""]
    assert response.outputs["evidence"].int_val == [2, -1, -1, -1, -1, -1]
    assert response.outputs["confidence"].float_val == [0.5, 0.5]
    spec = response.model_spec
    assert (spec.name, spec.version.value, spec.signature_name) == ("ssgn", 1, "serving_default")


def test_serialized_examples_are_answered(stub):
    request = build_predict_request(
        {"examples": [serialize(make_page(4, 1)), serialize(make_page(2))]}, "serve_examples"
    )
    assert decode_outputs(stub.Predict(request))["answer"] == [b"w1", b"w0"]


def test_last_typed_value_fills_the_tensor(stub):
    request = build_predict_request(build_inputs(make_page(3, widest_index=2), make_page(3, widest_index=1)))
    request.inputs["ocr_count"].ClearField("tensor_content")
    request.inputs["ocr_count"].int_val.append(3)
    assert decode_outputs(stub.Predict(request))["answer"] == [b"w2", b"w1"]


def test_output_filter_selects_outputs(stub):
    request = build_predict_request(build_inputs(make_page(1)))
    request.output_filter.append("answer")
    assert decode_outputs(stub.Predict(request)) == {"answer": [b"w0"]}


def test_concurrent_requests_of_different_sizes_get_their_own_answers(stub):
    requests = [build_predict_request(build_inputs(make_page(n + 1, widest_index=n))) for n in range(24)]
    calls = [stub.Predict.future(request) for request in requests]
    assert [decode_outputs(call.result())["answer"] for call in calls] == [
        [f"w{n}".encode()] for n in range(24)
    ]


def rename_input(request):
    request.inputs["query"].CopyFrom(request.inputs["question"])
    del request.inputs["question"]


@pytest.mark.parametrize(
    ("corrupt_request", "code", "prefix"),
    [
        (
            lambda request: setattr(request.model_spec, "name", "x"),
            "NOT_FOUND",
            "Servable not found for request: Latest(x)",
        ),
        (
            lambda request: setattr(request.model_spec.version, "value", 9),
            "NOT_FOUND",
            "Servable not found for request: Specific(ssgn, 9)",
        ),
        (
            lambda request: setattr(request.model_spec, "version_label", "x"),
            "INVALID_ARGUMENT",
            "Unrecognized servable",
        ),
        (
            lambda request: setattr(request.model_spec, "name", ""),
            "INVALID_ARGUMENT",
            "ModelSpec has no name",
        ),
        (
            lambda request: setattr(request.model_spec, "signature_name", "x"),
            "FAILED_PRECONDITION",
            "Serving signature key",
        ),
        (
            lambda request: request.inputs.__delitem__("question"),
            "INVALID_ARGUMENT",
            "input size does not match",
        ),
        (rename_input, "INVALID_ARGUMENT", "Signature input alias: "),
        (
            lambda request: setattr(request.inputs["ocr_boxes"], "tensor_content", b"abcd"),
            "INVALID_ARGUMENT",
            "tensor pars",
        ),
        (lambda request: setattr(request.inputs["ocr_boxes"], "dtype", 3), "INVALID_ARGUMENT", ""),
        (
            lambda request: setattr(request.inputs["question"].tensor_shape.dim[0], "size", 2),
            "INVALID_ARGUMENT",
            "",
        ),
        (
            lambda request: request.output_filter.append("x"),
            "INVALID_ARGUMENT",
            "output tensor alias not found",
        ),
        (
            lambda request: request.output_filter.extend(["error"] * 2),
            "INVALID_ARGUMENT",
            "duplicate output tensor alias",
        ),
    ],
)
def test_invalid_request_gets_the_tf_serving_status_code(stub, corrupt_request, code, prefix):
    request = build_predict_request(build_inputs(make_page(2)))
    corrupt_request(request)
    actual_code, details = get_rpc_error(stub.Predict, request)
    assert (actual_code.name, details[: len(prefix)]) == (code, prefix)


def test_unparsable_example_is_an_invalid_argument(stub):
    request = build_predict_request({"examples": [b"\xff\xff"]}, "serve_examples")
    assert get_rpc_error(stub.Predict, request)[0] == StatusCode.INVALID_ARGUMENT


def test_metadata_lists_the_signatures(stub):
    request = GetModelMetadataRequest(model_spec={"name": "ssgn"})
    assert get_rpc_error(stub.GetModelMetadata, request)[0] == StatusCode.INVALID_ARGUMENT
    request.metadata_field.append("signature_def")
    signature_map = SignatureDefMap()
    assert stub.GetModelMetadata(request).metadata["signature_def"].Unpack(signature_map)
    assert set(signature_map.signature_def) == {
        "serving_default",
        "serve_examples",
        "explain_examples",
        "describe",
        "__saved_model_init_op",
    }
    assert set(signature_map.signature_def["serving_default"].inputs) == set(ROW)


def test_status_reports_the_available_version(channel):
    get_status = ModelServiceStub(channel).GetModelStatus
    (version,) = get_status(GetModelStatusRequest(model_spec={"name": "ssgn"})).model_version_status
    assert (version.version, version.state) == (1, ModelVersionStatus.AVAILABLE)
    for spec, message in [
        ({"name": "x"}, "Could not find any versions of model x"),
        ({"name": "ssgn", "version": {"value": 9}}, "Could not find version 9 of model ssgn"),
    ]:
        assert get_rpc_error(get_status, GetModelStatusRequest(model_spec=spec)) == (
            StatusCode.NOT_FOUND,
            message,
        )


def test_client_gets_answers(ports):
    with Client.from_url(f"grpc://127.0.0.1:{ports[0]}/ssgn") as client:
        assert [answer.answer for answer in client.answer([make_page(90, 7), make_page(2, 1)])] == [
            "w7",
            "w1",
        ]
        assert client.run("serving_default", COLUMNS)["answer"].tolist() == ["größte".encode()]


def test_rest_rows_are_returned_as_rows(call_rest):
    status, body = call_rest(PREDICT_PATH, {"instances": [ROW, ROW | {"ocr_count": 1}]})
    assert status == 200
    assert [(row["answer"], row["evidence"][0]) for row in body["predictions"]] == [
        ("größte", 1),
        ("narrow", 0),
    ]


def test_rest_columns_are_returned_as_columns_and_extra_columns_are_ignored(call_rest):
    _, body = call_rest("/v1/models/ssgn/versions/1:predict", {"inputs": COLUMNS | {"note": [1]}})
    assert (body["outputs"]["answer"], body["outputs"]["truncated"]) == (["größte"], [False])


def test_rest_accepts_base64_and_a_single_input_without_its_name(call_rest):
    encoded = [{"b64": base64.b64encode(serialize(make_page(3, 2))).decode()}]
    request = {"signature_name": "serve_examples"}
    assert call_rest(PREDICT_PATH, request | {"instances": encoded})[1]["predictions"][0]["answer"] == "w2"
    assert call_rest(PREDICT_PATH, request | {"inputs": encoded})[1]["outputs"]["answer"] == ["w2"]


def test_rest_accepts_nan_and_only_that_row_fails(call_rest):
    _, body = call_rest(PREDICT_PATH, {"instances": [ROW | {"ocr_boxes": [[np.nan] * 4] * 2}, ROW]})
    assert [row["error"] for row in body["predictions"]] == ["invalid row", ""]


@pytest.mark.parametrize(
    "body",
    [
        "{",
        "[]",
        {},
        {"instances": []},
        {"instances": [ROW], "inputs": COLUMNS},
        {"instances": [ROW], "signature_name": "x"},
        {"instances": [ROW | {"note": 1}]},
        {"instances": [ROW, ROW | {"ocr_text": ["one"]}]},
        {"instances": [ROW | {"question": 7}]},
        {"instances": [ROW | {"question": {"b64": "!"}}]},
        {"instances": [ROW | {"ocr_count": "2"}]},
        {"instances": [ROW | {"ocr_count": 1.5}]},
        {"instances": [ROW | {"ocr_count": 2**40}]},
        {"instances": [ROW | {"ocr_count": None}]},
        {"inputs": {"question": ["which?"]}},
        {"inputs": [1]},
    ],
)
def test_invalid_json_returns_400_with_an_error(call_rest, body):
    status, response = call_rest(PREDICT_PATH, body)
    assert (status, list(response)) == (400, ["error"])


def test_rest_returns_the_model_status_and_metadata(call_rest):
    ok_status = {"error_code": "OK", "error_message": ""}
    assert call_rest("/v1/models/ssgn") == (
        200,
        {"model_version_status": [{"version": "1", "state": "AVAILABLE", "status": ok_status}]},
    )
    _, body = call_rest("/v1/models/ssgn/metadata")
    assert body["model_spec"] == {"name": "ssgn", "signature_name": "", "version": "1"}
    signature = body["metadata"]["signature_def"]["signature_def"]["serve_examples"]
    assert signature["inputs"]["examples"]["dtype"] == "DT_STRING"
    assert call_rest("/v1/models/x")[0] == call_rest("/v1/models/x:predict", {"instances": [ROW]})[0] == 404


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on PATH")
def test_curl_gets_an_answer(ports):
    url = f"http://127.0.0.1:{ports[1]}{PREDICT_PATH}"
    command = ["curl", "--silent", "--noproxy", "*", "--data", json.dumps({"instances": [ROW]}), url]
    assert json.loads(subprocess.check_output(command))["predictions"][0]["answer"] == "größte"


def test_metrics_are_in_prometheus_format(ports):
    status, text = send_http_request(ports[1], "/monitoring/prometheus/metrics")
    assert status == 200
    assert "# TYPE " in text


def test_rest_accepts_a_chunked_body(call_rest):
    body = json.dumps({"instances": [ROW]}).encode()
    assert call_rest(PREDICT_PATH, iter([body[:20], body[20:]]))[1]["predictions"][0]["answer"] == "größte"


@pytest.mark.parametrize(
    ("path", "body"),
    [("/v2", None), (PREDICT_PATH, None), ("/v1/models/ssgn", {}), ("/v1/models/ssgn/versions/x", None)],
)
def test_unknown_route_is_a_malformed_request(call_rest, path, body):
    status, response = call_rest(path, body)
    assert (status, response["error"].startswith("Malformed request")) == (400, True)
