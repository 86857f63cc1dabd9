"""Group examples into serialized batches of similar size."""

from collections.abc import Iterable, Iterator
from itertools import batched

import tensorflow as tf

from data_tfrecord.example import Example
from data_tfrecord.storage import proto
from serving.bucketing import bucket_by_size, get_example_size

SERIALIZED_SIGNATURE = [tf.TensorSpec([None], tf.string)]

_SORT_WINDOW_SIZE = 256
_MAX_BATCH_SIZE = 64


def iter_serialized_batches(examples: Iterable[Example]) -> Iterator[tuple[list[Example], tf.Tensor]]:
    """Yield each batch's examples and their serialized form `(batch_size,)`, not in the input order."""
    for window in batched(examples, _SORT_WINDOW_SIZE, strict=False):
        for indices in bucket_by_size([get_example_size(example) for example in window], _MAX_BATCH_SIZE):
            batch = [window[index] for index in indices]
            yield batch, tf.constant([proto.serialize(example) for example in batch])
