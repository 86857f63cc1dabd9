import numpy as np
import pytest
import tensorflow as tf

from ssgn_tf.config import GraphConfig
from ssgn_tf.layers import geometry
from tests.ssgn_tf.models.ssgn import numpy_reference

IMAGE_SIZE = (400.0, 300.0)
CUSTOM_THRESHOLDS = {"otsg_theta": 0.02, "osg_theta": 0.2, "epsilon": 0.6}
CUSTOM_THRESHOLDS |= {"alpha": 1, "beta": 0.6, "gamma": 1.3, "delta": 0.1}


def make_random_boxes(seed, count=40):
    """The first four are a missing box, a zero-area box, a duplicate and a near-duplicate."""
    rng = np.random.default_rng(seed)
    corners = rng.uniform(0, [320, 250], (count, 2))
    boxes = np.concatenate([corners, corners + rng.uniform(2, [80, 50], (count, 2))], 1).astype(np.float32)
    boxes[0], boxes[1], boxes[2], boxes[3] = 0, [50, 50, 50, 50], boxes[4], boxes[4] + 3
    return boxes


def test_edge_features_match_expected_values():
    features = geometry.compute_edge_features(tf.constant([10.0, 10, 30, 20]), tf.constant([40.0, 0, 80, 30]))
    np.testing.assert_allclose(features, [1, -1.5, 3, 1.5, 6])


def test_edge_features_match_equation_1():
    boxes = make_random_boxes(0)
    expected = [
        [numpy_reference.compute_edge_features(receiver, sender) for sender in boxes] for receiver in boxes
    ]
    np.testing.assert_allclose(
        geometry.compute_edge_features(boxes[:, None], boxes[None]), expected, 1e-4, 1e-4
    )


@pytest.mark.parametrize("measure", ["iou", "giou", "diou", "ciou"])
def test_overlap_scores_match_their_definitions(measure):
    boxes = make_random_boxes(2)[1:]
    scores = geometry.compute_overlap_score(
        measure, geometry.Box.from_tensor(boxes[:, None]), geometry.Box.from_tensor(boxes[None])
    )
    expected = [
        [numpy_reference.compute_overlap_score(measure, first, second) for second in boxes.tolist()]
        for first in boxes.tolist()
    ]
    np.testing.assert_allclose(scores, expected, atol=1e-5)


@pytest.mark.parametrize("graph", ["otsg", "osg", "tsg"])
@pytest.mark.parametrize("thresholds", [{}, CUSTOM_THRESHOLDS])
def test_edge_mask_matches_equations_3_6_and_9(graph, thresholds):
    boxes = make_random_boxes(1)
    edge_mask = geometry.compute_edge_mask(
        graph, boxes[None], boxes[None, :30], tf.constant([IMAGE_SIZE]), GraphConfig(pruning=thresholds)
    )[0].numpy()
    expected = [
        [
            numpy_reference.has_edge(graph, receiver, sender, IMAGE_SIZE, **thresholds)
            for sender in boxes[:30].tolist()
        ]
        for receiver in boxes.tolist()
    ]
    np.testing.assert_array_equal(edge_mask, expected)
    assert 0 < edge_mask.sum() < edge_mask.size
