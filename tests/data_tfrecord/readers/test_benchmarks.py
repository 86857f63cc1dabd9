import json

import pyarrow
import pyarrow.parquet

from tests.data_tfrecord import files
from tests.data_tfrecord.files import get_error_message, read_all, write_json


def test_official_validation_file_matches_its_json_lines_copy(shared_data):
    def index_by_id(examples):
        return {
            example.question_id: (
                example.question,
                example.answers,
                example.image_id,
                example.width,
                example.height,
                example.objects,
            )
            for example in examples
        }

    directory = shared_data / "textvqa"
    official_examples = read_all(directory / "official" / "TextVQA_0.5.1_val.json", read_images=False)
    assert len(official_examples) == 5000
    assert index_by_id(official_examples) == index_by_id(
        read_all(directory / "train.jsonl", directory / "dev.jsonl")
    )


def test_official_test_file_has_no_answers(shared_data):
    path = shared_data / "textvqa" / "official" / "TextVQA_0.5.1_test.json"
    expected = [
        (entry["question_id"], entry["question"], ()) for entry in json.loads(path.read_text())["data"]
    ]
    assert [
        (example.question_id, example.question, example.answers)
        for example in read_all(path, read_images=False)
    ] == expected


def test_questions_without_their_words_can_be_scored_but_not_answered(tmp_path):
    path = write_json(tmp_path / "TextVQA_0.5.1_val.json", {"data": files.make_textvqa_entries()})
    assert len(read_all(path, required_fields=["answers"], read_images=False)) == 2
    assert "TextVQA_Rosetta_OCR_v0.2_val.json" in get_error_message(path)


def test_image_missing_from_rosetta_file_raises_error_with_image_id(tmp_path):
    path = write_json(tmp_path / "val.json", {"data": files.make_textvqa_entries()})
    rosetta_path = write_json(tmp_path / "ocr.json", {"data": [{"image_id": "img2", "ocr_tokens": []}]})
    assert (
        get_error_message(path, rosetta=[rosetta_path])
        == f"{path}: entry 1: image img1 is not in {rosetta_path}"
    )


def test_ten_empty_answers_in_parquet_are_unlabelled(tmp_path):
    rows = files.make_textvqa_entries(answers=[""] * 10, ocr_tokens=["a", "b"], image={"bytes": b"unread"})
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "test.parquet")
    assert [(example.answers, example.ocr.texts) for example in read_all(tmp_path / "test.parquet")] == [
        ((), ("a", "b"))
    ] * 2


def test_truncated_parquet_file_raises_input_error(tmp_path):
    (tmp_path / "a.parquet").write_bytes(b"PAR1" + bytes(50))
    assert "not a valid parquet file" in get_error_message(tmp_path / "a.parquet")
