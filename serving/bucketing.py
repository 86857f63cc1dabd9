"""Group rows of similar size into batches, to limit the cost of padding.

The size of a row is its number of words and objects. Attention is quadratic in the size, and every row of
a batch costs as much as the largest row. A question counts only if it is longer than its page, so the
questions about one page have the same size and stay adjacent, and the model can share that page between them.
"""

from collections.abc import Iterable, Iterator, Sequence

from google.protobuf.message import DecodeError
from tensorflow.core.example import example_pb2

from data_tfrecord.example import Example
from data_tfrecord.limits import MAX_WORDS
from serving.errors import ServingError
from serving.protocol.tensors import Arrays
from serving.protocol.wire_format import validate_entry_count

LARGE_REQUEST_THRESHOLD = 1000

# Cost is measured in node pairs. Both constants are fitted to timings of the `small` config.
_EXTRA_NODE_COUNT = 16
_CALL_OVERHEAD_COST = 150_000
_SHARED_PAGE_DISCOUNT = 2  # Rows of equal size usually hold the same page.
# Longer text counts as several words even without spaces, because a model may split it into characters.
_MAX_BYTES_PER_WORD = 4
_PAGE_FEATURES = ("ocr_text", "candidates", "object_labels")


def get_example_size(example: Example) -> int:
    """Return the number of OCR words and objects in `example`, or of question words if that is larger."""
    texts = [text.encode() for text in (*example.ocr.texts, *example.candidates)]
    return max(len(example.question.split()), _count_words(texts) + len(example.objects))


def get_row_sizes(inputs: Arrays) -> list[int]:
    """Return the size of each row of a request to any signature. Padding entries count as words.

    Args:
        inputs: Non-empty arrays `(row_count, ...)`.

    Raises:
        ServingError: If `inputs["examples"]` has a malformed `tf.train.Example`, or too many entries.
    """
    if "examples" in inputs:
        try:
            validate_entry_count(inputs["examples"].tolist(), example_pb2.Example.DESCRIPTOR)
            return [_get_serialized_example_size(data) for data in inputs["examples"]]
        except DecodeError as error:
            raise ServingError(f"Could not parse example input: a row is not a tf.Example: {error}") from None
    row_count = len(next(iter(inputs.values())))
    # A numeric input may have a longer sequence axis than the corresponding text input.
    sequence_length = max((array.shape[1] for array in inputs.values() if array.ndim > 2), default=0)
    string_arrays = [array for array in inputs.values() if array.dtype == object]
    return [
        max(
            sequence_length,
            sum(_count_words(array[row_index].flat) for array in string_arrays if array.ndim > 1),
            _count_words(array[row_index] for array in string_arrays if array.ndim == 1),
        )
        for row_index in range(row_count)
    ]


def can_share_batch(sizes: Sequence[int]) -> bool:
    """Return whether rows of `sizes` are within the limits on a batch's padding cost and total cost."""
    padded_cost = len(sizes) * _estimate_cost(max(sizes))
    padding_cost = padded_cost - sum(map(_estimate_cost, sizes))
    if not padding_cost:
        padded_cost //= _SHARED_PAGE_DISCOUNT
    return padding_cost <= _CALL_OVERHEAD_COST and padded_cost <= _estimate_cost(LARGE_REQUEST_THRESHOLD)


def bucket_by_size(sizes: Sequence[int], batch_size: int) -> Iterator[list[int]]:
    """Split the indices of the non-empty `sizes` into batches of at most `batch_size`, smallest first."""
    batch: list[int] = []
    for index in sorted(range(len(sizes)), key=sizes.__getitem__):
        if batch and (len(batch) == batch_size or not can_share_batch([sizes[i] for i in (*batch, index)])):
            yield batch
            batch = []
        batch.append(index)
    yield batch


def _estimate_cost(size: int) -> int:
    return (size + _EXTRA_NODE_COUNT) ** 2


def _get_serialized_example_size(data: bytes) -> int:
    features = example_pb2.Example.FromString(data).features.feature
    page_size = sum(_count_words(features[key].bytes_list.value) for key in _PAGE_FEATURES)
    question_size = _count_words(features["question"].bytes_list.value)
    # The graph pads every list to the longest in the batch, including those that the model ignores.
    return max(page_size, question_size, *(len(feature.bytes_list.value) for feature in features.values()))


def _count_words(texts: Iterable[bytes]) -> int:
    entries = list(texts)
    size = max(len(entries), sum(map(len, entries)) // _MAX_BYTES_PER_WORD)
    if size > MAX_WORDS:  # The row is in a separate batch regardless of the exact count.
        return size
    return max(size, len(b" ".join(entries).decode(errors="replace").split()))
