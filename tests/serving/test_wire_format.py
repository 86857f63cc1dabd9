import pytest
from google.protobuf.message import DecodeError
from tensorflow.core.example.example_pb2 import Example

from serving.errors import ServingError
from serving.protocol import wire_format


def serialize_feature(**feature):
    return Example(features={"feature": {"key": feature}}).SerializeToString()


def validate_examples(serialized_examples):
    wire_format.validate_entry_count(serialized_examples, Example.DESCRIPTOR)


@pytest.fixture(autouse=True)
def _limit_entries_to_300(monkeypatch):
    monkeypatch.setattr(wire_format, "MAX_REQUEST_ENTRIES", 300)


@pytest.mark.parametrize("value", [b"x" * 200, b""], ids=["long", "empty"])
def test_every_field_is_an_entry(value):
    # The features, the map entry, its key, its value and the list are five more fields.
    validate_examples([serialize_feature(bytes_list={"value": [value] * 295})])
    with pytest.raises(ServingError, match="more than 300"):
        validate_examples([serialize_feature(bytes_list={"value": [value] * 296})])


def test_packed_integers_are_entries_and_packed_floats_are_not():
    validate_examples([serialize_feature(float_list={"value": [1] * 999})])
    with pytest.raises(ServingError):
        validate_examples([serialize_feature(int64_list={"value": [1] * 999})])


def test_limit_applies_to_all_messages_together():
    with pytest.raises(ServingError):
        validate_examples([serialize_feature(bytes_list={"value": [b""] * 200})] * 2)


@pytest.mark.parametrize("data", [b"\xff" * 400, b"\x0f" * 400, b"\x0a\xff\x7f" + b"\x08\x01" * 200])
def test_malformed_message_raises_decode_error(data):
    with pytest.raises(DecodeError):
        validate_examples([data])
