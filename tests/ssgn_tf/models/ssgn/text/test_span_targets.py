import numpy as np
import tensorflow as tf

from ssgn_tf.models.ssgn.text.matching import AnswerMatcher
from ssgn_tf.models.ssgn.text.span_targets import sample_span_targets
from ssgn_tf.models.ssgn.vocabulary import END, SPECIAL_WORDS

MATCHER = AnswerMatcher(["the", "road"], split_possessive=False, lenient=True)
VOCABULARY = [*SPECIAL_WORDS, "the", "road"]
END_TOKEN = VOCABULARY[END]


def sample_sequences(answers, tokens, row_count=40):
    """Map each sampled sequence to its targets at every step. A copy is named by its OCR index."""
    names = [*VOCABULARY, *range(len(tokens))]
    batch = tf.constant([[*answers, "road"]] * row_count), tf.fill([row_count], len(answers))
    samples = sample_span_targets(MATCHER, *batch, tf.constant([tokens] * row_count), 12, tf.constant([0, 1]))
    sequences = {}
    for input_ids, targets, step_mask in zip(*(part.numpy() for part in samples), strict=True):
        assert not targets[~step_mask].any()
        sequences[tuple(names[output_id] for output_id in input_ids[step_mask][1:])] = [
            {names[output_id]: round(float(step[output_id]), 2) for output_id in np.flatnonzero(step)}
            for step in targets[step_mask]
        ]
    return sequences


def test_address_is_copied_from_its_consecutive_tokens():
    tokens = ["12", "Road", "tax", "12,", "MILL", "Road.", "mill", "12"]
    assert sample_sequences(["12 Mill Road"], tokens) == {(3, 4, 5): [{3: 1}, {4: 1}, {5: 1}, {END_TOKEN: 1}]}


def test_equal_spans_are_all_targets_and_a_sample_uses_only_one():
    targets = [{0: 1, 3: 1}, {1: 1, 4: 1}, {END_TOKEN: 1}]
    assert sample_sequences(["no entry"], ["NO", "ENTRY", "no", "No", "entry"]) == {
        (0, 1): targets,
        (3, 4): targets,
    }


def test_repeated_word_copies_its_tokens_in_order():
    assert list(sample_sequences(["new york new york"], ["New", "York", "New", "York"])) == [(0, 1, 2, 3)]


def test_punctuation_is_ignored_only_when_no_token_is_exact():
    assert list(sample_sequences(["-5"], ["5", "-5", "(5)"])) == [(1,)]
    assert list(sample_sequences(["wii"], ["x", '"Wii."'])) == [(1,)]
    assert sample_sequences(["12.50"], ["1250"]) == sample_sequences(["&"], ["-"]) == {(): []}


def test_token_with_the_commas_of_the_answer_is_preferred():
    assert list(sample_sequences(["12,50"], ["1250", "x", "12,50"])) == [(2,)]
    assert list(sample_sequences(["59 , Jalan"], ["59", ",", "JALAN"])) == [(0, 1, 2)]


def test_vocabulary_word_is_preferred_to_a_copy_with_other_punctuation():
    assert list(sample_sequences(["road"], ["road%"])) == [("road",)]


def test_composed_and_decomposed_accents_match():
    assert list(sample_sequences(["cafe\u0301"], ["cafe", "Caf\u00e9"])) == [(1,)]


def test_vocabulary_produces_only_words_that_cannot_be_copied():
    assert sample_sequences(["the road"], ["Road"]) == {("the", 0): [{"the": 1}, {0: 1}, {END_TOKEN: 1}]}


def test_target_of_an_output_id_is_the_score_of_the_best_answer_that_it_continues():
    answers = ["dakota"] + ["dakota digital"] * 3 + ["digital"] * 2 + ["unknown"] * 4
    first, second = {0: 0.9, 1: 0.6}, {END_TOKEN: 0.3, 1: 0.9}
    assert sample_sequences(answers, ["DAKOTA", "DIGITAL"]) == {
        (0,): [first, second],
        (0, 1): [first, second, {END_TOKEN: 0.9}],
        (1,): [first, {END_TOKEN: 0.6}],
    }


def test_empty_answer_has_end_as_its_first_target():
    assert sample_sequences([""], ["total"]) == {(): [{END_TOKEN: 1}]}
