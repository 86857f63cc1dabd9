"""Count the entries of serialized protocol buffers before parsing them.

An empty string or nested message takes 2 bytes on the wire, and up to 100 times as much once it is parsed.
The protobuf library has no limit on the number of such entries.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError

from serving.errors import ServingError
from serving.protocol.limits import MAX_REQUEST_ENTRIES

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_WIRE_TYPE_BYTES = {1: 8, 5: 4}
_MAX_VARINT_BYTES = 10
_MAX_NESTING_DEPTH = 16
_NON_EXPANDING_TYPES = (
    FieldDescriptor.TYPE_BYTES,
    FieldDescriptor.TYPE_STRING,
    FieldDescriptor.TYPE_FLOAT,
    FieldDescriptor.TYPE_DOUBLE,
)


def validate_entry_count(serialized_messages: Sequence[bytes], descriptor: Descriptor) -> None:
    """Check that the messages have at most `MAX_REQUEST_ENTRIES` entries in total.

    Each field is an entry, at any depth, and so is each byte of a packed list of integers.

    Args:
        serialized_messages: The serialized messages.
        descriptor: The descriptor of their type.

    Raises:
        ServingError: If there are too many entries.
        DecodeError: If a message is malformed.
    """
    if sum(map(len, serialized_messages)) <= MAX_REQUEST_ENTRIES:
        return
    total_count = 0
    for count in chain.from_iterable(
        _iter_entry_counts(data, 0, len(data), descriptor, depth=0) for data in serialized_messages
    ):
        total_count += count
        if total_count > MAX_REQUEST_ENTRIES:
            raise ServingError(
                f"the request has more than {MAX_REQUEST_ENTRIES:,} strings, integers and nested messages"
            )


def _iter_entry_counts(
    data: bytes, offset: int, end: int, descriptor: Descriptor, depth: int
) -> Iterator[int]:
    if depth > _MAX_NESTING_DEPTH:
        raise DecodeError(f"messages are nested more than {_MAX_NESTING_DEPTH} levels deep")
    fields = dict(descriptor.fields_by_number) if offset < end else {}
    while offset < end:
        tag, offset = _read_varint(data, offset)
        wire_type = tag & 7
        yield 1
        if wire_type == _LENGTH_DELIMITED:
            length, start = _read_varint(data, offset)
            offset = start + length
            field = fields.get(tag >> 3)
            if not length or field is None or field.type in _NON_EXPANDING_TYPES:
                continue
            if field.message_type is None:
                yield length
            else:
                yield from _iter_entry_counts(data, start, offset, field.message_type, depth + 1)
        elif wire_type == _VARINT:
            _, offset = _read_varint(data, offset)
        elif wire_type in _FIXED_WIRE_TYPE_BYTES:
            offset += _FIXED_WIRE_TYPE_BYTES[wire_type]
        else:
            raise DecodeError(f"unsupported wire type {wire_type}")


def _read_varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return the varint at `offset` and the offset after it."""
    if offset < len(data) and data[offset] < 0x80:
        return data[offset], offset + 1
    value = 0
    for index, byte in enumerate(data[offset : offset + _MAX_VARINT_BYTES]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, offset + index + 1
    raise DecodeError(f"truncated varint at offset {offset}")
