import pytest
from PIL import Image

from data_tfrecord.errors import InputError
from data_tfrecord.readers import read_examples
from ssgn_tf.training.dataset_index import DatasetIndex
from tests.factories import write_jsonl


def build_index(directory, colors_by_name):
    directory.mkdir()
    rows = []
    for name, color in colors_by_name.items():
        Image.new("RGB", (40, 40), color).save(directory / name)
        ocr = [{"text": f"{directory.name}-{name}", "box": [1, 1, 30, 10]}]
        rows.append(
            {"image": name, "width": 40, "height": 40, "ocr": ocr, "question": "what?", "answer": "a"}
        )
    index = DatasetIndex()
    for example in read_examples([write_jsonl(directory / "rows.jsonl", rows)], features=()):
        index.add(example)
    return index


def test_same_image_under_two_names_is_an_overlap(tmp_path):
    training_index = build_index(tmp_path / "train", {"a.png": "red"})
    with pytest.raises(InputError, match=r"rows.jsonl:1: .* in the training data too \(1 in all\)"):
        training_index.validate_no_overlap(build_index(tmp_path / "val", {"b.png": "red"}))


def test_different_images_with_the_same_name_are_not_an_overlap(tmp_path):
    training_index = build_index(tmp_path / "train", {"001.png": "red", "002.png": "green"})
    validation_index = build_index(tmp_path / "val", {"001.png": "blue", "003.png": "green"})
    with pytest.raises(InputError, match=r"rows.jsonl:2: .*\(1 in all\)"):
        training_index.validate_no_overlap(validation_index)


def test_copies_of_an_image_are_held_out_together(tmp_path):
    index = build_index(
        tmp_path / "train", {"a.png": "red", "b.png": "red", "c.png": "blue", "d.png": "blue"}
    )
    assert index.select_held_out_images(0.1) in ({"a.png", "b.png"}, {"c.png", "d.png"})
