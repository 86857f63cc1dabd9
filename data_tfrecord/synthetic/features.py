"""Examples with random features of the paper's shapes, for tests, benchmarks and export checks."""

import numpy as np

from data_tfrecord.example import Example, FloatArray, Regions
from data_tfrecord.synthetic.scenes import WORDS

WIDTH, HEIGHT = 1024, 768


def generate_random_example(
    seed: int,
    object_count: int = 100,
    word_count: int = 13,
    *,
    appearance_width: int = 2048,
    fasttext_width: int = 300,
) -> Example:
    """Generate an example with random words, boxes and features.

    Args:
        seed: The random seed, which is also the question id.
        object_count: The number of objects.
        word_count: The number of OCR words.
        appearance_width: The dimension of the appearance features of words and objects.
        fasttext_width: The dimension of the words' fastText vectors.

    Returns:
        An example whose question has 10 word pieces. Its answer is the first two words, which takes three
        decoding steps with the end token.
    """
    rng = np.random.default_rng(seed)

    def sample_boxes(count: int, min_size: tuple[int, int], max_size: tuple[int, int]) -> FloatArray:
        sizes = rng.uniform(min_size, max_size, (count, 2))
        corners = rng.uniform(0, 1, (count, 2)) * ([WIDTH, HEIGHT] - sizes)
        return np.concatenate([corners, corners + sizes], 1, dtype=np.float32)

    def sample_appearance(count: int) -> FloatArray:
        return np.maximum(rng.standard_normal((count, appearance_width), np.float32), 0)

    words = tuple(WORDS[index] for index in rng.integers(len(WORDS), size=word_count))
    ocr_features = {
        "appearance": sample_appearance(word_count),
        "fasttext": rng.standard_normal((word_count, fasttext_width), np.float32),
    }
    return Example(
        question="what is the brand of this camera?",
        answers=(" ".join(words[:2]) or "none",) * 10,
        question_id=seed,
        image_id=f"generated-{seed}",
        width=WIDTH,
        height=HEIGHT,
        ocr=Regions(words, sample_boxes(word_count, (30, 12), (160, 50)), ocr_features),
        objects=Regions(
            ("thing",) * object_count,
            sample_boxes(object_count, (40, 40), (600, 450)),
            {"appearance": sample_appearance(object_count)},
        ),
    )
