"""The `:answer` endpoint, with a pipeline that runs no OCR. tests/ssgn_tf/cli/test_serve.py runs the OCR."""

import io
import json
import sys

import pytest
from PIL import Image

from data_tfrecord.errors import require_extra
from serving.protocol import limits
from serving.saved_model.repository import publish_version
from serving.server.model_server import Server
from tests.serving import toy_model
from tests.serving.raw_clients import (
    ANSWER_PATH,
    PREDICT_PATH,
    get_metric,
    post_form,
    send_http_request,
    wait_until,
)
from tests.serving.toy_model import EMPTY_EXAMPLE_BODY, make_page


def encode_image(size=(5, 4), page_count=1):
    buffer = io.BytesIO()
    first_page, *other_pages = [Image.new("1", size)] * page_count
    first_page.save(buffer, "TIFF", save_all=True, append_images=other_pages, compression="group4")
    return buffer.getvalue()


VALID_FORM = {"file": encode_image(), "question": "which?"}


@pytest.fixture
def ocr_blocker(blocker, monkeypatch):
    monkeypatch.setattr(toy_model, "read_toy_page", blocker.wrap_function(toy_model.read_toy_page))
    return blocker


@pytest.mark.parametrize("server_name", ["server", "gateway"])
def test_each_question_gets_a_prediction_in_order(request, server_name):
    port = request.getfixturevalue(server_name).rest_port
    status, body = post_form(port, file=encode_image((7, 4)), question=["größte?", "=1+1"])
    words = [{"text": "w6", "box": [0, 0, 20, 10], "page": 1}]
    expected = {"answer": "w6", "confidence": 0.5, "page": 1, "words": words, "error": ""}
    expected |= {"truncated": False, "unread_region_count": 0}
    predictions = [{"question": question, **expected} for question in ("größte?", "=1+1")]
    assert (status, body) == (200, {"predictions": predictions, "version": 1})
    assert get_metric(port, "ssgn_requests_total", api="answer", code="OK") == 1


def test_invalid_forms_are_rejected_before_the_ocr(server, ocr_blocker, tmp_path):
    ocr_blocker.release()
    image_path = tmp_path / "private.tiff"
    image_path.write_bytes(encode_image())
    for overrides, expected_status, expected_message in [
        ({"file": str(image_path)}, 400, "not a path or a URL"),
        ({"file": f"http://127.0.0.1:{server.rest_port}/healthz"}, 400, "not a path or a URL"),
        ({"file": bytes(image_path)}, 400, "image: "),
        ({"file": b""}, 400, "image: "),
        ({"file": []}, 400, "'file' must be one uploaded file"),
        ({"file": [encode_image()] * 2}, 400, "Too many files"),
        ({"file": encode_image(page_count=21)}, 400, "21 pages: the limit for one request is 20"),
        ({"file": encode_image((8001, 8000))}, 400, "64,008,000 pixels on page 1"),
        ({"file": bytes(limits.MAX_UPLOAD_BYTES)}, 413, "the limit for one request is 33,554,432 bytes"),
        ({"question": []}, 400, "at least one 'question'"),
        ({"question": ["which?", " "]}, 400, "none may be empty"),
        ({"question": ["which?"] * 33}, 400, "at most 32 'question' fields"),
        ({"question": "x" * 1025}, 400, "at most 1,024 bytes"),
        ({"questions": "which?"}, 400, "unknown form fields ['questions']"),
        ({"path": "/v1/models/other:answer"}, 404, "Servable not found"),
        ({"path": "/v1/models/ssgn/versions/2:answer"}, 404, "Servable not found"),
    ]:
        status, body = post_form(server.rest_port, **VALID_FORM | overrides)
        assert (status, expected_message in body["error"]) == (expected_status, True), body
    assert send_http_request(server.rest_port, ANSWER_PATH, {"file": str(image_path)})[0] == 400
    assert (ocr_blocker.call_count, get_metric(server.rest_port, "ssgn_pending_images")) == (0, 0)


def test_form_at_the_limits_is_answered(server):
    status, body = post_form(server.rest_port, file=encode_image(page_count=20), question=["x" * 1024] * 32)
    assert (status, len(body["predictions"])) == (200, 32)


def test_full_image_queue_returns_503_and_does_not_block_tensor_requests(
    server, client, executor, ocr_blocker
):
    futures = [executor.submit(post_form, server.rest_port, **VALID_FORM) for _ in range(3)]
    assert ocr_blocker.is_blocking.wait(60)
    wait_until(lambda: get_metric(server.rest_port, "ssgn_pending_images") == 3)
    assert post_form(server.rest_port, **VALID_FORM) == (503, {"error": "the image queue is full"})
    assert next(client.answer([make_page(3, 2)])).answer == "w2"
    assert send_http_request(server.rest_port, PREDICT_PATH, EMPTY_EXAMPLE_BODY)[0] == 200
    assert send_http_request(server.rest_port, "/healthz")[0] == 200
    ocr_blocker.release()
    assert [future.result()[0] for future in futures] == [200] * 3


def test_queue_timeout_returns_503(server, executor, ocr_blocker, monkeypatch):
    executor.submit(post_form, server.rest_port, **VALID_FORM)
    assert ocr_blocker.is_blocking.wait(60)
    monkeypatch.setattr("serving.server.answer_api._QUEUE_TIMEOUT", 0.05)
    assert post_form(server.rest_port, **VALID_FORM)[0] == 503


@pytest.mark.parametrize(("server_name", "expected_status"), [("server", 200), ("gateway", 503)])
def test_request_never_mixes_two_versions(
    request, server, executor, ocr_blocker, copy_second_version, server_name, expected_status
):
    port = request.getfixturevalue(server_name).rest_port
    future = executor.submit(post_form, port, **VALID_FORM)
    assert ocr_blocker.is_blocking.wait(60)
    publish_version(server.base_path, copy_second_version)
    wait_until(lambda: get_metric(server.rest_port, "ssgn_model_version") == 2)
    ocr_blocker.release()
    status, body = future.result()
    assert status == expected_status
    if status == 200:
        assert (body["version"], body["predictions"][0]["confidence"]) == (1, 0.5)
    _, body = post_form(port, **VALID_FORM)
    assert (body["version"], body["predictions"][0]["confidence"]) == (2, 0.75)


def test_missing_extra_returns_501_and_the_tensor_api_still_works(server, monkeypatch):
    def import_ocr_engine(file):
        with require_extra("photos"):
            import rapidocr  # noqa: F401

    monkeypatch.setitem(sys.modules, "rapidocr", None)
    monkeypatch.setattr(toy_model, "read_toy_page", import_ocr_engine)
    status, body = post_form(server.rest_port, **VALID_FORM)
    assert (status, "ssgn-tf[photos]" in body["error"]) == (501, True)
    assert send_http_request(server.rest_port, PREDICT_PATH, EMPTY_EXAMPLE_BODY)[0] == 200


def test_gateway_reports_an_unreachable_model_with_503(server, gateway):
    assert json.loads(send_http_request(gateway.rest_port, "/healthz")[1])["version"] == 1
    server.__exit__()
    assert send_http_request(gateway.rest_port, "/healthz")[0] == 503
    assert post_form(gateway.rest_port, **VALID_FORM)[0] == 503


def test_server_without_a_pipeline_returns_501(shared_base_path):
    with Server(shared_base_path, port=0, rest_port=0) as server:
        assert post_form(server.rest_port, **VALID_FORM)[0] == 501


def test_openapi_document_describes_the_actual_routes_and_response(server):
    document = json.loads(send_http_request(server.rest_port, "/openapi.json")[1])
    for path, operations in document["paths"].items():
        if "get" in operations:
            assert send_http_request(server.rest_port, path.format(name="ssgn"))[0] == 200
    operation = document["paths"]["/v1/models/{name}:answer"]["post"]
    assert operation["requestBody"]["content"]["multipart/form-data"]["schema"]["required"] == list(
        VALID_FORM
    )
    _, body = post_form(server.rest_port, **VALID_FORM)
    prediction = body["predictions"][0]
    for name, value in {
        "AnswerResponse": body,
        "Prediction": prediction,
        "Word": prediction["words"][0],
    }.items():
        assert document["components"]["schemas"][name]["required"] == list(value)
