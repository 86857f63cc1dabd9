import pytest

from data_tfrecord.errors import InputError
from data_tfrecord.fields import from_mapping
from tests.data_tfrecord.files import get_error_message, write_lines

BOX = [10, 20, 30, 40]
QUESTION = {"question": "what?", "width": 2000, "height": 3000}


def make_words(*boxes):
    return {"ocr": [{"text": "a", "box": box} for box in boxes]}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"words": [{"text": "a", "box": BOX}]}, "'words' contains words"),
        ({"ocr_tokens": ["a"]}, "'ocr_tokens' contains words"),
        ({"ocr": [], "ocrText": "a b"}, "'ocrText' contains words"),
        ({"segments": [{"text": "a"}]}, "'segments' contains words"),
        ({"ocr": ["a"], "positions": [BOX]}, "'positions' contains boxes"),
        ({"ocr": [{"text": "a", "bounding_box": BOX}]}, "'bounding_box' contains a box"),
        ({"ocr": [{"text": "a", "left": 1, "top": 2}]}, "'left' contains a box"),
        ({"objects": [{"label": "a", "area": {"x": 1, "y": 2}}]}, "'area' contains a box"),
        ({"ocr": ["a"], "detections": [{"label": "a", "box": BOX}]}, "'detections' contains objects"),
        ({"ocr": ["a"], "ground_truth": "a"}, "'ground_truth' contains labels"),
        ({"ocr": ["a"], "answer": "a", "answer_2": "b"}, "'answer_2' contains labels"),
    ],
)
def test_content_under_unknown_key_raises_input_error(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        from_mapping(QUESTION | keys)
    assert message in get_error_message(write_lines(tmp_path / "a.jsonl", QUESTION | keys))


def test_field_values_outside_fields_raise_input_error(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", {"image": "a.jpg", "split": "train", "total": "12.50"})
    assert "unknown key 'total'" in get_error_message(path)


def test_metadata_with_known_keys_is_ignored():
    word = {"text": "a", "box": BOX, "polygon": BOX * 2, "confidence": 0.9}
    example = from_mapping(QUESTION | {"ocr": [word], "answer": "a", "text": "a", "label": "receipt"})
    assert (example.answers, example.ocr.boxes.tolist()) == (("a",), [BOX])


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ([BOX, [2100, 20, 2400, 40]], "entry 1 is outside the 2000 x 3000 image"),
        ([[10, -400, 30, 40]], "entry 0 is outside"),
        ([[index, index, index + 50, index + 20] for index in range(0, 950, 50)], "scale of 0 to 1,000"),
        ([[index, index, index + 5, index + 2] for index in range(0, 95, 5)], "scale of 0 to 100,"),
    ],
)
def test_boxes_on_another_scale_raise_input_error(boxes, message):
    with pytest.raises(InputError, match=message):
        from_mapping(QUESTION | make_words(*boxes))


def test_box_slightly_outside_the_image_is_unchanged():
    box = [-3, 2990, 2005, 3008]
    assert from_mapping(QUESTION | make_words(box)).ocr.boxes.tolist() == [box]
