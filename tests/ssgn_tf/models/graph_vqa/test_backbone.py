from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from data_tfrecord.batch import to_arrays
from data_tfrecord.dependency_parse import DependencyParse
from data_tfrecord.errors import InputError
from data_tfrecord.example import Regions
from ssgn_tf.ablation.tables import load_table
from ssgn_tf.tasks import GraphVQA
from tests.factories import make_training_batch
from tests.ssgn_tf.models.graph_vqa import numpy_reference
from tests.ssgn_tf.models.graph_vqa.factories import (
    EXAMPLES,
    build_graph_vqa_model,
    make_parse,
    make_scene_example,
)

LONG_QUESTION = "there is a blue circle a black circle"
LONG_EXAMPLE = make_scene_example(
    3,
    question=LONG_QUESTION,
    parse=make_parse(LONG_QUESTION, [2, 0, 5, 5, 2, 7, 8, 5], "expl root det amod attr det amod attr"),
)
ABLATION_VARIANTS = load_table("teney").rows


def compute_logits(model, examples):
    return model(make_training_batch(model, examples)[0]).numpy()


@pytest.fixture(scope="module", params=["abstract", "nlvr"])
def model(request):
    return build_graph_vqa_model(request.param, "train.swaps=[]")


@pytest.mark.parametrize("variant", ABLATION_VARIANTS)
@pytest.mark.parametrize("config_name", ["abstract", "nlvr"])
def test_logits_of_each_ablation_match_the_reference(config_name, variant):
    model = build_graph_vqa_model(
        config_name, "train.swaps=[]", ablation_overrides=ABLATION_VARIANTS[variant].config
    )
    examples = [EXAMPLES[0], LONG_EXAMPLE, EXAMPLES[5]]
    expected = [numpy_reference.compute_logits_and_matching(model, example)[0] for example in examples]
    np.testing.assert_allclose(compute_logits(model, examples), expected, rtol=1e-3, atol=1e-3)


def test_logits_do_not_depend_on_object_order_or_other_batch_rows(model):
    example = EXAMPLES[4]
    features = {name: rows[::-1] for name, rows in example.objects.features.items()}
    reversed_objects = Regions(example.objects.texts[::-1], example.objects.boxes[::-1], features)
    batch_logits = compute_logits(
        model, [LONG_EXAMPLE, replace(example, objects=reversed_objects), *EXAMPLES]
    )
    expected = compute_logits(model, [example])[0]
    np.testing.assert_allclose(batch_logits[1], expected, rtol=1e-4, atol=1e-4)
    assert not np.allclose(compute_logits(model, [EXAMPLES[5]])[0], expected, atol=1e-2)


def test_empty_scene_single_word_and_unknown_terms_have_finite_gradients(model):
    edge_cases = [
        replace(EXAMPLES[0], objects=Regions()),
        replace(EXAMPLES[1], parse=DependencyParse(("日本",), (0,), ("new",))),
        make_scene_example(2, objects=[{"label": "zebra", "depth": 0, "pose": [0] * 10}]),
    ]
    inputs, targets = make_training_batch(model, edge_cases)
    with tf.GradientTape() as tape:
        loss = model.compute_loss(inputs, targets, model(inputs, training=True))
    assert np.isfinite(tf.linalg.global_norm(tape.gradient(loss, model.trainable_weights)))


@pytest.mark.parametrize(
    ("input_name", "index", "value", "expected_error"),
    [
        ("question_heads", (0, 0), 9, "1-based index of another word"),
        ("question_count", 0, 0, "no parse"),
        ("question_count", 0, 6, "exceeds the padded length"),
        ("question_words", (0, 0), b"\xff", "not valid UTF-8"),
        ("object_boxes", (0, 0, 0), np.nan, "not finite"),
        ("object_labels", (0, 0), b"a " * 33, "more than 32 attributes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_row_gets_an_error_without_affecting_other_batch_rows(
    model, input_name, index, value, expected_error
):
    arrays = to_arrays(EXAMPLES[:2], model.config.feature_dims, parsed=True)
    expected = model.signatures.serving_default(arrays)
    arrays[input_name][index] = value
    outputs = model.signatures.serving_default(arrays)
    assert expected_error in outputs["error"][0].numpy().decode()
    assert (outputs["error"][1], outputs["answer"][1]) == (b"", expected["answer"][1])
    np.testing.assert_allclose(outputs["confidence"][1], expected["confidence"][1], 1e-4)


def test_multiple_choice_returns_a_candidate_verbatim(model):
    candidate_lists = [("maybe", "TRUE"), ("False", "maybe"), ("maybe", "never")]
    answers = list(
        model.answer(replace(EXAMPLES[0], candidates=candidates) for candidates in candidate_lists)
    )
    assert [answer.answer for answer in answers] == ["TRUE", "False", "maybe"]
    assert answers[2].confidence < 0.01


def test_parse_from_another_parser_gets_an_error(model):
    (answer,) = model.answer([replace(EXAMPLES[0], parse=replace(EXAMPLES[0].parse, parser="other"))])
    assert "parser" in answer.error


def test_weight_transfer_preserves_logits_under_larger_vocabularies(model):
    examples = [*[make_scene_example(20, colour="red", answer="maybe")] * 20, *EXAMPLES]
    new_model = GraphVQA.for_data(model.config, lambda: examples, init_from=model)
    assert new_model.vocabulary.answers[0] == "maybe"
    columns = [new_model.vocabulary.answers.index(answer) for answer in model.vocabulary.answers]
    np.testing.assert_allclose(
        compute_logits(new_model, EXAMPLES)[:, columns], compute_logits(model, EXAMPLES), atol=1e-3
    )


def test_glove_vectors_preserve_their_relative_inner_products(tmp_path):
    path = tmp_path / "glove.txt"
    path.write_text("blue 3 0 0\nblack 0 1 0\nyellow -3 -1 0\nunused 9 9 9\n")
    model = build_graph_vqa_model("abstract", f"question.vectors={path}", noise_stddev=0)
    word_ids = [1 + model.vocabulary.words.index(word) for word in ("blue", "black", "yellow")]
    embeddings = model.network.word_embedding.table.numpy()[word_ids]
    gram_matrix = embeddings @ embeddings.T
    np.testing.assert_allclose(
        gram_matrix / gram_matrix[1, 1], [[9, 0, -9], [0, 1, -1], [-9, -1, 10]], atol=1e-4
    )


def test_invalid_glove_line_error_includes_the_key_and_line_number(tmp_path):
    path = tmp_path / "glove.txt"
    path.write_text("blue 1 x 3")
    with pytest.raises(InputError, match=r"question\.vectors.*glove\.txt:1"):
        build_graph_vqa_model("abstract", f"question.vectors={path}")
