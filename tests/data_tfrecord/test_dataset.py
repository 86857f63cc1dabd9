from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from data_tfrecord import dataset
from data_tfrecord.dataset import build_shuffled_batches
from data_tfrecord.records import write_records
from data_tfrecord.storage import proto
from tests.factories import make_example, make_random_example


def read_batches(batches, batch_count):
    return [
        (int(step), [proto.from_message(tf.train.Example.FromString(record), "") for record in batch])
        for step, batch in batches.take(batch_count).as_numpy_iterator()
    ]


def get_question_ids(batches):
    return [example.question_id for _, batch in batches for example in batch]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    examples = [
        make_example(["word"] * (index % 30), question_id=index, image_id=str(index // 2))
        for index in range(130)
    ]
    return [
        write_records(subset, tmp_path_factory.mktemp("records")) for subset in (examples[:50], examples[50:])
    ]


@pytest.mark.parametrize("buffer_bytes", [1 << 20, 1 << 14])
def test_each_epoch_has_a_new_order_of_full_batches_without_duplicates(sources, buffer_bytes, monkeypatch):
    monkeypatch.setattr(dataset, "_SHUFFLE_BUFFER_BYTES", buffer_bytes)
    batches = read_batches(build_shuffled_batches(sources, 8, seed=0), 32)
    first_epoch, second_epoch = get_question_ids(batches[:16]), get_question_ids(batches[16:])
    assert len(set(first_epoch)) == len(set(second_epoch)) == len(first_epoch) == 128
    assert first_epoch != second_epoch


def test_order_depends_only_on_the_seed_and_the_step(sources):
    expected = read_batches(build_shuffled_batches(sources, 8, seed=0), 40)
    tf.random.set_seed(123)
    assert read_batches(build_shuffled_batches(sources, 8, seed=0, first_step=21), 19) == expected[21:]
    reseeded_batches = read_batches(build_shuffled_batches(sources, 8, seed=1), 40)
    assert get_question_ids(reseeded_batches) != get_question_ids(expected)


def test_batches_are_bucketed_by_size(sources):
    batches = read_batches(build_shuffled_batches(sources, 8, 0), 16)
    word_counts = np.array([[len(example.ocr) for example in batch] for _, batch in batches])
    assert word_counts.max(1).mean() < 1.25 * word_counts.mean()


def test_questions_about_one_image_are_adjacent_in_groups_of_at_most_a_batch(tmp_path):
    image_ids = [*"abababab", *"c" * 8]
    examples = [make_example(question_id=index, image_id=name) for index, name in enumerate(image_ids)]
    batches = build_shuffled_batches([write_records(examples, tmp_path)], 4, 0, group_by_image=True)
    question_ids = [[example.question_id for example in batch] for _, batch in read_batches(batches, 4)]
    assert sorted(question_ids) == [[0, 2, 4, 6], [1, 3, 5, 7], [8, 9, 10, 11], [12, 13, 14, 15]]


def test_skipped_images_are_excluded(sources):
    batches = build_shuffled_batches(sources, 9, seed=0, skip_images={"0", "40"}, example_count=126)
    assert set(get_question_ids(read_batches(batches, 14))) == set(range(130)) - {0, 1, 80, 81}


def test_record_with_several_questions_is_expanded_into_complete_examples(tmp_path):
    examples = [
        replace(make_random_example(0), question_id=index, question=f"q{index}", answers=("a",) * index)
        for index in range(3)
    ]
    ((_, batch),) = read_batches(build_shuffled_batches([write_records(examples, tmp_path)], 8, seed=0), 1)
    assert sorted(batch, key=lambda example: example.question_id) == examples
