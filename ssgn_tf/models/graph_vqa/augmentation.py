"""Augmentation that permutes interchangeable words consistently in the question, the scene and the answer.

A group lists interchangeable words, such as `["cat/cats", "dog/dogs"]`. Slashes separate a word's forms.
"""

import random
import re
from collections.abc import Sequence

import tensorflow as tf

from ssgn_tf.models.graph_vqa.config import list_swap_forms
from ssgn_tf.models.graph_vqa.vocabulary_lookup import VocabularyLookup, normalize_terms

_PERMUTATION_COUNT = 1024


def extend_vocabulary(terms: tuple[str, ...], groups: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Append to `terms` every form that a swap within `groups` can substitute for one of them."""
    extended_terms = list(terms)
    for group in groups:
        for parallel_forms in zip(*(word.lower().split("/") for word in group), strict=True):
            if set(parallel_forms) & set(terms):
                extended_terms += parallel_forms
    return tuple(dict.fromkeys(extended_terms))


class WordSwapAugmenter:
    """Samples and applies permutations of the words within each group.

    A permutation is represented by `replacements`: the new form of each of `list_swap_forms(groups)`.

    Args:
        groups: The value of `train.swaps`.
    """

    def __init__(self, groups: Sequence[Sequence[str]]) -> None:
        self._forms = list_swap_forms(groups)
        rng = random.Random(0)
        self._permutations = [
            list_swap_forms([rng.sample(group, len(group)) for group in groups])
            for _ in range(_PERMUTATION_COUNT)
        ]

    def sample_replacements(self, batch_size: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """Sample one permutation per row from the stateless `seed`: strings `(batch_size, form_count)`."""
        indices = tf.random.stateless_uniform([batch_size], seed, 0, _PERMUTATION_COUNT, tf.int32)
        return tf.gather(self._permutations, indices)

    def exclude_partial_matches(self, replacements: tf.Tensor, answers: tf.Tensor) -> tf.Tensor:
        """Use the identity permutation for the rows in which a form is a proper substring of an answer.

        An answer is a single vocabulary entry, so a word inside it cannot be replaced.

        Args:
            replacements: `(batch_size, form_count)`.
            answers: Strings of shape `(batch_size, answer_count)`.
        """
        form_pattern, answers = "|".join(map(re.escape, self._forms)), normalize_terms(answers)
        contains_form = tf.strings.regex_full_match(answers, rf"(?s)(.*\W)?({form_pattern})(\W.*)?")
        is_form = tf.strings.regex_full_match(answers, form_pattern)
        return tf.where(tf.reduce_any(contains_form & ~is_form, 1, keepdims=True), self._forms, replacements)

    def replace_ids(self, ids: tf.Tensor, lookup: VocabularyLookup, replacements: tf.Tensor) -> tf.Tensor:
        """Apply each row's permutation to its ids. The unknown id 0 is never replaced.

        Args:
            ids: `(batch_size, ...)`, from `lookup`.
            lookup: The vocabulary of `ids`.
            replacements: `(batch_size, form_count)`.
        """
        flat_ids = tf.reshape(ids, [tf.shape(ids)[0], -1, 1])
        form_ids = lookup.get_ids(tf.constant(self._forms))
        id_offsets = (lookup.get_ids(replacements) - form_ids)[:, None]
        selected_offsets = tf.where((flat_ids == form_ids) & (form_ids > 0), id_offsets, 0)
        return ids + tf.reshape(tf.reduce_sum(selected_offsets, 2), tf.shape(ids))
