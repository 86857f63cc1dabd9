import json
import math
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from data_tfrecord.batch import to_arrays
from data_tfrecord.dataset import build_shuffled_batches
from data_tfrecord.readers import read_examples
from data_tfrecord.records import write_records
from data_tfrecord.storage import proto
from serving.client import Client
from serving.server.model_server import Server
from ssgn_tf import runs
from ssgn_tf.config_files import load_config
from ssgn_tf.models.graph_vqa.losses import compute_contrastive_loss
from ssgn_tf.training.data import ReadingOptions, load_training_data
from tests.factories import make_training_batch, run_cli, write_jsonl
from tests.ssgn_tf.models.graph_vqa.factories import (
    EXAMPLES,
    build_graph_vqa_model,
    make_row,
    make_scene_example,
)


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    """A run that was trained on two replicas. Its parent directory holds `val.jsonl`."""
    directory = tmp_path_factory.mktemp("graph")
    write_jsonl(directory / "train.jsonl", map(make_row, range(200)))
    write_jsonl(directory / "val.jsonl", map(make_row, range(200, 260)))
    options = "--steps", 120, "--set", "network.width=16", "--set", "train={batch_size: 16, validations: 1}"
    data_options = "--train", "train.jsonl", "--val", "val.jsonl"
    run_cli(
        "train", "graph-vqa-nlvr", *data_options, "--out", "run", "--replicas", 2, *options, cwd=directory
    )
    return directory / "run"


def decode_ids(terms, ids):
    return [terms[term_id - 1] for term_id in ids.numpy()]


def test_training_on_two_replicas_learns_to_use_the_scene(run_directory):
    # A model that ignores the scene has a consistency of 0.
    assert json.loads((run_directory / "run.json").read_text())["validation"]["consistency"] > 70


def test_export_over_grpc_matches_in_process_answers(run_directory, tmp_path):
    model, examples = runs.load_run(run_directory), list(read_examples([run_directory.parent / "val.jsonl"]))
    expected = list(model.answer(examples))
    model.export(tmp_path / "model")
    with (
        Server(tmp_path / "model", port=0, rest_port=0) as server,
        Client(server.address(server.port), "model") as client,
    ):
        answers = list(client.answer(examples))
        outputs = client.run("serving_default", to_arrays(examples, {}, parsed=True))
    expected_texts = [answer.answer for answer in expected]
    assert [answer.answer for answer in answers] == expected_texts
    assert [text.decode() for text in outputs["answer"]] == expected_texts
    np.testing.assert_allclose(
        [answer.confidence for answer in answers], [answer.confidence for answer in expected], atol=1e-5
    )


def test_keras_file_matches_the_answers_of_the_run(run_directory, tmp_path):
    model = runs.load_run(run_directory)
    model.save(tmp_path / "model.keras")
    assert list(runs.load_model(tmp_path / "model.keras").answer(EXAMPLES)) == list(model.answer(EXAMPLES))


def test_examples_of_a_group_are_adjacent_in_a_batch(tmp_path):
    records = write_records(
        map(make_scene_example, [*range(0, 40, 2), *range(1, 40, 2)]), tmp_path / "records"
    )
    for _, batch in build_shuffled_batches([records], 4, seed=0).take(20):
        messages = map(tf.train.Example.FromString, batch.numpy())
        group_ids = [proto.from_message(message, "").group_id for message in messages]
        assert group_ids[::2] == group_ids[1::2]


def test_group_larger_than_a_batch_is_shuffled(tmp_path):
    records = write_records(
        (make_scene_example(seed, group_id="all") for seed in range(120)), tmp_path / "records"
    )
    batches = build_shuffled_batches([records], 4, seed=0).take(60)
    assert len({frozenset(batch.numpy()) for _, batch in batches}) > 45


def test_word_swaps_are_consistent_across_question_scene_and_group():
    model = build_graph_vqa_model("nlvr")
    vocabulary, noun_phrases = model.vocabulary, set()
    for step in range(12):
        inputs = make_training_batch(model, EXAMPLES[:2], step)[0]
        first_phrase, second_phrase = (decode_ids(vocabulary.words, ids[3:]) for ids in inputs["word_ids"])
        target_attribute_ids = inputs["attribute_ids"][0, inputs["object_count"][0] - 1, :2]
        assert first_phrase == second_phrase == decode_ids(vocabulary.attributes, target_attribute_ids)
        noun_phrases.add(tuple(first_phrase))
    assert len(noun_phrases) > 3


def test_multi_word_answer_disables_word_swaps():
    example = make_scene_example(0, answer="black circle")
    model = build_graph_vqa_model("nlvr", examples=[example, *EXAMPLES])
    for step in range(6):
        attribute_ids = make_training_batch(model, [example], step)[0]["attribute_ids"][0, -1, :2]
        assert decode_ids(model.vocabulary.attributes, attribute_ids) == ["black", "circle"]


def test_soft_targets_match_expected_values():
    example = replace(EXAMPLES[0], answers=("true",) * 7 + ("False",) * 2 + ("unknown",))
    model = build_graph_vqa_model("abstract", "answers={targets: soft, scoring: sigmoid}")
    targets = make_training_batch(model, [example])[1]["targets"][0, 0].numpy()
    assert dict(zip(model.vocabulary.answers, targets, strict=True)) == pytest.approx(
        {"true": 1, "false": 2 / 3}
    )


def test_contrastive_loss_matches_expected_value():
    logits = tf.constant([[3.0, 1.0], [2.0, 1.5], [0.0, 9.0], [7.0, 0.0]])
    loss = compute_contrastive_loss(
        logits, tf.one_hot([0, 1, 0, 1], 2), tf.constant([0, 0, 1, 2]), tf.fill([4], 0.5)
    )
    assert float(loss) == pytest.approx(math.log1p(math.exp(-(2 - 0.5))))


@pytest.mark.parametrize("config_name", ["abstract", "nlvr"])
def test_bfloat16_logits_match_float32_and_a_mixed_precision_step_is_finite(config_name):
    model = build_graph_vqa_model(config_name, "train.mixed_precision=true", noise_stddev=0.05)
    inputs, targets = make_training_batch(model, EXAMPLES)
    actual, expected = (
        tf.cast(model.clone_with_dtype(dtype)(inputs), tf.float32) for dtype in ("bfloat16", "float32")
    )
    np.testing.assert_allclose(actual, expected, atol=0.05)
    model.compile()
    assert np.isfinite(model.train_step((inputs, targets))["loss"])


def test_hold_out_does_not_split_groups(tmp_path):
    # Distinct labels keep two scenes from being identified as the same image.
    rows = (make_row(seed, objects=[{"label": f"shape{seed}", "box": [0, 0, 9, 9]}]) for seed in range(100))
    path = write_jsonl(tmp_path / "train.jsonl", rows)
    data = load_training_data(load_config("graph-vqa-nlvr"), [path], None, tmp_path, ReadingOptions())
    held_out_group_ids = [example.group_id for example in data.validation.examples()]
    assert len(held_out_group_ids) == 10
    assert not set(held_out_group_ids) & {example.group_id for example in data.iter_examples()}


def test_default_image_id_depends_on_the_boxes():
    first, second = (
        make_scene_example(0, image_id=None, objects=[{"label": "cat", "box": [x, 0, 50, 50]}])
        for x in (2, 3)
    )
    assert first.image_id != second.image_id


@pytest.mark.parametrize("config_name", ["abstract", "nlvr"])
def test_uniform_matching_trains_despite_unused_weights(config_name):
    model = build_graph_vqa_model(config_name, "network.matching=false")
    model.compile()
    inputs, targets = make_training_batch(model, EXAMPLES)
    initial_loss = float(model.train_step((inputs, targets))["loss"])
    assert float(model.compute_loss(inputs, targets, model(inputs))) != initial_loss
