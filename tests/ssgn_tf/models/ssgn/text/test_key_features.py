import numpy as np
import tensorflow as tf

from data_tfrecord.batch import parse_batch
from ssgn_tf.models.ssgn.text.key_features import compute_key_features
from ssgn_tf.preprocessing.node_selection import select_ocr_nodes
from tests.factories import make_example, serialize_examples

KEY_SCORE, IS_BEST_KEY = 1, 2
NEAREST_TO_BEST_KEY = {"follows": 21, "right": 22, "below": 23}
FORM = [
    ("Date:", [10, 10, 60, 30]),
    ("1-May", [200, 10, 260, 30]),
    ("Due", [10, 50, 45, 70]),
    ("Date:", [50, 50, 100, 70]),
    ("9-June", [200, 50, 260, 70]),
    ("net", [300, 50, 340, 70]),
    ("Paid", [10, 90, 60, 110]),
]


def compute_features(*examples):
    batch = parse_batch(serialize_examples(examples), {})
    nodes = select_ocr_nodes(batch, None, split_lines=True)
    return compute_key_features(nodes, tf.constant([example.question for example in examples])).numpy()


def test_features_mark_the_full_key_and_its_neighbors():
    (features,) = compute_features(make_example(FORM, question="What is the due date?"))
    # Two content words of weight 1 and three stop words of 0.05, with both bonuses of 0.1.
    np.testing.assert_allclose(features[:4, KEY_SCORE], np.array([1, 0, 2, 2]) / 2.15 * 1.2, rtol=1e-5)
    assert np.flatnonzero(features[:, IS_BEST_KEY]).tolist() == [2, 3]
    nearest = {
        name: np.flatnonzero(features[:, column]).tolist() for name, column in NEAREST_TO_BEST_KEY.items()
    }
    assert nearest == {"follows": [4], "right": [4], "below": [6]}


def test_question_without_a_key_on_the_page_gives_zeros():
    assert not compute_features(make_example(FORM, question="who signed it?")).any()


def test_features_do_not_depend_on_other_batch_rows():
    example = make_example(FORM[:4], question="due date")
    longer_example = make_example(FORM * 3, question="what is the date of the thing that is due?")
    np.testing.assert_allclose(
        compute_features(longer_example, example)[1, :4], compute_features(example)[0], atol=1e-6
    )
