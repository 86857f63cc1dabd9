from random import Random

from rapidfuzz.distance import Levenshtein

from data_tfrecord.synthetic.documents import generate_documents
from data_tfrecord.synthetic.ocr_errors import OcrErrorModel


def test_values_are_printed_on_the_page_or_empty():
    values = []
    for document in generate_documents(200, seed=0):
        page_text = " ".join(word["text"] for word in document["ocr"])
        assert all(value in page_text for value in document["fields"].values())
        values += document["fields"].values()
    assert 0.04 < values.count("") / len(values) < 0.15


def test_ocr_errors_occur_at_the_given_rate_and_repeat_for_a_word():
    text = " ".join(f"item{number}" for number in range(1000, 1500))
    ocr_errors = OcrErrorModel(Random(0), 0.1)
    misread_text = ocr_errors.misread_text(text)
    assert 0.06 < Levenshtein.distance(text, misread_text) / 4000 < 0.12
    assert ocr_errors.misread_text(text) == misread_text
    assert OcrErrorModel(Random(0), 0).misread_text(text) == text


def test_seed_determines_the_documents():
    assert list(generate_documents(3, seed=1)) == list(generate_documents(3, seed=1))
    assert next(generate_documents(1, seed=1))["ocr"] != next(generate_documents(1, seed=2))["ocr"]
