"""Convert the decoder's output ids to text."""

# ruff: noqa: RUF001  # The patterns list full-width characters on purpose.

from collections.abc import Sequence

import tensorflow as tf

from ssgn_tf.models.ssgn.vocabulary import END, PAD
from ssgn_tf.preprocessing.node_selection import gather_padded
from ssgn_tf.preprocessing.word_parts import CJK_PATTERN

_POSSESSIVE = "'s"


def get_output_mask(output_ids: tf.Tensor) -> tf.Tensor:
    """Return the mask `(batch_size, step_count)` of the steps before the end of each answer."""
    return tf.cumsum(tf.cast((output_ids == END) | (output_ids == PAD), tf.int32), 1) == 0


def detokenize(
    output_ids: tf.Tensor, vocabulary: Sequence[str], tokens: tf.Tensor, is_joined: tf.Tensor | None = None
) -> tf.Tensor:
    """Join the output words into answers. A copied token keeps its characters.

    Args:
        output_ids: `(batch_size, step_count)`: a vocabulary id, or `len(vocabulary)` plus an OCR index.
        vocabulary: The output tokens, including the special words.
        tokens: `(batch_size, node_count)`, the OCR tokens.
        is_joined: `(batch_size, node_count)`, from `NodeBatch`, if the tokens are word parts. Consecutive
            parts then keep the page's spacing, and a comma or semicolon at the end of the answer is dropped.

    Returns:
        `(batch_size,)` strings.
    """
    ocr_indices = output_ids - len(vocabulary)
    is_copied = ocr_indices >= 0
    vocabulary_words = tf.gather(tf.constant(vocabulary), tf.minimum(output_ids, len(vocabulary) - 1))
    words = tf.where(is_copied, gather_padded(tokens, ocr_indices), vocabulary_words)
    is_attached = (tf.range(tf.shape(output_ids)[1]) == 0) | (~is_copied & (words == _POSSESSIVE))
    if is_joined is not None:
        is_consecutive = (ocr_indices > 0) & (ocr_indices == _shift_steps(ocr_indices, -1) + 1)
        is_cjk = tf.strings.regex_full_match(words, CJK_PATTERN)
        is_attached |= tf.where(
            is_consecutive, gather_padded(is_joined, ocr_indices), is_cjk & _shift_steps(is_cjk, False)
        )
    spaced_words = tf.where(is_attached, words, " " + words)
    answers = tf.strings.reduce_join(tf.where(get_output_mask(output_ids), spaced_words, ""), 1)
    return (
        answers if is_joined is None else tf.strings.regex_replace(answers, r"([^\s,;，；])[,;，；]$", r"\1")
    )


def _shift_steps(values: tf.Tensor, first_value: object) -> tf.Tensor:
    return tf.pad(values[:, :-1], [[0, 0], [1, 0]], constant_values=first_value)
