from collections import Counter

import numpy as np
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from ssgn_tf.models.ssgn.config import AnswerConfig
from ssgn_tf.models.ssgn.text.answer_vocabulary import build_answer_vocabulary
from ssgn_tf.models.ssgn.text.detokenizer import detokenize
from ssgn_tf.models.ssgn.text.m4c_targets import sample_m4c_targets
from ssgn_tf.models.ssgn.text.matching import AnswerMatcher
from ssgn_tf.models.ssgn.vocabulary import END, SPECIAL_WORDS, START
from tests.factories import make_example
from tests.ssgn_tf.models.ssgn import numpy_reference

VOCABULARY = (*SPECIAL_WORDS, "a", "b", "'s")
MATCHER = AnswerMatcher(VOCABULARY[4:], split_possessive=True)


def sample_sequences(answers, tokens, row_count=1, max_steps=12, seed=0):
    """Return each row's sampled output ids, and the first row's targets for step 0."""
    counts = tf.fill([row_count], len(answers))
    input_ids, targets, step_masks = (
        part.numpy()
        for part in sample_m4c_targets(
            MATCHER,
            tf.constant([[*answers, "a"]] * row_count),
            counts,
            tf.constant([tokens] * row_count),
            max_steps,
            [seed, 0],
        )
    )
    sequences = []
    for row_input_ids, target, step_count in zip(input_ids, targets, step_masks.sum(1), strict=True):
        later_ids = target[1:step_count].argmax(1).tolist()
        assert row_input_ids[0] == START
        assert row_input_ids[2:step_count].tolist() == later_ids[:-1]
        assert target[1:].sum() == len(later_ids)
        sequences.append((*row_input_ids[1 : min(step_count, 2)].tolist(), *later_ids))
    return sequences, targets[0, 0]


PHRASES = st.lists(st.sampled_from("abcdz"), min_size=1, max_size=4).map(" ".join)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.lists(PHRASES, min_size=10, max_size=10), st.lists(st.sampled_from("accd"), min_size=1, max_size=12)
)
def test_targets_match_the_m4c_reference(answers, tokens):
    first_targets, expected_sequences = np.zeros(len(VOCABULARY) + len(tokens)), []
    for answer in answers:
        for sequence in numpy_reference.list_answer_sequences(answer, VOCABULARY, tokens):
            first_targets[sequence[0]] = max(
                first_targets[sequence[0]], [0, 0.3, 0.6, 0.9, 1][min(answers.count(answer), 4)]
            )
            expected_sequences.append((*sequence, END))
    sequences, targets = sample_sequences(answers, tokens, row_count=50)
    np.testing.assert_allclose(targets, first_targets, 1e-6)
    assert set(sequences) <= set(expected_sequences or [()])


def test_samples_are_uniform_over_the_pooled_sequences_and_depend_on_the_seed():
    answers, tokens = ["c d", "b", "b"], ["c", "D,", "d"]
    sequences, targets = sample_sequences(answers, tokens, row_count=2000)
    frequencies = {output_ids: count / 2000 for output_ids, count in Counter(sequences).items()}
    assert frequencies.keys() == {(7, 8, END), (7, 9, END), (5, END)}
    np.testing.assert_allclose(
        [frequencies[7, 8, END], frequencies[7, 9, END], frequencies[5, END]], [0.25, 0.25, 0.5], atol=0.04
    )
    assert np.flatnonzero(targets == 1).tolist() == [5, 7]
    assert (
        sequences
        == sample_sequences(answers, tokens, row_count=2000)[0]
        != sample_sequences(answers, tokens, row_count=2000, seed=1)[0]
    )


def test_answer_at_the_step_limit_has_no_end():
    assert sample_sequences(["a b a b"], ["x"], max_steps=3)[0] == [(4, 5, 4)]


def test_special_words_in_an_answer_are_only_text():
    assert sample_sequences(["a </s>"], ["x"])[0] == [()]


def test_copied_words_keep_their_characters():
    output_ids = tf.constant([[7, 8, END, 4], [4, 6, 9, 5], [END, 4, 4, 4]])
    tokens = tf.constant([["9.500,00", "Müller?", "'s"]] * 3)
    assert [text.decode() for text in detokenize(output_ids, VOCABULARY, tokens).numpy()] == [
        "9.500,00 Müller?",
        "a's 's b",
        "",
    ]


def test_vocabulary_counts_questions_and_sizes_the_step_limit():
    examples = [
        make_example(["Stop"], answers=["stop"] * 3 + ["Yes"]),
        make_example(answers=["yes", "no " * 15]),
    ]
    assert build_answer_vocabulary(examples, AnswerConfig()) == (("yes", "no", "stop"), 16)
    assert build_answer_vocabulary(examples, AnswerConfig(count_copyable=False))[0] == ("yes", "no")
    assert build_answer_vocabulary(examples, AnswerConfig(min_count=2))[0] == ("yes",)
