import subprocess
import sys
from collections import Counter

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from data_tfrecord.errors import InputError
from data_tfrecord.extractors import detector
from data_tfrecord.extractors.appearance import pool_features
from ssgn_tf.cli.prepare import prepare
from tests.data_tfrecord.extractors.pages import draw_lines, encode_image, get_centers
from tests.data_tfrecord.files import get_error_message, read_all, write_json, write_lines

APPEARANCE_FEATURES = ["ocr_appearance", "object_appearance"]


def save_text_image(path, *lines):
    draw_lines(lines)[0].save(path)
    return path


def test_image_path_in_a_csv_provides_the_words_and_the_size(tmp_path):
    save_text_image(tmp_path / "a.jpg", "TOTAL 9.500,00", "EXIT")
    (tmp_path / "a.csv").write_text("image,question,answer\na.jpg,what is the total?,9500\n")
    (example,) = read_all(tmp_path / "a.csv", features=())
    assert example.ocr.texts == ("TOTAL", "9.500,00", "EXIT")
    assert (example.width, example.height) == (420, 170)
    assert example.ocr_source.startswith("rapidocr")


def test_ocr_does_not_import_tensorflow(tmp_path):
    script = """
import pathlib, sys
from data_tfrecord.example import Example, ImageSource
from data_tfrecord.extractors.image_features import ImageFeatureExtractor
example = Example(image=ImageSource(pathlib.Path(sys.argv[1])))
print(*ImageFeatureExtractor().extract(example, read_words=True, detect_objects=False).ocr.texts)
print("tensorflow" in sys.modules)
"""
    command = [sys.executable, "-c", script, save_text_image(tmp_path / "a.png", "OPEN")]
    assert subprocess.check_output(command, text=True).split() == ["OPEN", "False"]


def test_resized_st_vqa_image_has_boxes_scaled_to_the_declared_size(tmp_path):
    image, boxes = draw_lines(["OPEN", "TODAY"])
    (tmp_path / "coco-text").mkdir()
    image.resize((256, 256)).save(tmp_path / "coco-text" / "a.jpg")
    entry = {"question_id": 4, "question": "when?", "answers": ["today"], "file_path": "coco-text/a.jpg"}
    entry |= {"image_width": 420, "image_height": 170, "dictionary": ["today", "never"]}
    (example,) = read_all(write_json(tmp_path / "train_task_1.json", {"data": [entry]}), features=())
    assert (example.question_id, example.image_id, example.answers) == (4, "coco-text/a.jpg", ("today",))
    assert (example.width, example.height, example.candidates) == (420, 170, ("today", "never"))
    np.testing.assert_allclose(get_centers(example.ocr.boxes), get_centers(boxes), atol=4)


def test_image_embedded_in_parquet_is_read_once(tmp_path, ocr_calls):
    image = {"bytes": encode_image(draw_lines(["OPEN"])[0])}
    rows = [{"question_id": question_id, "question": "what?", "image": image} for question_id in "12"]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    examples = read_all(tmp_path / "a.parquet", features=())
    assert [(example.question_id, *example.ocr.texts) for example in examples] == [(1, "OPEN"), (2, "OPEN")]
    assert len(ocr_calls) == 1


def test_prepare_resumes_and_rereads_a_replaced_image(tmp_path, ocr_calls):
    save_text_image(tmp_path / "a.png", "OPEN")
    save_text_image(tmp_path / "b.png", "EXIT")
    path = write_lines(tmp_path / "a.jsonl", *({"image": f"{stem}.png"} for stem in "abac"))
    with pytest.raises(InputError, match="no such image file"):
        prepare([path], tmp_path / "records", objects=False)
    assert len(ocr_calls) == 2
    assert sorted(child.name for child in tmp_path.iterdir()) == ["a.jsonl", "a.png", "b.png"]
    save_text_image(tmp_path / "b.png", "STOP")
    save_text_image(tmp_path / "c.png", "SALE")
    prepare([path], tmp_path / "records", objects=False)
    first_words = [example.ocr.texts[0] for example in read_all(tmp_path / "records")]
    assert first_words == ["OPEN", "STOP", "OPEN", "SALE"]
    assert len(ocr_calls) == 4


def test_one_detector_pass_provides_object_and_word_appearance(tmp_path, detections):
    save_text_image(tmp_path / "a.png", "OPEN", "TODAY")
    path = write_lines(tmp_path / "a.jsonl", {"image": "a.png"}, {"image": "a.png"})
    example = read_all(path, features=APPEARANCE_FEATURES)[1]
    shapes = {name: values.shape for name, values in example.features.items()}
    assert shapes == {"ocr_appearance": (2, 2048), "object_appearance": (100, 2048)}
    assert (len(detections), example.feature_source) == (1, detector.SOURCE)


def test_detector_is_skipped_when_no_feature_requires_it(tmp_path, detections):
    save_text_image(tmp_path / "a.png", "OPEN")
    row = {"image": "a.png", "objects": [{"label": "door", "box": [5, 5, 90, 90]}]}
    assert read_all(write_lines(tmp_path / "a.jsonl", row))[0].objects.texts == ("door",)
    assert not read_all(tmp_path / "a.png", features=())[0].objects
    assert not detections


@pytest.mark.usefixtures("detections")
def test_supplied_words_are_preserved_and_get_appearance_features(tmp_path, ocr_calls):
    save_text_image(tmp_path / "a.png", "OPEN")
    row = {"image": "a.png", "ocr": [{"text": "supplied", "box": [40, 40, 160, 100]}], "objects": []}
    path = write_lines(tmp_path / "a.jsonl", row | {"width": 420, "height": 170})
    (example,) = read_all(path, features=["ocr_appearance"])
    assert (example.ocr.texts, example.features["ocr_appearance"].shape) == (("supplied",), (1, 2048))
    assert not ocr_calls
    write_lines(path, row | {"width": 170, "height": 420})
    assert "the upright image is 420 x 170" in get_error_message(path, features=["ocr_appearance"])


@pytest.mark.usefixtures("detections")
def test_detector_matches_the_reference_implementation(shared_data):
    (example,) = read_all(shared_data / "photos" / "img_100.jpg")
    # From transformers' DetrForObjectDetection, at a threshold of 0.5.
    assert Counter(example.objects.texts) == {"person": 8, "handbag": 2}
    np.testing.assert_allclose(example.objects.boxes[0], [702.6, 229.2, 801.9, 496.1], atol=0.3)


def test_appearance_is_the_mean_of_the_feature_map_within_the_box():
    feature_map = np.array([[1, 2, 3], [4, 5, 6]], np.float32)[..., None]
    boxes = np.array([[10, 0, 30, 10], [5, 10, 20, 20], [25, 15, 25, 15], [0, 0, 0, 0], [25, 15, 99, 99]])
    expected = [(2 + 3) / 2, (4 + 2 * 5) / 3, 6, 3.5, 6]
    np.testing.assert_allclose(pool_features(feature_map, boxes, (30, 20))[:, 0], expected, rtol=1e-6)
