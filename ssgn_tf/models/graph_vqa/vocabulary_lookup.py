"""Map words, relations, attributes and answers to ids, ignoring letter case and surrounding whitespace."""

from collections import Counter
from collections.abc import Sequence

import tensorflow as tf


def normalize_terms(texts: tf.Tensor) -> tf.Tensor:
    """Lower-case and strip each of `texts`."""
    return tf.strings.strip(tf.strings.lower(texts, "utf-8"))


def split_labels(labels: tf.Tensor) -> tf.Tensor:
    """Split `labels` of any shape into `(label_count, attribute_count)`, with at least one empty column."""
    attributes = tf.strings.split(tf.reshape(labels, [-1])).to_tensor()
    return tf.pad(attributes, [[0, 0], [0, 1]], constant_values="")


def build_vocabulary(counts: Counter[str], min_count: int = 1) -> tuple[str, ...]:
    """List the normalized terms that occur at least `min_count` times, by descending frequency."""
    # Normalize with the graph's ops, because Python lower-cases a few characters differently.
    normalized_terms = normalize_terms(tf.constant(list(counts), tf.string)).numpy()
    merged_counts: Counter[str] = Counter()
    for term, count in zip(normalized_terms, counts.values(), strict=True):
        merged_counts[term.decode()] += count
    frequent_terms = (term for term, count in merged_counts.items() if term and count >= min_count)
    return tuple(sorted(frequent_terms, key=lambda term: (-merged_counts[term], term)))


class VocabularyLookup:
    """A hash table from terms to ids. Ids start at 1, and 0 is out of vocabulary.

    Args:
        terms: The normalized terms, in id order.
    """

    def __init__(self, terms: Sequence[str]) -> None:
        keys = ["", *terms]
        self.table = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(keys, tf.range(len(keys))), 0
        )

    def get_ids(self, texts: tf.Tensor) -> tf.Tensor:
        """Normalize `texts` and return their int32 ids, in the same shape."""
        return self.table.lookup(normalize_terms(texts))
