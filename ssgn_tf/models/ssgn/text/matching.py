"""Match the words of an answer to the answer vocabulary and to the OCR tokens, as M4C does."""

from collections.abc import Sequence

import tensorflow as tf
import tensorflow_text

from ssgn_tf.models.ssgn.vocabulary import SPECIAL_WORDS
from ssgn_tf.preprocessing.word_parts import PART_SEPARATOR, WHITESPACE_PATTERN, mark_part_boundaries


def normalize_text(text: tf.Tensor, *, split_possessive: bool, word_parts: bool = False) -> tf.Tensor:
    """Convert strings of any shape to M4C's form for matching, which is never shown to a user.

    Args:
        text: The strings.
        split_possessive: Whether `'s` is a word. It has no effect with `word_parts`.
        word_parts: Whether to split words into parts, and fold full-width forms to ASCII.

    Returns:
        Lower-case words separated by single spaces, without commas or question marks.
    """
    if not word_parts:
        return _normalize_words(tf.strings.regex_replace(text, "[,?]", ""), split_possessive)
    return _collapse_spaces(
        tf.strings.regex_replace(_normalize_parts(mark_part_boundaries(text)), "[,?]", "")
    )


def strip_punctuation(words: tf.Tensor) -> tf.Tensor:
    """Remove the punctuation around each word that has a letter or a digit."""
    return tf.strings.regex_replace(words, r"^[^\pL\pN]*(.*[\pL\pN]\pM*)[^\pL\pN]*$", r"\1")


def hash_strings(text: tf.Tensor) -> tf.Tensor:
    """Hash strings to 63 bits. Pairwise comparison of hashes is many times faster than that of strings."""
    return tf.strings.to_hash_bucket_fast(text, 2**63 - 1)


class AnswerMatcher:
    """Finds the vocabulary words and OCR tokens that can produce each word of an answer.

    Args:
        answer_words: The answer vocabulary, without the special words.
        split_possessive: See `normalize_text`.
        lenient: Whether a token also matches a word from which it differs only in the surrounding
            punctuation. An isolated comma is then a word.
        word_parts: See `normalize_text`.
    """

    def __init__(
        self,
        answer_words: Sequence[str],
        *,
        split_possessive: bool,
        lenient: bool = False,
        word_parts: bool = False,
    ) -> None:
        self.split_possessive, self.lenient, self.word_parts = split_possessive, lenient, word_parts
        self.vocabulary_size = len(SPECIAL_WORDS) + len(answer_words)
        # A table cannot be empty, and no word is the empty string.
        word_ids = tf.concat([[-1], tf.range(len(SPECIAL_WORDS), self.vocabulary_size)], 0)
        self._word_ids = tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(["", *answer_words], word_ids), -1
        )

    def split_answers(self, answers: tf.Tensor) -> tf.Tensor:
        """Split `(batch_size, answer_count)` answers into normalized words.

        Returns:
            `(batch_size, answer_count, word_count)`, where each answer ends in at least one empty string.
        """
        return _split_padded(self._normalize_text(answers))

    def find_matches(self, words: tf.Tensor, tokens: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Find every output id that produces each word.

        Args:
            words: `(batch_size, answer_count, word_count)`, from `split_answers`.
            tokens: `(batch_size, node_count)`, the OCR tokens.

        Returns:
            Each word's vocabulary id or -1, and the mask `(batch_size, answer_count, word_count,
            1 + node_count)` of its matches: first the vocabulary, then each token.
        """
        word_ids = self._word_ids.lookup(words)
        copies = self.find_copies(words, tokens, lenient=self.lenient)
        return word_ids, tf.concat([(word_ids >= 0)[..., None], copies], -1)

    def find_copies(self, words: tf.Tensor, tokens: tf.Tensor, *, lenient: bool) -> tf.Tensor:
        """Compute the mask `(batch_size, answer_count, word_count, node_count)` of matching tokens."""
        tokens = self._normalize_text(tokens, is_split=True)
        if lenient:
            words, tokens = strip_punctuation(words), strip_punctuation(tokens)
        return _compare_words(words, tokens)

    def find_exact_copies(self, answers: tf.Tensor, tokens: tf.Tensor) -> tf.Tensor:
        """Compute a lenient matcher's `find_copies` mask for tokens that have the answer's commas too."""
        words = _split_padded(self._normalize_case(answers, is_split=False))
        return _compare_words(words, self._normalize_case(tokens, is_split=True))

    def compute_answerable_mask(
        self, answers: tf.Tensor, answer_count: tf.Tensor, tokens: tf.Tensor
    ) -> tf.Tensor:
        """Compute whether the model can produce any answer of each example, `(batch_size,)`."""
        words = self.split_answers(answers)
        has_match = tf.reduce_any(self.find_matches(words, tokens)[1], -1) | (words == "")
        answer_mask = tf.sequence_mask(answer_count, tf.shape(answers)[1])
        return tf.reduce_any(tf.reduce_all(has_match, -1) & answer_mask, 1)

    def _normalize_text(self, text: tf.Tensor, *, is_split: bool = False) -> tf.Tensor:
        if not self.lenient:
            return normalize_text(text, split_possessive=self.split_possessive, word_parts=self.word_parts)
        text = self._normalize_case(text, is_split=is_split)
        return tf.strings.regex_replace(text, "[,?]*([^ ,?])[,?]*", r"\1")

    def _normalize_case(self, text: tf.Tensor, *, is_split: bool) -> tf.Tensor:
        if not self.word_parts:
            return _normalize_words(text, self.split_possessive)
        return _normalize_parts(text if is_split else mark_part_boundaries(text))


def _normalize_words(text: tf.Tensor, split_possessive: bool) -> tf.Tensor:
    text = tf.strings.lower(tensorflow_text.normalize_utf8(text, "NFC"), "utf-8")
    return _collapse_spaces(tf.strings.regex_replace(text, "'s", " 's") if split_possessive else text)


def _normalize_parts(marked_text: tf.Tensor) -> tf.Tensor:
    text = tf.strings.regex_replace(marked_text, WHITESPACE_PATTERN, PART_SEPARATOR)
    text = tf.strings.lower(tensorflow_text.normalize_utf8(text, "NFKC"), "utf-8")
    # NFKC expands some characters, such as a spacing accent, to a sequence with a space.
    text = tf.strings.regex_replace(text, " ", "")
    return _collapse_spaces(tf.strings.regex_replace(text, PART_SEPARATOR, " "))


def _collapse_spaces(text: tf.Tensor) -> tf.Tensor:
    return tf.strings.strip(tf.strings.regex_replace(text, r"[\s\pZ]+", " "))


def _split_padded(answers: tf.Tensor) -> tf.Tensor:
    words = tf.strings.split(tf.reshape(answers, [-1]))
    word_count = tf.cast(tf.reduce_max(words.row_lengths()), tf.int32) + 1
    padded_words = words.to_tensor(shape=tf.stack([-1, word_count]))
    return tf.reshape(padded_words, [tf.shape(answers)[0], tf.shape(answers)[1], word_count])


def _compare_words(words: tf.Tensor, tokens: tf.Tensor) -> tf.Tensor:
    return (hash_strings(words)[..., None] == hash_strings(tokens)[:, None, None]) & (words != "")[..., None]
