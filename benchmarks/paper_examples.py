"""The generated examples and the sizes at which `paper` is measured. They need no TensorFlow."""

import math
import random
from pathlib import Path

from data_tfrecord.example import Example
from data_tfrecord.synthetic.features import generate_random_example

WORDPIECE_VOCABULARY_SIZE, ANSWER_VOCABULARY_SIZE = 30522, 5000
MEAN_WORD_COUNT, MAX_WORD_COUNT = 13, 50
TYPICAL_STEP_COUNT, MAX_STEP_COUNT = 3, 12
TYPICAL_QUESTION_LENGTH, MAX_QUESTION_LENGTH = 10, 20


def generate_typical_examples(dataset_path: Path | None, example_count: int) -> list[Example]:
    """Generate examples whose word counts are evenly spaced quantiles, in random order.

    Args:
        dataset_path: The data whose distribution of word counts is used. Without it, the distribution is
            exponential with TextVQA's mean.
        example_count: The number of examples.
    """
    quantiles = [(index + 0.5) / example_count for index in range(example_count)]
    if dataset_path:
        from data_tfrecord.readers import read_examples

        dataset_word_counts = sorted(
            example.word_count for example in read_examples([dataset_path], features=())
        )
        word_counts = [
            dataset_word_counts[int(quantile * len(dataset_word_counts))] for quantile in quantiles
        ]
    else:
        word_counts = [round(-MEAN_WORD_COUNT * math.log(1 - quantile)) for quantile in quantiles]
    random.Random(0).shuffle(word_counts)
    return [generate_random_example(seed, word_count=count) for seed, count in enumerate(word_counts)]
