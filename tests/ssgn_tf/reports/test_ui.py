"""The page of `ssgn ui` in headless Chromium, and the guards of its server."""

import base64
import http.client
import io
import json
import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import ssgn_tf.pipeline
from data_tfrecord.errors import InputError
from data_tfrecord.example import ImageSource
from data_tfrecord.fields import from_mapping
from ssgn_tf.cli.ui import ui
from ssgn_tf.pipeline import QuestionAnsweringPipeline
from ssgn_tf.reports.ui import HOST, MAX_STORED_UPLOADS, MAX_UPLOAD_BYTES, bind_socket, create_server
from tests.ssgn_tf.reports.factories import (
    PHONE_VIEWPORT,
    assert_legible,
    create_rule_pipeline,
    draw_receipt,
    measure_marks,
)


def encode_image(image, image_format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


RECEIPT_IMAGE, RECEIPT_LAYOUT = draw_receipt()
RECEIPT_BYTES = encode_image(RECEIPT_IMAGE)


class ControlledPipeline(QuestionAnsweringPipeline):
    """Skips the OCR for `RECEIPT_BYTES`, and blocks before answering until `answer_event` is set."""

    answer_event = threading.Event()

    def read_pages(self, image, *, name):
        if image != RECEIPT_BYTES:
            return super().read_pages(image, name=name)
        layout = from_mapping(RECEIPT_LAYOUT)
        return [replace(layout, image=ImageSource(image), unread_region_count=30 if "foreign" in name else 1)]

    def explain_examples(self, examples, parse_outputs):
        self.answer_event.wait()
        return super().explain_examples(examples, parse_outputs)


@pytest.fixture(scope="module")
def pipeline():
    return create_rule_pipeline(pipeline_class=ControlledPipeline)


@pytest.fixture(scope="module")
def port(pipeline):
    """Serve the UI with `http_proxy` set to a socket of this test that accepts no connection."""
    with bind_socket(0) as listener, bind_socket(0) as proxy, pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("http_proxy", f"http://{HOST}:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        server = create_server(pipeline)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        yield listener.getsockname()[1]
        pipeline.answer_event.set()
        server.should_exit = True
        thread.join()


@pytest.fixture
def page(open_page, port, pipeline):
    pipeline.answer_event.set()
    return open_page(f"http://{HOST}:{port}/")


def choose_file(page, name="receipt.png", content=RECEIPT_BYTES):
    page.locator("input[type=file]").set_input_files(
        {"name": name, "mimeType": "image/png", "buffer": content}
    )


def submit_question(page, key):
    page.get_by_label("Question").fill(f"what is the {key}?")
    page.get_by_label("Question").press("Enter")


def assert_answer(page, key, answer):
    submit_question(page, key)
    expect(page.locator(".answer")).to_have_text(answer)


def send_request(port, method, path, body=None, headers=None):
    with closing(http.client.HTTPConnection(HOST, port)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read()


def test_dropped_receipt_is_readable_and_only_the_answer_is_marked(page):
    transfer = page.evaluate_handle(
        """(content) => {
          const transfer = new DataTransfer();
          transfer.items.add(new File([Uint8Array.fromBase64(content)], "<b>receipt.png"));
          return transfer;
        }""",
        base64.b64encode(RECEIPT_BYTES).decode(),
    )
    page.locator(".drop-zone").dispatch_event("drop", {"dataTransfer": transfer})
    assert_answer(page, "date", "14/03/2024")
    assert page.locator(".source").text_content() == "<b>receipt.png"
    assert page.locator(".stage image").bounding_box()["width"] > 900
    assert page.locator(".stage :is(line, circle, text, .box)").count() == 0
    np.testing.assert_allclose(measure_marks(page, "copied", 500), [RECEIPT_LAYOUT["ocr"][3]["box"]], atol=3)


@pytest.mark.parametrize(("name", "content"), [("notes.jpg", b"plain text"), ("empty.png", b"")])
def test_invalid_file_replaces_the_answer_with_the_error_of_ask(page, name, content, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name) as error:
        create_rule_pipeline()(name, "what is the date?")
    choose_file(page)
    assert_answer(page, "date", "14/03/2024")
    choose_file(page, name, content)
    expect(page.get_by_role("alert")).to_have_text(str(error.value))
    assert page.locator(".answer, .stage").count() == 0


def test_second_question_supersedes_a_pending_question(page, pipeline):
    choose_file(page)
    pipeline.answer_event.clear()
    for key in ("date", "total"):
        with page.expect_request("**/answer"):
            submit_question(page, key)
    pipeline.answer_event.set()
    assert page.locator(".answer").text_content() == "210.00"
    assert page.locator("h2").text_content() == "what is the total?"


def test_replacing_or_removing_the_file_clears_the_result(page):
    choose_file(page)
    assert_answer(page, "date", "14/03/2024")
    choose_file(page, "second.png")
    expect(page.locator(".source")).to_have_text("second.png")
    assert page.locator(".answer, .mark").count() == 0
    assert_answer(page, "date", "14/03/2024")
    page.get_by_role("button", name="Remove file").click()
    assert page.locator(".answer, .stage").count() == 0


def test_answer_is_in_view_on_the_same_tab_after_a_second_question(page):
    choose_file(page)
    assert_answer(page, "date", "14/03/2024")
    page.get_by_role("tab", name="Token graph").click()
    page.evaluate("scrollTo(0, 500)")
    assert_answer(page, "total", "210.00")
    expect(page.locator(".stage .mark")).to_be_in_viewport()
    expect(page.locator(".answer")).to_be_in_viewport(ratio=1)
    page.locator(".answer").click(trial=True)
    assert page.get_by_role("tab", selected=True).text_content().startswith("Token graph")


def test_reload_restores_the_file_and_the_answer_on_a_phone(page):
    page.set_viewport_size(PHONE_VIEWPORT)
    choose_file(page)
    assert_answer(page, "total", "210.00")
    page.reload()
    expect(page.locator(".answer")).to_have_text("210.00")
    assert_legible(page)


def test_only_much_unread_text_is_reported(page):
    choose_file(page, "receipt.png")
    assert_answer(page, "total", "210.00")
    assert "could not be read" not in page.locator("body").inner_text()
    choose_file(page, "foreign.png")
    assert_answer(page, "total", "210.00")
    assert "30 regions of text could not be read" in page.locator(".warning").text_content()


def test_pdf_shows_the_page_that_answered_upright(page):
    first_page, _ = draw_receipt([("HARBOUR", "CAFE"), ("Green", "Tea")])
    second_page, layout = draw_receipt([("Number", "A1047"), ("Total", "12.50"), ("Thank", "you")])
    rotated_page = second_page.transpose(Image.Transpose.ROTATE_90)
    pdf = encode_image(first_page, "PDF", resolution=144, save_all=True, append_images=[rotated_page])
    choose_file(page, "invoice.pdf", pdf)
    assert_answer(page, "total", "12.50")
    assert page.locator(".source").text_content() == "invoice.pdf · page 2 of 2 · rotated upright"
    np.testing.assert_allclose(measure_marks(page, "copied", 500), [layout["ocr"][3]["box"]], atol=15)


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"Host": "rebound.example"}, 400),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": f"http://{HOST}:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Length": str(MAX_UPLOAD_BYTES + 1)}, 413),
    ],
)
def test_cross_origin_or_oversized_request_is_rejected(port, headers, expected_status):
    assert send_request(port, "POST", "/uploads", headers=headers)[0] == expected_status


def test_oldest_upload_is_evicted(port):
    responses = [send_request(port, "POST", "/uploads", RECEIPT_BYTES) for _ in range(MAX_STORED_UPLOADS + 1)]
    paths = [f"/uploads/{json.loads(body)['upload_id']}" for _, body in responses[:2]]
    assert [send_request(port, "GET", path)[0] for path in paths] == [404, 200]


def test_command_loads_the_default_model_without_an_argument(monkeypatch):
    def raise_model_name(model, **options):
        raise InputError(f"model={model}")

    monkeypatch.setattr(ssgn_tf.pipeline, "load_pipeline", raise_model_name)
    with pytest.raises(InputError, match="model=default"):
        ui(port=0)


def test_port_in_use_raises_input_error(port):
    with pytest.raises(InputError, match="--port"):
        bind_socket(port)
