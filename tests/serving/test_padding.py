import numpy as np

from serving.protocol.padding import concatenate_padded


def test_integers_are_padded_with_minus_one_on_every_axis():
    arrays = [np.array([[[7], [1]]]), np.array([[[3, 4]], [[5, 6]]])]
    assert concatenate_padded(arrays).tolist() == [[[7, -1], [1, -1]], [[3, 4], [-1, -1]], [[5, 6], [-1, -1]]]
    assert concatenate_padded([np.ones((1, 1)), np.ones((1, 2))]).tolist() == [[1, 0], [1, 1]]


def test_strings_are_padded_with_empty_strings_and_keep_trailing_zero_bytes():
    arrays = [np.array([[b"a\0"]], object), np.array([[b"b", b"c"]], object)]
    assert concatenate_padded(arrays).tolist() == [[b"a\0", b""], [b"b", b"c"]]
