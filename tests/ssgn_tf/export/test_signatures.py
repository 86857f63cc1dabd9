import numpy as np
import pytest
import tensorflow as tf

from data_tfrecord.batch import to_arrays
from serving.model_info import ModelInfo
from ssgn_tf.cli.tensorflow_import import run_functions_eagerly
from ssgn_tf.config_files import load_config
from ssgn_tf.models.ssgn.vocabulary import END
from ssgn_tf.tasks import SSGN
from tests.factories import TINY_OVERRIDES, build_model, make_example, make_random_example, serialize_examples
from tests.ssgn_tf.models.ssgn import numpy_reference

VALID_EXAMPLE = make_example(
    [("9.500,00 Müller", [10, 10, 160, 30]), ("x", [10, 40, 30, 60])], [("bus", [0, 0, 200, 99])]
)


@pytest.fixture(scope="module")
def model():
    """A model that can only copy, and never chooses END."""
    model = build_model(
        "small",
        [VALID_EXAMPLE],
        "answers.max_steps=3",
        "inputs={reading_order: true, word_parts: true}",
        noise_stddev=0.2,
    )
    model.network.decoder.word_bias.assign(np.where(np.arange(4) == END, -1e4, 0))
    return model


def test_evidence_is_the_callers_index_of_each_copied_word(model):
    (result,) = model.answer([VALID_EXAMPLE])
    assert result.evidence == tuple(
        {"9.500,00": 0, "Müller": 0, "x": 1}[word] for word in result.answer.split()
    )
    assert len(result.evidence) == 3
    assert result.truncated
    assert 0 < result.confidence < 1


def test_explain_returns_the_nodes_and_normalized_weights_over_the_unpruned_edges(model):
    rows = serialize_examples([VALID_EXAMPLE, make_example(["a", "b", "c", "d"])])
    outputs = model.signatures.run("explain_examples", {"examples": rows})
    words, mask, weights = (
        outputs["ocr_nodes"][0, :3],
        outputs["ocr_to_ocr_mask"],
        outputs["ocr_to_ocr_weights"],
    )
    assert [word.decode() for word in words] == ["9.500,00", "Müller", "x"]
    assert (outputs["ocr_node_count"].tolist(), outputs["ocr_node_source"][0, :3].tolist()) == (
        [3, 4],
        [0, 0, 1],
    )
    assert b" ".join(words[outputs["copied_nodes"][0]]) == outputs["answer"][0]
    boxes = outputs["ocr_node_boxes"][0]
    assert mask[0].tolist() == [
        [numpy_reference.has_edge("tsg", receiver, sender, (400, 300)) for sender in boxes]
        for receiver in boxes
    ]
    np.testing.assert_allclose(weights.sum(2), [[1, 1, 1, 0], [0, 0, 0, 0]], atol=1e-5)
    assert not weights[~mask].any()


@pytest.mark.parametrize(
    ("name", "index", "value", "message"),
    [
        ("ocr_boxes", (0, 1, 2), np.nan, "not finite"),
        ("object_boxes", (0, 0, 2), np.inf, "not finite"),
        ("ocr_boxes", (0, 0, 2), 1, "inverted"),
        ("ocr_boxes", 0, [[0.1, 0.1, 0.4, 0.2], [0.1, 0.3, 0.2, 0.4]], "fractions of the image"),
        ("ocr_boxes", (0, 1), [500, 40, 560, 60], "another scale"),
        ("image_size", 0, [20, 15], "another scale"),
        ("ocr_count", 0, 3, "beyond the entries"),
        ("object_count", 0, -1, "negative"),
        ("image_size", 0, 0, "need image_size"),
        ("ocr_text", (0, 0), b"\xff\xfe", "not valid UTF-8"),
        ("question", 0, b"\xc3", "not valid UTF-8"),
        ("question", 0, b" ", "empty"),
        ("question", 0, b"what " * 600, "512 word pieces"),
        ("ocr_text", (0, 0), b"a " * 4096, "more than 4096 words"),
        ("object_labels", (0, 0), b"a" * 70000, "bytes in one text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_row_gets_an_error_and_the_other_row_an_answer(model, name, index, value, message):
    arrays = to_arrays([VALID_EXAMPLE, VALID_EXAMPLE], {})
    expected = model.signatures.serving_default(arrays)
    arrays[name][index] = value
    outputs = model.signatures.serving_default(arrays)
    assert message in outputs["error"][0].numpy().decode()
    assert (outputs["answer"][0], outputs["confidence"][0], max(outputs["evidence"][0])) == (b"", 0, -1)
    assert (outputs["error"][1], outputs["answer"][1]) == (b"", expected["answer"][1])
    np.testing.assert_allclose(outputs["confidence"][1], expected["confidence"][1], 1e-4)


def test_padding_values_are_ignored(model):
    arrays = to_arrays([VALID_EXAMPLE], {})
    padded = arrays | {
        "ocr_text": np.append(arrays["ocr_text"], np.array([[b"\xff junk"] * 3], object), 1),
        "ocr_boxes": np.pad(arrays["ocr_boxes"], [(0, 0), (0, 5), (0, 0)], constant_values=np.nan),
    }
    outputs, expected = model.signatures.serving_default(padded), model.signatures.serving_default(arrays)
    assert (outputs["error"], outputs["answer"], outputs["confidence"]) == (
        b"",
        expected["answer"],
        expected["confidence"],
    )


def test_tensors_with_no_entries_are_answered(model):
    arrays = to_arrays([make_example()], {})
    empty_arrays = {
        name: array[:, :0] if array.ndim > 1 and name != "image_size" else array
        for name, array in arrays.items()
    }
    assert model.signatures.serving_default(empty_arrays)["error"] == b""


def test_missing_features_are_an_error_and_a_cap_is_reported():
    examples = [make_random_example(0, word_count=3), make_random_example(1, word_count=4), VALID_EXAMPLE]
    model = build_model("paper", examples, "caps.ocr=3")
    model.network.decoder.word_bias.assign(tf.one_hot(END, len(model.vocabulary.output_tokens)) * 100)
    outputs = model.signatures.serve_examples(serialize_examples(examples))
    assert outputs["truncated"].numpy().tolist() == [False, True, False]
    assert [b"the model needs ocr_" in error for error in outputs["error"].numpy()] == [False, False, True]


def test_model_initializes_from_a_model_with_other_token_features(model):
    overrides = ["inputs={cues: [key, size], feature_source: other, detect_objects: false}"]
    tuned_model = SSGN.for_data(
        load_config("small", [*TINY_OVERRIDES, *overrides]), lambda: [VALID_EXAMPLE], model
    )
    source_kernel, target_kernel = (
        task.network.embeddings["ocr"].projections["cues"].linear.kernel.numpy()
        for task in (model, tuned_model)
    )
    np.testing.assert_array_equal(target_kernel[-6:], source_kernel[19:25])


def test_describe_returns_the_model_info_for_each_row(model):
    rows = model.signatures.run("describe", {"request": [b"", b""]})["info"]
    assert [ModelInfo.model_validate_json(row).detect_objects for row in rows] == [True, True]


def test_box_a_few_pixels_over_the_edge_is_accepted(model):
    arrays = to_arrays([VALID_EXAMPLE], {})
    arrays["ocr_boxes"][0, 1] = [-3, 280, 404, 303]
    assert model.signatures.serving_default(arrays)["error"] == b""


def test_copied_text_and_boxes_are_those_of_the_word_parts(model):
    example = make_example([("RM9.00", [100, 10, 160, 30])])
    outputs = model.signatures.run("serve_examples", {"examples": serialize_examples([example])})
    expected = {b"RM": [100, 10, 120, 30], b"9.00": [120, 10, 160, 30]}
    np.testing.assert_allclose(
        outputs["copied_boxes"][0], [expected[text] for text in outputs["copied_text"][0]]
    )
    assert (outputs["truncated"][0], outputs["input_truncated"][0]) == (True, False)


def make_page(word_count, *, pitch, **fields):
    corners = [(pitch * (index % 40), pitch * (index // 40)) for index in range(word_count)]
    return make_example([("x", [x, y, x + 1, y + 40]) for x, y in corners], width=9000, height=9000, **fields)


@pytest.mark.parametrize(
    ("example", "message"),
    [
        (make_page(1100, pitch=100, question="a " * 500), "shorten the question"),
        (make_page(1700, pitch=2), "2,500,000 edges"),
    ],
    ids=["attention", "edges"],
)
def test_row_beyond_a_cost_limit_is_rejected_and_has_no_nodes(model, example, message):
    outputs = model.signatures.run(
        "explain_examples", {"examples": serialize_examples([example, VALID_EXAMPLE])}
    )
    assert message in outputs["error"][0].decode()
    assert outputs["error"][1] == b""
    assert outputs["ocr_to_ocr_weights"].shape == (2, 3, 3)


def test_tensor_boxes_on_a_scale_of_1000_get_an_error(model):
    words = [(f"w{index}", [90 * index, 90 * index, 90 * index + 80, 90 * index + 20]) for index in range(11)]
    arrays = to_arrays([make_example(words, width=1000, height=1000)] * 2, {})
    arrays["image_size"][0] = 1700, 2200
    errors = model.signatures.serving_default(arrays)["error"].numpy().tolist()
    assert errors == [b"ocr_boxes look normalized to a scale of 0 to 1,000; give them in pixels", b""]


def test_answerable_mask_applies_the_cost_limits_only_for_prediction(model):
    batch = model.preprocessor.parse(serialize_examples([make_page(1100, pitch=100, question="a " * 500)]))
    _, training_errors = model.compute_answerable_mask(batch)
    _, prediction_errors = model.compute_answerable_mask(batch, for_prediction=True)
    assert training_errors[0] == b""
    assert b"shorten the question" in prediction_errors[0].numpy()


def test_explain_rejects_only_the_row_that_would_inflate_the_padded_edges(model):
    rows = serialize_examples([make_page(513, pitch=100), *[VALID_EXAMPLE] * 63])
    errors = model.signatures.run("explain_examples", {"examples": rows})["error"]
    assert b"send it alone" in errors[0]
    assert not any(errors[1:])
    assert not any(model.signatures.run("serve_examples", {"examples": rows})["error"])


def test_rows_in_different_sub_batches_are_answered_as_if_alone(model):
    examples = [make_page(730, pitch=100), VALID_EXAMPLE, make_page(30, pitch=50), make_example(["a"])]
    batch_outputs = model.signatures.run("explain_examples", {"examples": serialize_examples(examples)})
    for index, example in enumerate(examples):
        single_outputs = model.signatures.run("explain_examples", {"examples": serialize_examples([example])})
        count = single_outputs["ocr_node_count"][0]
        assert batch_outputs["answer"][index] == single_outputs["answer"][0]
        assert batch_outputs["ocr_node_source"][index].tolist() == [
            *single_outputs["ocr_node_source"][0],
            *[-1] * (730 - count),
        ]
        np.testing.assert_allclose(
            batch_outputs["ocr_to_ocr_weights"][index, :count, :count],
            single_outputs["ocr_to_ocr_weights"][0],
            atol=1e-5,
        )


def test_eager_call_matches_the_graph_without_tracing(model, monkeypatch):
    examples = [make_page(730, pitch=100), VALID_EXAMPLE, make_page(30, pitch=50), make_example(["a"])]
    inputs = {"examples": serialize_examples(examples)}
    expected = model.signatures.run("explain_examples", inputs)
    monkeypatch.delattr("ssgn_tf.export.sub_batches._build_graph_loop")
    with run_functions_eagerly():
        outputs = model.signatures.run("explain_examples", inputs)
    assert outputs.keys() == expected.keys()
    for name, values in outputs.items():
        if values.dtype == np.float32:
            np.testing.assert_allclose(values, expected[name], atol=1e-4, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(values, expected[name], name, strict=True)
