import string

import numpy as np
import tensorflow as tf

from ssgn_tf.models.ssgn.text.phoc import ALPHABET, BIGRAMS, compute_phoc
from tests.ssgn_tf.models.ssgn import numpy_reference


def test_two_letter_word_equals_expected_bits():
    t_index, h_index = 19, 7
    level_2, level_3, level_4 = (
        [t_index, 36 + h_index],
        [72 + t_index, 144 + h_index],
        [180 + t_index, 216 + t_index, 252 + h_index, 288 + h_index],
    )
    bigram_th_in_both_halves = [504, 554]
    bits = np.flatnonzero(compute_phoc(tf.constant([["T-h"]]))[0, 0]).tolist()
    assert bits == level_2 + level_3 + level_4 + bigram_th_in_both_halves


def test_every_length_rounds_ties_as_float32_does():
    rng = np.random.default_rng(0)
    alphabets = (string.ascii_letters + string.digits, "thein")
    words = ["".join(rng.choice(list(letters), length)) for length in range(41) for letters in alphabets]
    words += ["東京", "Café's"]
    expected = [numpy_reference.compute_phoc(word, ALPHABET, BIGRAMS) for word in words]
    np.testing.assert_array_equal(compute_phoc(tf.constant([words]))[0], expected)
