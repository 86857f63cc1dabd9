import numpy as np

from data_tfrecord.extractors.line_crops import CROP_HEIGHT, LineCrop
from data_tfrecord.extractors.text_recognition import RecognizedLine, Word
from data_tfrecord.extractors.word_filter import select_reliable_words


def create_line(width, confidences):
    crop = LineCrop(np.zeros((CROP_HEIGHT, width, 3), np.uint8), np.zeros((4, 2), np.float32))
    return RecognizedLine(crop, [Word(text, 0, 1, confidence) for text, confidence in confidences.items()])


def test_low_confidence_word_is_kept_only_in_a_legible_line():
    lines = [
        create_line(400, {"Lot": 0.99, "3,": 0.6, "Harbour": 0.99, "Street": 0.99}),
        create_line(100, {"Paid": 0.8, "xq": 0.6}),
    ]
    texts = [[word.text for word in words] for words in select_reliable_words(lines)]
    assert texts == [["Lot", "3,", "Harbour", "Street"], ["Paid"]]
