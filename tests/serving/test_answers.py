from itertools import count, islice

import numpy as np
import pytest

from data_tfrecord.errors import InputError
from data_tfrecord.example import Example, Regions
from data_tfrecord.storage.proto import serialize
from serving.answers import Answer, answer_examples
from serving.bucketing import bucket_by_size, get_example_size, get_row_sizes
from serving.saved_model.servable import Servable
from tests.serving.toy_model import make_page


@pytest.fixture(scope="module")
def run_batch(shared_base_path):
    servable = Servable(shared_base_path / "1")
    return lambda serialized: servable.run("serve_examples", {"examples": serialized})


def test_examples_are_bucketed_by_size_and_answers_preserve_the_input_order(run_batch):
    sizes = [3, 3000, 600, 4, 2, 610, 5, 3000, 3]
    shapes = []

    def run_and_record_shape(serialized):
        outputs = run_batch(serialized)
        shapes.append((len(serialized), outputs["sequence_length"][0] - 1))
        return outputs

    examples = [make_page(size, widest_index=size - 1, question_id=f"q{i}") for i, size in enumerate(sizes)]
    answers = answer_examples(run_and_record_shape, examples, batch_size=4)
    assert [(answer.question_id, answer.answer) for answer in answers] == [
        (f"q{i}", f"w{n - 1}") for i, n in enumerate(sizes)
    ]
    assert shapes == [(4, 4), (1, 5), (2, 610), (1, 3000), (1, 3000)]


def test_text_without_spaces_is_sized_by_its_length():
    page = Example("which?", ocr=Regions(("字" * 2000,), np.zeros((1, 4), np.float32)))
    assert list(bucket_by_size([get_example_size(page), get_example_size(make_page(1))], 16)) == [[1], [0]]


def test_questions_about_one_page_stay_adjacent_in_one_batch():
    questions = [f"what is{' the' * index} total?" for index in range(8)]
    pages = [Regions(("total",) * count, np.zeros((count, 4), np.float32)) for count in (380, 20, 21)]
    examples = [Example(question, ocr=page) for page in pages for question in questions]
    expected = [list(range(8, 24)), list(range(8))]
    assert list(bucket_by_size([get_example_size(example) for example in examples], 16)) == expected
    serialized = np.array([serialize(example) for example in examples], object)
    assert list(bucket_by_size(get_row_sizes({"examples": serialized}), 16)) == expected


def test_infinite_input_is_streamed(run_batch):
    answers = answer_examples(run_batch, (make_page(1, question_id=i) for i in count()), batch_size=2)
    assert [answer.question_id for answer in islice(answers, 70)] == list(range(70))


def test_only_trailing_padding_is_dropped_from_the_evidence(run_batch):
    def run_with_padded_evidence(serialized):
        return run_batch(serialized) | {"evidence": np.array([[-1, 3, -1, 0, -1, -1]])}

    assert list(answer_examples(run_with_padded_evidence, [make_page(4)])) == [
        Answer(0, "w0", 0.5, False, (-1, 3, -1, 0), "")
    ]
    assert next(answer_examples(run_batch, [make_page(0)])).evidence == ()


def test_batch_size_must_be_positive(run_batch):
    with pytest.raises(InputError, match="at least 1"):
        next(answer_examples(run_batch, [make_page(1)], batch_size=0))


def test_copied_text_and_boxes_are_aligned_with_the_evidence(run_batch):
    def run_with_copied_outputs(serialized):
        return run_batch(serialized) | {
            "evidence": np.array([[-1, 3, -1]]),
            "copied_text": np.array([[b"", "€5".encode(), b""]], object),
            "copied_boxes": np.array([[[0, 0, 0, 0], [1, 2, 3, 4], [0, 0, 0, 0]]], np.float32),
            "input_truncated": np.array([True]),
        }

    (answer,) = answer_examples(run_with_copied_outputs, [make_page(4)])
    assert (answer.copied_text, answer.copied_boxes) == (("", "€5"), ((0, 0, 0, 0), (1, 2, 3, 4)))
    assert answer.input_truncated is True
