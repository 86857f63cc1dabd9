import numpy as np
import pytest
import tensorflow as tf

from data_tfrecord.batch import parse_batch
from ssgn_tf.models.ssgn.text.token_features import compute_token_features
from ssgn_tf.preprocessing import node_selection
from tests.factories import make_example, serialize_examples


def select_nodes(*examples, cap=None, split_lines=True):
    return node_selection.select_ocr_nodes(
        parse_batch(serialize_examples(examples), {}), cap, split_lines=split_lines
    )


def get_texts(nodes):
    return [[word.decode() for word in row] for row in nodes.text.numpy()]


def test_line_is_split_into_words_with_a_fraction_of_its_box():
    nodes = select_nodes(
        make_example([("€9  Müller", [100, 10, 200, 20]), (" ", [1, 1, 5, 5]), "a\u00a0b"]), make_example()
    )
    assert get_texts(nodes) == [["€9", "Müller", "a", "b"], [""] * 4]
    assert nodes.source.numpy().tolist() == [[0, 0, 2, 2], [-1] * 4]
    assert nodes.count.numpy().tolist() == [4, 0]
    np.testing.assert_allclose(
        nodes.boxes[0], [[100, 10, 120, 20], [140, 10, 200, 20], [0] * 4, [0] * 4], 1e-6
    )


def test_vertical_and_right_to_left_lines_are_split_along_their_direction():
    nodes = select_nodes(make_example([("ab cd", [0, 0, 10, 100]), ("אב גד", [0, 0, 100, 10])]))
    expected = [[0, 0, 10, 40], [0, 60, 10, 100], [60, 0, 100, 10], [0, 0, 40, 10]]
    np.testing.assert_allclose(nodes.boxes[0], expected, atol=1e-4)


def test_entry_with_a_feature_row_stays_whole():
    assert get_texts(select_nodes(make_example(["New York", "x"]), split_lines=False)) == [["New York", "x"]]


def test_boxes_are_clipped_to_the_image():
    assert select_nodes(make_example([("a", [-5, 20, 410, 305])])).boxes.numpy().tolist() == [
        [[0, 20, 400, 300]]
    ]


def test_cap_drops_words_but_not_candidates():
    nodes = select_nodes(make_example(["a b", "c"], candidates=["x", "y"]), make_example(["d"]), cap=2)
    assert get_texts(nodes) == [["a", "b", "x", "y"], ["d", "", "", ""]]
    assert nodes.source.numpy()[0].tolist() == [0, 0, -1, -1]
    assert nodes.uncapped_count.numpy().tolist() == [5, 1]


def test_token_features_equal_expected_values():
    nodes = select_nodes(make_example([("OPEN", [0, 0, 90, 40]), ("1984", [0, 50, 90, 70]), "open!"]))
    objects = select_nodes(make_example([("bus", [0, 0, 300, 200])]))
    asked, _ = compute_token_features(["asked"], nodes, objects, ["what is below open?"])
    assert asked.numpy().ravel().tolist() == [1, 0, 1]
    shape = compute_token_features(["shape"], nodes, objects, [""])[0][0].numpy()
    assert [np.flatnonzero(row[:12]).tolist() for row in shape] == [[1, 4], [0, 2, 7], [3, 6, 11]]
    sizes, _ = compute_token_features(["size"], nodes, objects, [""])
    np.testing.assert_allclose(sizes[0, :, 2:4], [[1, 1], [0.5, 0.5], [0, 0]])


def test_overlap_is_the_fraction_of_a_word_on_any_object_and_on_a_named_one():
    objects = select_nodes(make_example([("bus", [0, 0, 50, 50]), ("car", [0, 40, 100, 100])]))
    nodes = select_nodes(make_example([("52", [30, 10, 70, 20]), ("taxi", [0, 45, 10, 55]), "unboxed"]))
    fractions, object_fractions = compute_token_features(["overlap"], nodes, objects, ["is 52 on the bus?"])
    np.testing.assert_allclose(fractions[0], [[0.5, 0.5], [1, 0.5], [0, 0]], atol=1e-5)
    np.testing.assert_allclose(object_fractions[0], [[0.5, 0.5], [1, 0]], atol=1e-5)


@pytest.mark.parametrize("indices", [[[0, 1], [0, 1]], [[0, 1], [0, -1]], [[1, 0], [0, 1]], [[0], [0]]])
def test_feature_rows_are_gathered_with_zeros_for_padding(indices):
    values = np.random.default_rng(0).normal(size=(2, 2, 8)).astype(np.float32)
    expected = [
        [rows[index] if index >= 0 else np.zeros(8) for index in row_indices]
        for rows, row_indices in zip(values, indices, strict=True)
    ]
    gathered = node_selection.gather_padded(tf.constant(values), tf.constant(indices))
    np.testing.assert_array_equal(gathered, expected)
