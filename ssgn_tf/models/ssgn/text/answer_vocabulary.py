"""Derive the answer vocabulary and the decoding step limit from the training examples."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import batched, islice

import tensorflow as tf

from data_tfrecord import limits
from data_tfrecord.errors import prefix_errors
from data_tfrecord.example import Example
from data_tfrecord.readers.mmf import vocabulary_file
from ssgn_tf.models.ssgn.config import AnswerConfig
from ssgn_tf.models.ssgn.text.matching import normalize_text
from ssgn_tf.models.ssgn.vocabulary import SPECIAL_WORDS

_PAPER_STEP_COUNT = 12
_EXAMPLES_PER_CHUNK = 4096


def build_answer_vocabulary(
    examples: Iterable[Example], config: AnswerConfig, *, word_parts: bool = False
) -> tuple[tuple[str, ...], int]:
    """Build the list of words that the model can produce without copying.

    Args:
        examples: The training examples.
        config: The `answers` section of the config.
        word_parts: The value of `inputs.word_parts`.

    Returns:
        The words of `config.vocabulary_file` or, without one, the most frequent words in the answers; and
        the number of decoding steps that the longest answer needs.
    """

    def split_texts(texts: Sequence[str]) -> list[list[str]]:
        normalized = normalize_text(
            tf.constant(texts, tf.string), split_possessive=config.split_possessive, word_parts=word_parts
        )
        return [text.decode().split() for text in normalized.numpy()]

    word_counts: Counter[str] = Counter()
    max_answer_length = 0
    pages = ((example.answers, " ".join(example.ocr.texts + example.candidates)) for example in examples)
    for chunk in batched(pages, _EXAMPLES_PER_CHUNK, strict=False):
        word_lists = iter(split_texts([text for answers, page in chunk for text in (page, *answers)]))
        for answers, _ in chunk:
            page_words, *answer_word_lists = islice(word_lists, 1 + len(answers))
            words = {word for answer_words in answer_word_lists for word in answer_words}
            word_counts.update(words if config.count_copyable else words.difference(page_words))
            max_answer_length = max([max_answer_length, *map(len, answer_word_lists)])
    step_count = max(min(max_answer_length, limits.MAX_ANSWER_WORDS) + 1, _PAPER_STEP_COUNT)
    if config.copy_only:
        return (), step_count
    if config.vocabulary_file is not None:
        with prefix_errors("answers.vocabulary_file"):
            lines = vocabulary_file.read_vocabulary(config.vocabulary_file)
        return tuple(
            dict.fromkeys(word for line_words in split_texts(lines) for word in line_words)
        ), step_count
    frequent_words = sorted(
        (word for word, count in word_counts.items() if count >= config.min_count),
        key=lambda word: (-word_counts[word], word),
    )
    return tuple(frequent_words[: config.vocabulary_size - len(SPECIAL_WORDS)]), step_count
