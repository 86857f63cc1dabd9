import json
import subprocess
import sys

import pytest

from data_tfrecord.readers import read_examples
from tests.data_tfrecord.files import get_error_message, get_words, read_all, write_json, write_lines

VALID_ROW = {"question": "what?", "answers": ["a"], "width": 100, "height": 50, "ocr": []}


def make_line_with_box(box, **overrides):
    return json.dumps(VALID_ROW | {"ocr": [{"text": "EXIT", "box": box}]} | overrides)


def test_lines_are_not_split_and_polygons_become_bounding_boxes(tmp_path):
    ocr = [
        {"text": "NO PARKING", "box": [1, 2, 30, 8]},
        {"text": "points", "box": [[5, 1], [9, 3], [8, 7], [4, 6]]},
        {"text": "flat", "box": [5, 1, 9, 3, 8, 7, 4, 6]},
        {"text": "boxless"},
    ]
    (example,) = read_all(write_lines(tmp_path / "a.jsonl", VALID_ROW | {"ocr": ocr}))
    assert get_words(example) == {
        "NO PARKING": [1, 2, 30, 8],
        "points": [4, 1, 9, 7],
        "flat": [4, 1, 9, 7],
        "boxless": [0, 0, 0, 0],
    }


def test_default_ids_are_line_numbers_and_continue_in_the_next_file(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text(f"\ufeff{json.dumps(VALID_ROW)}\r\n\r\n{json.dumps(VALID_ROW)}", encoding="utf-8")
    assert [example.question_id for example in read_all(path, path)] == [1, 3, 4, 6]


def test_keys_are_case_insensitive_and_metadata_is_ignored(tmp_path):
    row = {"Question": "q", "ANSWER": 12, "Question ID": "a-1", "split": "train", "field": "total"}
    (example,) = read_all(write_lines(tmp_path / "a.jsonl", row))
    assert (example.question, example.answers, example.question_id) == ("q", ("12",), "a-1")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"question": "what?", ', "invalid JSON"),
        ('{"question": "a", "question": "b"}', "'question' is duplicated"),
        ("[" * 100_000, "invalid JSON"),
        ("[1]", "expected a JSON object"),
        ('{"text": "hello"}', "none of an example's keys"),
        ('{"question": "q", "photo": "a.JPG"}', "is it under 'photo'"),
        ('{"question": "q"}', "has none of 'image', 'ocr' and 'objects'"),
        (json.dumps({"question": "q", "ocr": "word " * 3000}), "expected a list of words or the path"),
        ('{"answers": ["a"], "ocr": []}', "'question' is missing"),
        ('{"question": "q", "ocr": [{"box": [1, 2, 3, 4]}]}', "'text' is missing"),
        ('{"question": "q", "anwsers": ["a"]}', "did you mean 'answers'"),
        ('{"question": "q", "answer": 12.50}', "expected text in quotes"),
        ('{"question": "\\ud800"}', "not valid Unicode"),
        ('{"question": "q", "question_id": 1, "ocr": []}', "question_id 1 is repeated from"),
        (make_line_with_box([30, 2, 1, 8]), "inverted"),
        (make_line_with_box([1, 2, float("nan"), 8]), "not finite"),
        (make_line_with_box([1, 2, 1e300, 8]), "not finite"),
        (make_line_with_box([1, 2, 3]), "expected [x1, y1, x2, y2] or a polygon"),
        (make_line_with_box([1, 2, 30, 8], width=None), "need the image's size"),
        (make_line_with_box([0.1, 0.2, 0.3, 0.8]), "fractions"),
        (json.dumps({"ocr": ["a"] * 4097}), "the limit is 4,096"),
        (json.dumps({"ocr": ["a " * 4097]}), "the limit is 4,096"),
        (json.dumps({"ocr": [{"text": "a", "appearance": [1]}, {"text": "b"}]}), "every entry needs"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_line_error_includes_location_and_cause(tmp_path, line, cause):
    path = tmp_path / "data.jsonl"
    path.write_text(f"{json.dumps(VALID_ROW)}\n{line}\n")
    message = get_error_message(path, required_fields=["question", "layout"])
    assert message.startswith(f"{path}:2: ")
    assert cause in message


@pytest.mark.parametrize(
    ("content", "cause"), [(b"\n", "no examples"), ('{"question": "café?"}'.encode("cp1252"), "UTF-8")]
)
def test_unreadable_file_raises_input_error(tmp_path, content, cause):
    (tmp_path / "a.jsonl").write_bytes(content)
    assert cause in get_error_message(tmp_path / "a.jsonl")


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.txt"])
def test_utf16_file_is_decoded(tmp_path, name):
    lines = [json.dumps(VALID_ROW | {"question": text}, ensure_ascii=False) for text in ("café?", "上?")]
    (tmp_path / name).write_text("\r\n".join(lines), encoding="utf-16")
    assert [example.question for example in read_all(tmp_path / name)] == ["café?", "上?"]


def test_single_path_is_not_iterated(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", VALID_ROW)
    assert [example.question for source in (path, str(path)) for example in read_examples(source)] == [
        "what?"
    ] * 2


def test_json_array_and_json_lines_are_detected_by_content(tmp_path):
    rows = [VALID_ROW, VALID_ROW | {"question": "who?"}]
    expected = read_all(write_lines(tmp_path / "a.jsonl", *rows))
    assert read_all(write_json(tmp_path / "list.json", rows)) == expected
    assert read_all(write_json(tmp_path / "list.jsonl", rows)) == expected
    assert read_all(write_lines(tmp_path / "lines.json", *rows)) == expected


def test_reading_without_ocr_imports_no_image_library(tmp_path):
    with_words = write_lines(tmp_path / "words.jsonl", VALID_ROW | {"image": "missing.jpg", "ocr": ["a"]})
    without_words = write_lines(tmp_path / "images.jsonl", {"question": "what?", "image": "missing.jpg"})
    script = (
        "import sys; from data_tfrecord.readers import read_examples;"
        "list(read_examples(sys.argv[1])), list(read_examples(sys.argv[2], read_images=False));"
        "assert not {'tensorflow', 'PIL', 'rapidocr'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, with_words, without_words], check=True)
