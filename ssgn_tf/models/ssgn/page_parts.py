"""List the OCR nodes of examples as Python strings, for label alignment."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import batched

import tensorflow as tf

from data_tfrecord.batch import parse_batch
from data_tfrecord.example import Example, Regions
from data_tfrecord.storage import proto
from ssgn_tf.models.ssgn.config import SSGNConfig
from ssgn_tf.models.ssgn.preprocessor import select_tokens
from ssgn_tf.preprocessing.batching import SERIALIZED_SIGNATURE

_BATCH_SIZE = 64


def iter_page_parts(config: SSGNConfig, examples: Iterable[Example]) -> Iterator[list[tuple[str, bool]]]:
    """Yield each example's OCR nodes in the model's order, without the candidates.

    Any run of consecutive nodes, joined with a space before each node that is not joined, is an answer that
    the model can be trained to copy.

    Args:
        config: The config whose `inputs` and `caps` determine the nodes.
        examples: The examples, which are read one batch ahead.

    Yields:
        For each node, its text and whether it follows the previous node without a space.
    """
    select_parts = _build_part_selector(config)
    pages = (
        replace(example, ocr=replace(example.ocr, features={}), objects=Regions(), candidates=())
        for example in examples
    )
    for batch in batched(map(proto.serialize, pages), _BATCH_SIZE, strict=False):
        columns = (column.numpy().tolist() for column in select_parts(tf.constant(batch)))
        for texts, joined_flags, count in zip(*columns, strict=True):
            yield [(text.decode(), flag) for text, flag in zip(texts[:count], joined_flags, strict=False)]


@lru_cache(maxsize=1)
def _build_part_selector(config: SSGNConfig) -> Callable[[tf.Tensor], list[tf.Tensor]]:
    @tf.function(input_signature=SERIALIZED_SIGNATURE, autograph=False)
    def select_parts(serialized: tf.Tensor) -> list[tf.Tensor]:
        tokens = select_tokens(parse_batch(serialized, {}), config)
        return [tokens.text, tokens.is_joined, tokens.count]

    return select_parts
