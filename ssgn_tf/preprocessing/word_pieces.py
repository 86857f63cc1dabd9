"""BERT's WordPiece tokenization, using only the two text ops that TF-Serving links."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import tensorflow as tf
import tensorflow_text

from ssgn_tf.layers.basic import PAD_TOKEN_ID

SPECIAL_PIECES = ("[PAD]", "[UNK]", "[CLS]", "[SEP]")
MAX_TOKENS_PER_WORD = 8


class WordPieceTokenizer:
    """Converts strings to word piece ids, padded with `PAD_TOKEN_ID`.

    Args:
        vocabulary: The word pieces, including `SPECIAL_PIECES`.
        lower_case: Whether to lower-case the text and strip its accents first.
    """

    def __init__(self, vocabulary: Sequence[str], lower_case: bool) -> None:
        self._tokenizer = tensorflow_text.FastBertTokenizer(
            list(vocabulary), token_out_type=tf.int32, lower_case_nfd_strip_accents=lower_case
        )
        self._start_id, self._end_id = vocabulary.index("[CLS]"), vocabulary.index("[SEP]")

    def tokenize_sentences(self, texts: tf.Tensor, max_length: int) -> tuple[tf.Tensor, tf.Tensor]:
        """Tokenize `(batch_size,)` strings as `[CLS] pieces [SEP]`.

        Returns:
            The ids `(batch_size, length)` with `length <= max_length`, and the mask `(batch_size,)` of the
            truncated rows.
        """
        token_ids = self._tokenizer.tokenize(texts)
        full_lengths = tf.cast(token_ids.row_lengths(), tf.int32)
        lengths = tf.minimum(full_lengths, max_length - 2)
        ids = token_ids.to_tensor(PAD_TOKEN_ID, shape=tf.stack([-1, tf.reduce_max(lengths) + 1]))
        ids = tf.where(tf.range(tf.shape(ids)[1]) == lengths[:, None], self._end_id, ids)
        return tf.pad(ids, [[0, 0], [1, 0]], constant_values=self._start_id), full_lengths > lengths

    def tokenize_words(self, texts: tf.Tensor) -> tf.Tensor:
        """Tokenize `(batch_size, node_count)` strings, keeping the first `MAX_TOKENS_PER_WORD` ids of each.

        Returns:
            `(batch_size, node_count, length)`.
        """
        token_ids = self._tokenizer.tokenize(tf.reshape(texts, [-1]))
        length = tf.cast(
            tf.clip_by_value(tf.reduce_max(token_ids.row_lengths()), 1, MAX_TOKENS_PER_WORD), tf.int32
        )
        ids = token_ids.to_tensor(PAD_TOKEN_ID, shape=tf.stack([-1, length]))
        return tf.reshape(ids, [tf.shape(texts)[0], tf.shape(texts)[1], length])


def build_wordpiece_vocabulary(texts: Iterable[str], size: int) -> tuple[str, ...]:
    """Build the word pieces of a model without a pretrained text encoder.

    Returns:
        The special pieces, every character of `texts`, and the `size` most frequent words.
    """
    word_counts: Counter[str] = Counter()
    for text in texts:
        decomposed = unicodedata.normalize("NFD", text.lower())
        unaccented = "".join(character for character in decomposed if not unicodedata.combining(character))
        word_counts.update(re.findall(r"[^\W_]+|\S", unaccented))
    characters = sorted({character for word in word_counts for character in word})
    continuations = [f"##{character}" for character in characters]
    words = [word for word, count in word_counts.most_common(size) if count > 1]
    return tuple(dict.fromkeys([*SPECIAL_PIECES, *characters, *continuations, *words]))
