"""Helpers that call a server without the product's client code."""

import json
import time
from http.client import HTTPConnection

import httpx
import tensorflow as tf
from prometheus_client.parser import text_string_to_metric_families
from tensorflow_serving.apis.predict_pb2 import PredictRequest

PREDICT_PATH = "/v1/models/ssgn:predict"
ANSWER_PATH = "/v1/models/ssgn:answer"
METRICS_PATH = "/monitoring/prometheus/metrics"


def build_predict_request(inputs, signature_name="", model_name="ssgn"):
    """Build a `PredictRequest` from `inputs` with TensorFlow's tensor encoder."""
    request = PredictRequest(model_spec={"name": model_name, "signature_name": signature_name})
    for name, value in inputs.items():
        request.inputs[name].CopyFrom(tf.make_tensor_proto(value))
    return request


def decode_outputs(response):
    """Return each output of the `PredictResponse` as a nested list."""
    return {name: tf.make_ndarray(tensor).tolist() for name, tensor in response.outputs.items()}


def send_http_request(port, path, body=None, headers=None):
    """Send GET, or POST if there is a `body`. Return the status and the response's text."""
    connection = HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, data, headers or {})
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def post_form(port, path=ANSWER_PATH, **fields):
    """Post a multipart form in which `bytes` are files and lists repeat a field. Return status and JSON."""
    parts = [
        (name, ("upload", value) if isinstance(value, bytes) else (None, value))
        for name, values in fields.items()
        for value in (values if isinstance(values, list) else [values])
    ]
    request = httpx.Request("POST", "http://127.0.0.1", files=parts)
    status, text = send_http_request(
        port, path, request.read(), {"Content-Type": request.headers["Content-Type"]}
    )
    return status, json.loads(text)


def get_metric(port, name, **labels):
    """Return the value of the Prometheus sample with `name` and `labels`, or 0 if there is none."""
    families = text_string_to_metric_families(send_http_request(port, METRICS_PATH)[1])
    samples = [sample for family in families for sample in family.samples]
    return sum(sample.value for sample in samples if sample.name == name and sample.labels == labels)


def wait_until(condition):
    """Poll `condition` until it is true. Fail after a timeout of 120 seconds."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "timed out waiting for the condition"
        time.sleep(0.02)
