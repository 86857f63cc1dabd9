import errno
import json
import resource
import sys
from collections import Counter

import numpy as np
import pytest

from data_tfrecord.errors import InputError
from ssgn_tf.cli.prepare import prepare
from tests.data_tfrecord.files import draw_sign, get_error_message, read_all, write_lines


def write_layouts(path, image_count):
    return write_lines(path, *({"image_id": index, "ocr": ["a"]} for index in range(image_count)))


def test_layouts_need_neither_question_nor_answers(tmp_path):
    prepare([write_lines(tmp_path / "a.jsonl", {"ocr": ["EXIT"]})], tmp_path / "records")
    assert [example.ocr.texts for example in read_all(tmp_path / "records")] == [("EXIT",)]


def test_skipped_examples_are_listed_until_they_are_fixed(tmp_path):
    path, rejects_path = tmp_path / "a.jsonl", tmp_path / "records.rejects.jsonl"
    path.write_text('{"ocr": ["a"]}\n{broken\n{"image": "missing.jpg"}\n{"answer": "x"}\n{"ocr": ["b"]}\n')
    prepare([path], tmp_path / "records", skip_invalid=True)
    assert [example.question_id for example in read_all(tmp_path / "records")] == [1, 5]
    errors = [json.loads(line)["error"] for line in rejects_path.read_text().splitlines()]
    assert [error.split(": ")[0] for error in errors] == [f"{path}:{line}" for line in (2, 3, 4)]
    prepare([write_lines(path, {"ocr": ["a"]})], tmp_path / "records", skip_invalid=True)
    assert not rejects_path.exists()


def test_unrelated_file_at_the_rejects_path_is_neither_replaced_nor_deleted(tmp_path):
    path = write_layouts(tmp_path / "records.rejects.jsonl", 2)
    with pytest.raises(InputError, match="is also an input"):
        prepare([path], tmp_path / "records", skip_invalid=True)
    prepare([path], tmp_path / "records")
    assert len(read_all(path)) == 2


def test_skipping_every_example_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="no example is valid"):
        prepare([write_lines(tmp_path / "a.jsonl", {"answer": "x"})], tmp_path / "records", skip_invalid=True)
    assert not (tmp_path / "records").exists()


def test_input_records_are_replaced_only_with_overwrite(tmp_path):
    directory = tmp_path / "records"
    prepare([write_layouts(tmp_path / "a.jsonl", 100)], directory)
    with pytest.raises(InputError, match=r"is also an input.*--overwrite"):
        prepare([directory], directory / ".." / "records", split="val")
    assert len(read_all(directory)) == 100
    prepare([directory], directory, split="val", overwrite=True)
    assert 0 < len(read_all(directory)) < 30


def test_write_failure_raises_os_error_and_preserves_earlier_records(tmp_path):
    prepare([write_layouts(tmp_path / "a.jsonl", 2)], tmp_path / "records")
    path = write_layouts(tmp_path / "a.jsonl", 200)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(OSError, match=f"Errno {errno.EFBIG}"):
            prepare([path], tmp_path / "records")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(read_all(tmp_path / "records")) == 2
    assert {child.name for child in tmp_path.iterdir()} == {"a.jsonl", "records"}


def test_splits_have_no_image_in_common(tmp_path):
    path = write_lines(
        tmp_path / "a.jsonl", *({"image_id": index % 300, "ocr": ["a"]} for index in range(600))
    )
    image_ids = {}
    for split in ("train", "val"):
        prepare([path], tmp_path / split, split=split, validation_fraction=0.2)
        image_ids[split] = [example.image_id for example in read_all(tmp_path / split)]
    assert len(image_ids["train"]) + len(image_ids["val"]) == 600
    assert not set(image_ids["train"]) & set(image_ids["val"])
    assert 40 <= len(set(image_ids["val"])) <= 80


def test_copies_of_an_image_under_different_names_are_in_the_same_split(tmp_path):
    rows = []
    for prefix in ("scan", "copy", "other-copy"):
        for index in range(30):
            (tmp_path / f"{prefix}{index}.png").write_bytes(bytes([index]))
            rows.append({"image": f"{prefix}{index}.png", "ocr": [str(index)]})
    prepare(
        [write_lines(tmp_path / "a.jsonl", *rows)], tmp_path / "val", split="val", validation_fraction=0.5
    )
    copy_counts = Counter(example.ocr.texts for example in read_all(tmp_path / "val"))
    assert 5 < len(copy_counts) < 25
    assert set(copy_counts.values()) == {3}


def test_image_belongs_to_its_first_group_even_if_earlier_rows_have_none(tmp_path):
    group_ids = (
        [None] * 60 + [f"g{index // 2}" for index in range(60)] + [f"other{index}" for index in range(60)]
    )
    rows = [
        {"image_id": index % 60, "group_id": group_id, "ocr": []} for index, group_id in enumerate(group_ids)
    ]
    prepare(
        [write_lines(tmp_path / "a.jsonl", *rows)], tmp_path / "val", split="val", validation_fraction=0.5
    )
    group_sizes = Counter(int(example.image_id) // 2 for example in read_all(tmp_path / "val"))
    assert 5 < len(group_sizes) < 25
    assert set(group_sizes.values()) == {6}


@pytest.mark.parametrize(
    ("blank_cells", "expected_labels"),
    [
        ("unlabelled", [("total", "5"), ("total", "6"), ("date", "May")]),
        ("absent", [("total", "5"), ("date", ""), ("total", "6"), ("date", "May")]),
    ],
)
def test_blank_cells_option_determines_the_labels_in_the_records(tmp_path, blank_cells, expected_labels):
    path = tmp_path / "labels.csv"
    path.write_text('ocr,total,date\n"[""5""]",5,\n"[""6"", ""May""]",6,May\n')
    prepare([path], tmp_path / "records", blank_cells=blank_cells)
    assert [
        (example.field_name, *example.answers) for example in read_all(tmp_path / "records")
    ] == expected_labels


def test_documents_without_any_label_are_written_as_questions(tmp_path):
    prepare(
        [write_lines(tmp_path / "a.jsonl", {"ocr": ["5"], "fields": {"total": None}})], tmp_path / "records"
    )
    (example,) = read_all(tmp_path / "records")
    assert (example.question, example.answers) == ("what is the total?", ())


def test_missing_extra_reports_its_install_command_and_is_not_skipped(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rapidocr", None)
    monkeypatch.setattr("data_tfrecord.extractors.page_reader._ENGINES_BY_LANGUAGE", {})
    draw_sign("OPEN")[0].save(tmp_path / "a.png")
    path = write_lines(tmp_path / "a.jsonl", {"ocr": ["a"]}, {"image": "a.png"})
    with pytest.raises(InputError, match=r'ssgn-tf\[photos\]: run pip install .*"rapidocr[<>]'):
        prepare([path], tmp_path / "records", skip_invalid=True)


def test_fasttext_vectors_use_the_tokenization_of_m4c(tmp_path):
    import fasttext

    (tmp_path / "corpus.txt").write_text("the shop is open and the bar is closed\n" * 200)
    model = fasttext.train_unsupervised(
        str(tmp_path / "corpus.txt"), dim=6, bucket=100, epoch=1, lr=0.0, thread=10, verbose=0
    )
    model.save_model(str(tmp_path / "words.bin"))
    path = write_lines(tmp_path / "a.jsonl", {"ocr": ["OPEN,", "Joe's"]})
    prepare([path], tmp_path / "records", fasttext=tmp_path / "words.bin")
    (example,) = read_all(tmp_path / "records")
    assert np.abs(model["open"]).sum() > 0
    np.testing.assert_allclose(
        example.ocr.features["fasttext"], [model["open"], (model["joe"] + model["'s"]) / 2]
    )
    assert "fastText" in get_error_message(path, fasttext=tmp_path / "corpus.txt")
