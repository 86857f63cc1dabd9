import numpy as np
import pytest
import tensorflow as tf

from ssgn_tf.models.ssgn.losses import compute_anls_reward
from ssgn_tf.models.ssgn.vocabulary import END, SPECIAL_WORDS
from ssgn_tf.optimization.losses import compute_cross_entropy
from tests.factories import build_model, make_example, make_training_batch
from tests.ssgn_tf.models.ssgn import numpy_reference

EXAMPLES = [
    make_example(["Coca", "Cola", "colas"], answers=["coca cola"]),
    make_example(["stop", "shop", "x"], answers=["stop", "halt"]),
    make_example(["a", "b", "c"], answers=["a b c"]),
    make_example(["p", "q", "r"], answers=["never seen"]),
]


@pytest.fixture(scope="module")
def model():
    return build_model("small", EXAMPLES, "answers.scoring=sigmoid", "train.policy_weight=1")


def build_loss_inputs(model):
    inputs, targets = make_training_batch(model, EXAMPLES)
    logits = np.random.default_rng(0).normal(-2, 1, targets["targets"].shape)
    vocabulary_size = len(model.vocabulary.output_tokens)
    # A near match; a one-letter error; an early END that is followed by a word.
    for row, output_ids in enumerate(
        [
            [vocabulary_size, vocabulary_size + 2, END],
            [vocabulary_size + 1, END],
            [vocabulary_size, vocabulary_size + 1, END, vocabulary_size],
        ]
    ):
        logits[row, range(len(output_ids)), output_ids] = 2
    return inputs, targets, logits


def test_loss_equals_equations_13_and_14(model):
    inputs, targets, logits = build_loss_inputs(model)
    output_texts = [model.vocabulary.output_tokens + example.ocr.texts for example in EXAMPLES]
    answers = [example.answers for example in EXAMPLES]
    expected = numpy_reference.compute_loss(
        logits, targets["targets"].numpy(), [3, 2, 4, 0], output_texts, answers, END
    )
    assert float(model.compute_loss(inputs, targets, tf.constant(logits))) == pytest.approx(expected, 1e-5)


def test_losses_of_sub_batches_sum_to_the_batch_loss(model):
    _, targets, logits = build_loss_inputs(model)
    partial_losses = [
        model.compute_loss(None, {name: value[rows] for name, value in targets.items()}, logits[rows])
        for rows in (slice(0, 1), slice(1, 4))
    ]
    assert float(sum(partial_losses)) == pytest.approx(float(model.compute_loss(None, targets, logits)), 1e-5)


def test_reward_counts_characters_and_accepts_a_similarity_of_exactly_one_half():
    tokens = tf.constant([["東京"], ["abcd"], ["abc"], ["x"], ["x"]])
    answers = tf.constant([["東京都", ""], ["zz", "ABxx"], ["axx", "abc"], ["", "y"], ["y", ""]])
    output_ids = tf.constant([[4], [4], [4], [END], [END]])
    rewards = compute_anls_reward(output_ids, SPECIAL_WORDS, tokens, answers, tf.constant([1, 2, 1, 1, 1]))
    np.testing.assert_allclose(rewards, [2 / 3, 0.5, 0, 1, 0], 1e-6)


def test_softmax_loss_equals_expected_value():
    logits, targets = tf.math.log([[[1.0, 3.0, 4.0]]]), tf.constant([[[1.0, 0.0, 0.3]]])
    loss = compute_cross_entropy(logits, targets, tf.constant([[0.5]]), "softmax")
    assert float(loss) == pytest.approx(0.5 * (np.log(8) + 0.3 * np.log(2)), 1e-5)
