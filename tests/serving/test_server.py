"""Batching, overload, limits and shutdown of the embedded server."""

import json
import socket
import threading
from contextlib import ExitStack
from http.client import HTTPConnection

import grpc
import numpy as np
import pytest
from grpc import StatusCode
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from data_tfrecord.errors import InputError
from data_tfrecord.example import Example, Regions
from serving.client import Client
from serving.errors import ServingError
from serving.protocol.limits import MAX_REQUEST_BYTES
from serving.saved_model.servable import Servable
from serving.server.model_server import Server
from tests.serving.raw_clients import (
    METRICS_PATH,
    PREDICT_PATH,
    build_predict_request,
    get_metric,
    send_http_request,
    wait_until,
)
from tests.serving.toy_model import EMPTY_EXAMPLE_BODY, build_inputs, build_serialized_inputs, make_page


@pytest.fixture
def enqueue_requests(server, client, model_blocker, executor):
    """A function that queues requests in order behind a blocked request, and returns their futures."""

    def enqueue_requests(signature, requests):
        executor.submit(client.run, "serving_default", build_inputs(make_page(1)))
        assert model_blocker.is_blocking.wait(60)
        futures = []
        for request in requests:
            futures.append(executor.submit(client.run, signature, request))
            wait_until(lambda: get_metric(server.rest_port, "ssgn_queued_requests") == len(futures))
        return futures

    return enqueue_requests


def test_queued_requests_are_merged_and_each_gets_its_own_rows(enqueue_requests, model_blocker):
    invalid_count_inputs = build_inputs(make_page(2)) | {"ocr_count": [99]}
    futures = enqueue_requests(
        "serving_default",
        [build_inputs(make_page(2, 1)), build_inputs(make_page(5, 4), make_page(3, 2)), invalid_count_inputs],
    )
    model_blocker.release()
    results = [future.result() for future in futures]
    assert [result["answer"].tolist() for result in results] == [[b"w1"], [b"w4", b"w2"], [b""]]
    assert [result["error"].tolist() for result in results] == [[b""], [b"", b""], [b"invalid row"]]
    assert {(result["row_count"][0], result["sequence_length"][0]) for result in results} == {(4, 5)}


@pytest.mark.parametrize(
    ("signature", "encode_inputs"),
    [("serving_default", build_inputs), ("serve_examples", build_serialized_inputs)],
)
def test_large_page_is_not_merged_with_small_requests(
    enqueue_requests, model_blocker, signature, encode_inputs
):
    futures = enqueue_requests(
        signature, [encode_inputs(make_page(word_count)) for word_count in (3, 500, 4)]
    )
    model_blocker.release()
    assert [future.result()["row_count"][0] for future in futures] == [2, 1, 2]


def test_line_size_is_its_word_count(enqueue_requests, model_blocker):
    line = Example("which?", ocr=Regions(("a " * 500,), np.zeros((1, 4), np.float32)))
    futures = enqueue_requests(
        "serve_examples", [build_serialized_inputs(make_page(1)), build_serialized_inputs(line)]
    )
    model_blocker.release()
    assert [future.result()["row_count"][0] for future in futures] == [1, 1]


def test_rows_of_different_sizes_run_separately_and_return_in_order(client):
    outputs = client.run(
        "serve_examples",
        build_serialized_inputs(make_page(3000, 2999), make_page(3, 1), make_page(400, 7), make_page(2, 0)),
    )
    assert outputs["answer"].tolist() == [b"w2999", b"w1", b"w7", b"w0"]
    assert outputs["row_count"].tolist() == [1, 2, 1, 2]


def test_running_large_page_does_not_block_small_requests(client, model_blocker, executor):
    large_future = executor.submit(client.run, "serve_examples", build_serialized_inputs(make_page(3000)))
    assert model_blocker.is_blocking.wait(60)
    assert client.run("serve_examples", build_serialized_inputs(make_page(2, 1)))["answer"][0] == b"w1"
    assert not large_future.done()


def test_graph_failure_affects_only_the_request_that_caused_it(enqueue_requests, model_blocker):
    mismatched_inputs = build_inputs(make_page(3)) | {"ocr_boxes": np.ones((1, 6, 4), np.float32)}
    valid_future, invalid_future = enqueue_requests(
        "serving_default", [build_inputs(make_page(2, 1)), mismatched_inputs]
    )
    model_blocker.release()
    assert valid_future.result()["answer"][0] == b"w1"
    assert invalid_future.exception().code == StatusCode.INVALID_ARGUMENT


def test_full_queue_returns_unavailable_and_recovers(server, client, enqueue_requests, model_blocker):
    futures = enqueue_requests(
        "serve_examples", [build_serialized_inputs(make_page(2, 1))] * server.queue_size
    )
    with pytest.raises(ServingError, match="UNAVAILABLE: the batch scheduling queue is full"):
        client.run("serve_examples", build_serialized_inputs(make_page(1)))
    assert send_http_request(server.rest_port, PREDICT_PATH, EMPTY_EXAMPLE_BODY)[0] == 503
    model_blocker.release()
    assert [future.result()["answer"][0] for future in futures] == [b"w1"] * server.queue_size
    assert send_http_request(server.rest_port, PREDICT_PATH, EMPTY_EXAMPLE_BODY)[0] == 200
    assert get_metric(server.rest_port, "ssgn_requests_total", api="grpc", code="UNAVAILABLE") == 1
    assert get_metric(server.rest_port, "ssgn_requests_total", api="grpc", code="OK") == server.queue_size + 1


def test_request_that_expires_in_the_queue_never_runs(server, client, enqueue_requests, model_blocker):
    enqueue_requests("serve_examples", [])
    client.timeout = 0.5
    with pytest.raises(ServingError, match="DEADLINE_EXCEEDED"):
        client.run("serve_examples", build_serialized_inputs(make_page(1)))
    wait_until(
        lambda: get_metric(server.rest_port, "ssgn_requests_total", api="grpc", code="DEADLINE_EXCEEDED")
    )
    model_blocker.release()
    client.timeout = 60
    assert client.run("serve_examples", build_serialized_inputs(make_page(1)))["row_count"][0] == 1
    assert model_blocker.call_count == 2


def test_oversized_requests_are_rejected_and_the_server_continues(server, client):
    with pytest.raises(ServingError, match="RESOURCE_EXHAUSTED"):
        client.run("serve_examples", {"examples": [bytes(MAX_REQUEST_BYTES)]})
    body = bytes(MAX_REQUEST_BYTES + 1)
    for data, headers in [(body, {}), (iter([body]), {}), (body, {"Connection": "close"})]:
        status, text = send_http_request(server.rest_port, PREDICT_PATH, data, headers)
        assert (status, "the limit" in text) == (413, True)
    assert client.run("serve_examples", build_serialized_inputs(make_page(1)))["answer"][0] == b"w0"


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ([1, 2**40], "values: the limit for one request is 16,777,216"),
        ([1, -1], "not fully defined"),
        ([1, 0], "is empty"),
    ],
)
def test_invalid_shape_is_rejected_without_being_allocated(server, shape, message):
    request = build_predict_request(build_inputs(make_page(1)))
    request.inputs["ocr_text"].ClearField("string_val")
    request.inputs["ocr_text"].tensor_shape.dim[1].size = shape[1]
    with (
        grpc.insecure_channel(server.address(server.port)) as channel,
        pytest.raises(grpc.RpcError) as raised,
    ):
        PredictionServiceStub(channel).Predict(request)
    assert raised.value.code() == StatusCode.INVALID_ARGUMENT
    assert message in raised.value.details()


def test_request_text_is_escaped_in_errors_and_absent_from_metrics(server):
    status, text = send_http_request(server.rest_port, "/v1/models/%3Cb%3E%22:predict", EMPTY_EXAMPLE_BODY)
    assert status == 404
    assert '<b>"' in json.loads(text)["error"]
    assert "<b>" not in send_http_request(server.rest_port, METRICS_PATH)[1]


def test_accepted_requests_are_answered_before_the_server_stops(
    server, enqueue_requests, model_blocker, executor
):
    (grpc_future,) = enqueue_requests("serve_examples", [build_serialized_inputs(make_page(2, 1))])
    rest_future = executor.submit(send_http_request, server.rest_port, PREDICT_PATH, EMPTY_EXAMPLE_BODY)
    wait_until(lambda: get_metric(server.rest_port, "ssgn_queued_requests") == 2)
    idle_connection = HTTPConnection("127.0.0.1", server.rest_port)
    idle_connection.connect()
    shutdown_future = executor.submit(server.__exit__)

    def rejects_new_calls():
        try:
            with Client(server.address(server.port), "ssgn", retries=0) as new_client:
                return not new_client.signatures
        except ServingError:
            return True

    wait_until(rejects_new_calls)
    model_blocker.release()
    shutdown_future.result()
    assert (grpc_future.result()["answer"][0], rest_future.result()[0]) == (b"w1", 200)
    idle_connection.close()


@pytest.mark.parametrize("port_name", ["port", "rest_port"])
def test_port_in_use_raises_input_error(server, port_name):
    ports = {"port": 0, "rest_port": 0, port_name: getattr(server, port_name)}
    with pytest.raises(InputError, match=f"cannot listen on 127.0.0.1:{ports[port_name]}"):
        Server(server.base_path, **ports).__enter__()


def test_ports_are_free_after_the_server_stops(base_path):
    with Server(base_path, port=0, rest_port=0) as server:
        pass
    for port in (server.port, server.rest_port):
        socket.create_server(("127.0.0.1", port)).close()


@pytest.mark.parametrize(
    ("value", "sequence_length", "message"),
    [(b"x" * 2**16, 2**18, "bytes of strings"), (b"", 2**20, "strings: the limit")],
    ids=["bytes", "count"],
)
def test_repeated_string_is_rejected_without_being_expanded(server, value, sequence_length, message):
    request = build_predict_request(build_inputs(make_page(1)) | {"ocr_text": [[value]]})
    request.inputs["ocr_text"].tensor_shape.dim[1].size = sequence_length
    with (
        grpc.insecure_channel(server.address(server.port)) as channel,
        pytest.raises(grpc.RpcError, match=message),
    ):
        PredictionServiceStub(channel).Predict(request)


def test_excess_rows_are_rejected(client):
    with pytest.raises(ServingError, match="INVALID_ARGUMENT: 65 rows"):
        client.run("serve_examples", {"examples": [b""] * 65})


@pytest.mark.parametrize(
    ("item", "count", "message"), [("[]", 10**6, "arrays"), ("0", 5 * 10**6, "JSON values")]
)
def test_json_with_too_many_tokens_is_rejected_before_parsing(server, item, count, message):
    status, text = send_http_request(server.rest_port, PREDICT_PATH, "[" + f"{item}," * count)
    assert (status, message in text) == (400, True)


def test_wide_numeric_input_is_not_merged_with_small_requests(enqueue_requests, model_blocker):
    small_inputs = build_inputs(make_page(2))
    wide_inputs = small_inputs | {"object_boxes": np.zeros((1, 900, 4), np.float32)}
    futures = enqueue_requests("serving_default", [small_inputs, wide_inputs])
    model_blocker.release()
    assert [future.result()["row_count"][0] for future in futures] == [1, 1]


def test_explain_requests_are_not_merged(enqueue_requests, model_blocker):
    futures = enqueue_requests("explain_examples", [build_serialized_inputs(make_page(2))] * 2)
    model_blocker.release()
    assert [future.result()["row_count"][0] for future in futures] == [1, 1]


def test_oversized_explain_response_is_rejected_before_the_model_runs(client, model_blocker):
    model_blocker.release()
    with pytest.raises(ServingError, match="INVALID_ARGUMENT: the response would have"):
        client.run("explain_examples", build_serialized_inputs(make_page(3000), *[make_page(1)] * 63))
    assert model_blocker.call_count == 0
    assert client.run("explain_examples", build_serialized_inputs(make_page(3000, 5)))["answer"][0] == b"w5"


def test_large_requests_exceeding_the_memory_budget_are_rejected(server, client, executor, model_blocker):
    large_inputs = build_inputs(make_page(1)) | {"object_boxes": np.zeros((1, 3 * 2**19, 4), np.float32)}
    futures = [executor.submit(client.run, "serving_default", large_inputs) for _ in range(2)]
    assert model_blocker.is_blocking.wait(60)
    wait_until(lambda: get_metric(server.rest_port, "ssgn_queued_requests") == 1)
    with pytest.raises(ServingError, match="UNAVAILABLE: too many large requests"):
        client.run("serving_default", large_inputs)
    assert next(client.answer([make_page(2, 1)])).answer == "w1"
    model_blocker.release()
    assert [future.result()["answer"][0] for future in futures] == [b"w0"] * 2
    assert get_metric(server.rest_port, "ssgn_reserved_bytes") == 0


def test_unexpected_exception_returns_500_without_its_message(server, monkeypatch):
    def raise_error(*arguments):
        raise KeyError("internal detail")

    with monkeypatch.context() as patch:
        patch.setattr(Servable, "run_validated", raise_error)
        status, text = send_http_request(server.rest_port, PREDICT_PATH, EMPTY_EXAMPLE_BODY)
    assert (status, json.loads(text)) == (500, {"error": "internal server error"})
    assert get_metric(server.rest_port, "ssgn_requests_total", api="rest", code="INTERNAL") == 1
    assert send_http_request(server.rest_port, PREDICT_PATH, EMPTY_EXAMPLE_BODY)[0] == 200


def test_open_connections_use_no_threads(server):
    thread_count = threading.active_count()
    with ExitStack() as stack:
        for _ in range(50):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", server.rest_port)))
            connection.sendall(
                f"POST {PREDICT_PATH} HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{{".encode()
            )
        assert send_http_request(server.rest_port, PREDICT_PATH, EMPTY_EXAMPLE_BODY)[0] == 200
        assert threading.active_count() < thread_count + 5
