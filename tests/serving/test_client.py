import shutil
import socket
import subprocess
from contextlib import contextmanager

import grpc
import numpy as np
import pytest
from grpc import StatusCode
from tensorflow_serving.apis import prediction_service_pb2_grpc
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataResponse, SignatureDefMap
from tensorflow_serving.apis.predict_pb2 import PredictResponse

from data_tfrecord.errors import InputError
from serving.client import Client
from serving.errors import ServingError
from serving.model_info import fetch_model_info
from tests.serving.raw_clients import get_metric
from tests.serving.toy_model import MODEL_INFO, build_inputs, make_page


class FailingServicer(prediction_service_pb2_grpc.PredictionServiceServicer):
    """Fails with each of `codes` in order, and then succeeds."""

    def __init__(self, *codes):
        self.codes = list(codes)

    def GetModelMetadata(self, request, context):  # noqa: N802
        if self.codes:
            context.abort(self.codes.pop(0), "first\nsecond")
        response = GetModelMetadataResponse()
        response.metadata["signature_def"].Pack(SignatureDefMap(signature_def={"only": {}}))
        return response

    def Predict(self, request, context):  # noqa: N802
        if self.codes:
            context.abort(self.codes.pop(0), "")
        return PredictResponse()


@contextmanager
def start_server(servicer, executor, credentials=None):
    server = grpc.server(executor)
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(servicer, server)
    address = "127.0.0.1:0"
    port = server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(None).wait()


def test_unavailable_is_retried(executor):
    with (
        start_server(FailingServicer(*[StatusCode.UNAVAILABLE] * 2), executor) as target,
        Client(target, "m") as client,
    ):
        assert list(client.signatures) == ["only"]


@pytest.mark.parametrize(("code", "call_count"), [(StatusCode.UNAVAILABLE, 2), (StatusCode.INTERNAL, 1)])
def test_retries_are_bounded_and_other_failures_are_not_retried(executor, code, call_count):
    servicer = FailingServicer(*[code] * 5)
    with start_server(servicer, executor) as target, Client(target, "m", retries=1) as client:
        with pytest.raises(ServingError, match=f"^{target}: {code.name}: first second$"):
            client.run("only", {})
        assert len(servicer.codes) == 5 - call_count


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not on PATH")
def test_mutual_tls_requires_a_root_certificate_and_a_client_identity(tmp_path, executor):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True)
    pem = certificate.read_bytes()
    credentials = grpc.ssl_server_credentials([(key.read_bytes(), pem)], pem, require_client_auth=True)
    with start_server(FailingServicer(), executor, credentials) as target:
        url, identity = f"grpcs://{target}/m", (key, certificate)
        with Client.from_url(url, root_certificates=certificate, identity=identity) as client:
            assert list(client.signatures) == ["only"]
        for options in ({"identity": identity}, {"root_certificates": certificate}):
            with (
                Client.from_url(url, retries=0, **options) as client,
                pytest.raises(ServingError, match="UNAV"),
            ):
                client.run("only", {})


def test_grpcs_never_falls_back_to_plaintext(executor):
    with (
        start_server(FailingServicer(), executor) as target,
        Client.from_url(f"grpcs://{target}/m", retries=0) as client,
        pytest.raises(ServingError, match="UNAVAILABLE"),
    ):
        client.run("only", {})


def test_unreachable_server_raises_a_single_line_error():
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        target = f"127.0.0.1:{bound_socket.getsockname()[1]}"
        with (
            Client(target, "m", retries=0) as client,
            pytest.raises(ServingError, match=f"^{target}: UNAV.*$"),
        ):
            next(client.answer([make_page(1)]))


def test_unknown_model_error_includes_the_served_model_name(server):
    with (
        Client(server.address(server.port), "x") as client,
        pytest.raises(ServingError, match="Serving ssgn"),
    ):
        next(client.answer([make_page(1)]))


def test_malformed_request_is_never_sent(server, client):
    for overrides, message in [
        ({"ocr_boxes": np.zeros((1, 2, 3))}, r"ocr_boxes has shape \[1, 2, 3\]"),
        ({"question": ["a", "b"]}, "equal 0th-dimension"),
        ({"ocr_count": [1.5]}, "ocr_count must be a rectangular array of int32"),
        ({"question": ["\ud800"]}, "question must be"),
        ({"extra": [1]}, r"extra \['extra'\]"),
    ]:
        with pytest.raises(ServingError, match=message):
            client.run("serving_default", build_inputs(make_page(2)) | overrides)
    assert get_metric(server.rest_port, "ssgn_request_seconds_count", api="grpc") == 0


@pytest.mark.parametrize("url", ["localhost:1/m", "grpc://localhost/m", "grpc://localhost:1", "grpc://h:x/m"])
def test_malformed_url_error_includes_the_expected_format(url):
    with pytest.raises(InputError, match="expected grpc://host:port/name"):
        Client.from_url(url)


def test_large_request_is_retried(executor):
    with (
        start_server(FailingServicer(StatusCode.UNAVAILABLE), executor) as target,
        Client(target, "m") as client,
    ):
        assert client.run_validated("only", {"values": np.zeros(2**19, np.float32)}, timeout=60) == {}


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "dns:///localhost"])
def test_loopback_target_ignores_the_http_proxy(executor, monkeypatch, host):
    with socket.socket() as bound_socket, start_server(FailingServicer(), executor) as target:
        bound_socket.bind(("127.0.0.1", 0))
        for name in ("no_proxy", "no_grpc_proxy", "grpc_proxy", "https_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{bound_socket.getsockname()[1]}")
        with Client(target.replace("127.0.0.1", host), "m", retries=0) as client:
            assert list(client.signatures) == ["only"]


def test_model_info_is_fetched_through_the_server(client):
    assert fetch_model_info(client.signatures, client.run) == MODEL_INFO
