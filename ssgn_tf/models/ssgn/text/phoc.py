"""The pyramidal histogram of characters (Almazan et al. 2014), in M4C's layout."""

import string

import numpy as np
import tensorflow as tf

from ssgn_tf.models.ssgn.config import PHOC_DIM

ALPHABET = string.ascii_lowercase + string.digits
BIGRAMS = """
    th he in er an re es on st nt en at ed nd to or ea ti ar te ng al it as is ha et se ou of le sa ve ro
    ra ri hi ne me de co ta ec si ll so na li la el
""".split()  # noqa: SIM905
LEVELS = (2, 3, 4, 5)

_LETTER_IDS = np.array([ALPHABET.find(chr(code)) for code in range(128)], np.int32)
_BIGRAM_IDS = np.array(
    [
        [BIGRAMS.index(first + second) if first + second in BIGRAMS else -1 for second in ALPHABET]
        for first in ALPHABET
    ],
    np.int32,
)


def compute_phoc(words: tf.Tensor) -> tf.Tensor:
    """Compute which letters and bigrams occur in which region of each word.

    Args:
        words: `(batch_size, node_count)` strings.

    Returns:
        `(batch_size, node_count, PHOC_DIM)` zeros and ones.
    """
    normalized = tf.strings.regex_replace(tf.strings.lower(tf.reshape(words, [-1]), "utf-8"), "[^a-z0-9]", "")
    characters = tf.strings.unicode_decode(normalized, "UTF-8").with_row_splits_dtype(tf.int32)
    word_indices, letter_ids = characters.value_rowids(), tf.gather(_LETTER_IDS, characters.values)
    positions = tf.range(tf.size(word_indices)) - tf.gather(characters.row_starts(), word_indices)
    lengths = tf.gather(characters.row_lengths(), word_indices)
    bigram_ids = tf.gather_nd(_BIGRAM_IDS, tf.stack([letter_ids, tf.pad(letter_ids, [[0, 1]])[1:]], 1))
    bigram_ids = tf.where(positions + 1 < lengths, bigram_ids, -1)

    def compute_histogram(
        ids: tf.Tensor, id_count: int, ngram_length: int, levels: tuple[int, ...]
    ) -> tf.Tensor:
        in_region = _compute_region_mask(positions, ngram_length, lengths, levels) & (ids >= 0)[:, None]
        ngrams, regions = tf.unstack(tf.cast(tf.where(in_region), tf.int32), 2, axis=1)
        indices = tf.stack([tf.gather(word_indices, ngrams), regions * id_count + tf.gather(ids, ngrams)], 1)
        counts = tf.scatter_nd(
            indices, tf.ones_like(ngrams, tf.float32), [tf.size(normalized), sum(levels) * id_count]
        )
        return tf.minimum(counts, 1.0)

    histograms = [
        compute_histogram(letter_ids, len(ALPHABET), 1, LEVELS),
        compute_histogram(bigram_ids, len(BIGRAMS), 2, (2,)),
    ]
    return tf.reshape(tf.concat(histograms, 1), [tf.shape(words)[0], tf.shape(words)[1], PHOC_DIM])


def _compute_region_mask(
    positions: tf.Tensor, ngram_length: int, lengths: tf.Tensor, levels: tuple[int, ...]
) -> tf.Tensor:
    """Compute whether at least half of each n-gram lies in each region, `(ngram_count, region_count)`.

    Ties must round as in M4C's float32 code. A float64 quotient rounded to float32 equals float32 division,
    whereas TensorFlow's vectorized float32 division may differ in the last bit.
    """

    def divide_rounded(numerator: tf.Tensor, denominator: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.cast(numerator, tf.float64) / tf.cast(denominator, tf.float64), tf.float32)

    start, stop = (
        divide_rounded(positions, lengths)[:, None],
        divide_rounded(positions + ngram_length, lengths)[:, None],
    )
    region_starts = np.array([region / level for level in levels for region in range(level)], np.float32)
    region_stops = np.array([(region + 1) / level for level in levels for region in range(level)], np.float32)
    return (
        divide_rounded(tf.minimum(stop, region_stops) - tf.maximum(start, region_starts), stop - start) >= 0.5
    )
