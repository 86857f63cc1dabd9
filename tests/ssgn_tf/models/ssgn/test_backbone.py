from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from data_tfrecord.example import Regions
from ssgn_tf.models.ssgn.text.phoc import ALPHABET, BIGRAMS
from ssgn_tf.models.ssgn.vocabulary import END, PAD, START, UNKNOWN
from tests.factories import build_model, make_example, make_random_example, make_training_batch
from tests.ssgn_tf.models.ssgn import numpy_reference

pytestmark = pytest.mark.filterwarnings("ignore:You are using a softmax over axis")

RANDOM_EXAMPLES = [
    make_random_example(0, 7, 6),
    make_random_example(1, 2, 9),
    replace(make_random_example(2, 4, 1), question="what?"),
]
BOX = [10, 10, 60, 30]
EDGE_CASES = {
    "no OCR": make_example([], [("bus", BOX)]),
    "no objects": make_example([("yes", BOX), ("no", [70, 10, 90, 30])]),
    "no nodes": make_example(),
    "single token": make_example([("yes", BOX)], [("bus", BOX)]),
    "no boxes": make_example(["yes", "no"], ["bus"]),
    "zero-area boxes": make_example(
        [("yes", [5, 5, 5, 5]), ("no", [5, 5, 5, 9])], [("bus", [5, 5, 9, 5]), ("car", BOX)]
    ),
    "duplicate boxes": make_example([("yes", BOX)] * 3, [("bus", BOX)] * 2),
    "non-Latin": make_example(
        [("東京 駅", BOX), ("مرحبا بك", [70, 10, 190, 30]), "🙂"], question="что это?", answers=["東京"]
    ),
}


@pytest.fixture(scope="module")
def paper_model():
    return build_model("paper", RANDOM_EXAMPLES, "answers.max_steps=5", noise_stddev=0.2)


@pytest.fixture(scope="module")
def small_model():
    return build_model("small", list(EDGE_CASES.values()), "answers.min_count=1", noise_stddev=0.2)


@contextmanager
def offset_word_bias(model, offset):
    word_bias = model.network.decoder.word_bias
    original_bias = word_bias.numpy()
    word_bias.assign(original_bias + offset)
    try:
        yield
    finally:
        word_bias.assign(original_bias)


def assert_generation_matches_teacher_forcing(model, inputs):
    """Return the length of each generated sequence."""
    token_ids, log_probs = (tensor.numpy() for tensor in model.network.decode(inputs)[0])
    decoder_input_ids = np.pad(token_ids[:, :-1], [(0, 0), (1, 0)], constant_values=START)
    logits = model(inputs | {"decoder_input_ids": tf.constant(decoder_input_ids)}).numpy()
    output_mask = token_ids != PAD
    np.testing.assert_array_equal(logits.argmax(-1)[output_mask], token_ids[output_mask])
    probabilities = numpy_reference.sigmoid(logits.max(-1))
    np.testing.assert_allclose(probabilities[output_mask], np.exp(log_probs[output_mask]), atol=1e-4)
    assert not log_probs[~output_mask].any()
    return output_mask.sum(1)


def assert_finite_logits_and_gradients(model, example):
    inputs, targets = make_training_batch(model, [example])
    with tf.GradientTape() as tape:
        logits = model(inputs, training=True)
        loss = model.compute_loss(inputs, targets, logits)
    gradients = [tf.convert_to_tensor(gradient) for gradient in tape.gradient(loss, model.trainable_weights)]
    assert np.isfinite(logits).all()
    assert 0 < tf.linalg.global_norm(gradients) < 1e5


def test_batched_logits_match_the_reference_on_each_unpadded_example(paper_model):
    inputs, targets = make_training_batch(paper_model, RANDOM_EXAMPLES)
    logits = paper_model(inputs).numpy()
    masked_ids = [PAD, START, UNKNOWN]
    for row, example in enumerate(RANDOM_EXAMPLES):
        question_ids = inputs["question_token_ids"][row].numpy()
        decoder_input_ids = inputs["decoder_input_ids"][row].numpy()
        phoc = np.array([numpy_reference.compute_phoc(word, ALPHABET, BIGRAMS) for word in example.ocr.texts])
        expected = numpy_reference.compute_logits(
            paper_model.network,
            question_ids[question_ids >= 0],
            {"object": example.objects.features, "ocr": {**example.ocr.features, "phoc": phoc}},
            {"object": example.objects.boxes, "ocr": example.ocr.boxes},
            (example.width, example.height),
            decoder_input_ids[decoder_input_ids != PAD],
        )
        step_count, output_count = expected.shape
        assert step_count == np.count_nonzero(targets["step_weights"][row])
        actual = logits[row, :step_count, :output_count]
        np.testing.assert_allclose(
            np.delete(actual, masked_ids, 1), np.delete(expected, masked_ids, 1), atol=2e-3
        )
        assert (actual[:, masked_ids] < -1e8).all()
        assert (logits[row, :, output_count:] < -1e8).all()


def test_cached_generation_matches_teacher_forcing(paper_model):
    inputs, _ = make_training_batch(paper_model, [make_random_example(seed, 3, 4) for seed in range(12)])
    is_end = np.arange(len(paper_model.vocabulary.output_tokens)) == END
    lengths = set()
    for end_offset in (-100, 1, 2, 3, 4, 100):
        with offset_word_bias(paper_model, end_offset * is_end):
            lengths.update(assert_generation_matches_teacher_forcing(paper_model, inputs))
    assert {1, 5} < lengths


def test_generation_with_transition_scores_matches_teacher_forcing(small_model):
    inputs, _ = make_training_batch(small_model, [make_random_example(seed, 3, 6) for seed in range(4)])
    with offset_word_bias(small_model, -100):  # Every step copies a token.
        lengths = assert_generation_matches_teacher_forcing(small_model, inputs)
    assert set(lengths) == {small_model.config.answers.max_steps}


def test_empty_margin_replaces_a_narrowly_empty_answer_and_keeps_its_probability(small_model):
    inputs, _ = make_training_batch(small_model, [make_random_example(0, 3, 6)])
    logits = small_model(inputs).numpy()[0, 0]
    other_logits = np.where(np.arange(len(logits)) == END, -np.inf, logits)
    is_end = np.arange(len(small_model.vocabulary.output_tokens)) == END
    with offset_word_bias(small_model, (other_logits.max() + 2 - logits[END]) * is_end):
        context, _ = small_model.network.encode(inputs)
        below, above = (small_model.network.decoder.generate(context, margin) for margin in (1.9, 2.1))
    assert [below.token_ids[0, 0], above.token_ids[0, 0]] == [END, other_logits.argmax()]
    np.testing.assert_allclose(
        np.exp([below.log_probs[0, 0], above.log_probs[0, 0]]),
        numpy_reference.sigmoid(other_logits.max() + np.array([2, 0])),
        atol=1e-4,
    )


def test_logits_do_not_depend_on_padding_or_other_batch_rows(small_model):
    words = [(f"w{index}", [3 * index, index, 3 * index + 20, index + 10]) for index in range(40)]
    large_example = make_example(
        words, words[:9], "a much longer question than any of the others is", answers=["w1 w2 w3"]
    )
    batch_logits = small_model(
        make_training_batch(small_model, [*EDGE_CASES.values(), large_example])[0]
    ).numpy()
    for row, example in enumerate(EDGE_CASES.values()):
        expected = small_model(make_training_batch(small_model, [example])[0]).numpy()[0, 0]
        np.testing.assert_allclose(batch_logits[row, 0, : len(expected)], expected, 1e-6, 1e-4)


@pytest.mark.parametrize("name", EDGE_CASES)
def test_edge_case_has_finite_logits_and_gradients(small_model, name):
    assert_finite_logits_and_gradients(small_model, EDGE_CASES[name])


def test_paper_model_has_finite_gradients_at_initialization():
    model, example = build_model("paper", RANDOM_EXAMPLES), RANDOM_EXAMPLES[0]
    zero_area_objects = replace(example.objects, boxes=np.full((7, 4), 5, np.float32))
    for overrides in ({"ocr": Regions()}, {"objects": Regions()}, {"objects": zero_area_objects}):
        assert_finite_logits_and_gradients(model, replace(example, **overrides))


def test_dropout_masks_are_determined_by_the_step_and_differ_between_replicas(paper_model):
    def compute_logits(step, replica_rows=slice(None)):
        inputs, _ = make_training_batch(paper_model, [RANDOM_EXAMPLES[0]] * 2, step)
        replica_inputs = {name: tensor[replica_rows] for name, tensor in inputs.items()}
        return paper_model(replica_inputs, training=True).numpy()[0, 0]

    np.testing.assert_array_equal(compute_logits(3), compute_logits(3))
    assert not np.allclose(compute_logits(3), compute_logits(4))
    assert not np.allclose(compute_logits(3, slice(0, 1)), compute_logits(3, slice(1, 2)))
