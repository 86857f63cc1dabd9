import json
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

from data_tfrecord import limits, records
from data_tfrecord.batch import parse_batch
from data_tfrecord.errors import InputError
from data_tfrecord.example import Example, Regions
from data_tfrecord.readers import read_examples
from data_tfrecord.records import write_records
from data_tfrecord.storage import proto
from tests.data_tfrecord.files import get_error_message, read_all

FEATURE_ROWS = np.random.default_rng(0).random((2, 8), np.float32)
FIRST_EXAMPLE = Example(
    question="что?",
    answers=("a", "b"),
    question_id=1,
    image_id="img",
    width=20,
    height=10,
    ocr=Regions(
        ("A", "9.500,00"), np.array([[1, 2, 3, 4.5], [0, 0, 0, 0]], np.float32), {"appearance": FEATURE_ROWS}
    ),
    candidates=("c",),
    ocr_source="rosetta",
    feature_source="extractor-a",
)
SECOND_EXAMPLE = replace(FIRST_EXAMPLE, question="and?", answers=(), candidates=(), question_id="2nd")
EMPTY_EXAMPLE = Example(question_id=3)


def parse_in_graph(*examples, feature_dims=None, feature_source=""):
    """Parse with an unknown static batch size, as tf.data and the SavedModel do."""
    parse = tf.function(
        lambda serialized: parse_batch(serialized, feature_dims or {}, feature_source),
        input_signature=[tf.TensorSpec([None], tf.string)],
        autograph=False,
    )
    batch = parse(tf.constant(list(map(proto.serialize, examples))))
    return {name: value.numpy() for name, value in batch.items()}


def test_examples_round_trip_across_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "MAX_SHARD_EXAMPLES", 2)
    stored_records = write_records([FIRST_EXAMPLE, SECOND_EXAMPLE, EMPTY_EXAMPLE], tmp_path / "records")
    assert read_all(tmp_path / "records") == [FIRST_EXAMPLE, SECOND_EXAMPLE, EMPTY_EXAMPLE]
    assert [shard.examples for shard in stored_records.manifest.shards] == [2, 1]
    assert (stored_records.manifest.feature_source, stored_records.manifest.ocr_sources) == (
        "extractor-a",
        ["rosetta"],
    )
    assert stored_records.manifest.feature_widths == {"ocr_appearance": 8}


def test_features_are_stored_once_for_the_questions_about_an_image(tmp_path):
    (path,) = write_records([FIRST_EXAMPLE, SECOND_EXAMPLE], tmp_path / "records").paths
    assert path.read_bytes().count(FEATURE_ROWS[0].tobytes()) == 1
    (record,) = tf.data.TFRecordDataset(str(path)).as_numpy_iterator()
    (second_question,) = (
        tf.train.Example.FromString(record).features.feature["more_questions"].bytes_list.value
    )
    batch = parse_batch(tf.constant([record, record + second_question]), {"ocr_appearance": 8})
    assert batch["question"].numpy().tolist() == ["что?".encode(), b"and?"]
    assert batch["answer_count"].numpy().tolist() == [2, 0]
    np.testing.assert_array_equal(batch["ocr_appearance"], [FEATURE_ROWS, FEATURE_ROWS])


@pytest.mark.parametrize(
    "corrupt",
    [lambda data: data[:-5], lambda data: data[:-6] + b"x" + data[-5:]],
    ids=["truncated", "modified"],
)
def test_corrupt_shard_error_includes_the_record_number_and_leaves_no_output(tmp_path, corrupt):
    (path,) = write_records([FIRST_EXAMPLE, EMPTY_EXAMPLE], tmp_path / "records").paths
    path.write_bytes(corrupt(path.read_bytes()))
    assert get_error_message(tmp_path / "records").startswith(f"{path}: record 2: truncated")
    with pytest.raises(InputError):
        write_records(read_examples(tmp_path / "records"), tmp_path / "copy")
    assert [child.name for child in tmp_path.iterdir()] == ["records"]


def test_question_does_not_inherit_the_field_name_of_the_previous_question(tmp_path):
    examples = [replace(FIRST_EXAMPLE, field_name="total"), SECOND_EXAMPLE]
    assert list(write_records(examples, tmp_path).examples()) == examples


def test_page_metadata_is_stored_in_records_but_not_serialized(tmp_path):
    rotated_example = replace(FIRST_EXAMPLE, page=2, rotation=90, unread_region_count=3)
    examples = write_records([rotated_example, SECOND_EXAMPLE], tmp_path).examples()
    metadata = [(example.page, example.rotation, example.unread_region_count) for example in examples]
    assert metadata == [(2, 90, 3), (0, 0, 0)]
    assert proto.serialize(rotated_example) == proto.serialize(FIRST_EXAMPLE)


def test_file_added_during_writing_is_not_deleted(tmp_path):
    write_records([FIRST_EXAMPLE], tmp_path / "records")

    def iter_examples():
        (tmp_path / "records" / "notes.txt").write_text("notes")
        yield EMPTY_EXAMPLE

    with pytest.raises(InputError, match="did not write"):
        write_records(iter_examples(), tmp_path / "records")
    assert (tmp_path / "records" / "notes.txt").exists()


def test_records_of_a_newer_version_raise_input_error(tmp_path):
    write_records([EMPTY_EXAMPLE], tmp_path / "records")
    (tmp_path / "records" / "manifest.json").write_text(json.dumps({"version": 99}))
    assert "version 99 is newer" in get_error_message(tmp_path / "records")


def test_only_earlier_records_are_replaced(tmp_path):
    write_records([FIRST_EXAMPLE], tmp_path / "records")
    write_records([EMPTY_EXAMPLE], tmp_path / "records")
    (tmp_path / "records" / "notes.txt").write_text("notes")
    with pytest.raises(InputError, match="did not write"):
        write_records([FIRST_EXAMPLE], tmp_path / "records")
    assert read_all(tmp_path / "records") == [EMPTY_EXAMPLE]


@pytest.mark.parametrize(
    ("second_example", "message"),
    [
        (replace(SECOND_EXAMPLE, feature_source="extractor-b"), "is 'extractor-b', but 'extractor-a'"),
        (
            replace(
                SECOND_EXAMPLE, ocr=replace(FIRST_EXAMPLE.ocr, features={"appearance": FEATURE_ROWS[:, :4]})
            ),
            "has dimension 4, but 8",
        ),
    ],
)
def test_inconsistent_features_raise_input_error(tmp_path, second_example, message):
    with pytest.raises(InputError, match=message):
        write_records([FIRST_EXAMPLE, second_example], tmp_path / "records")


def test_batch_is_padded_to_its_longest_example():
    batch = parse_in_graph(FIRST_EXAMPLE, EMPTY_EXAMPLE, feature_dims={"ocr_appearance": 8})
    assert batch["ocr_text"].tolist() == [[b"A", b"9.500,00"], [b"", b""]]
    assert (batch["ocr_count"].tolist(), batch["object_labels"].shape) == ([2, 0], (2, 1))
    np.testing.assert_array_equal(batch["ocr_boxes"], [FIRST_EXAMPLE.ocr.boxes, np.zeros((2, 4))])
    assert batch["error"].tolist() == [b"", b""]


def test_oversized_row_has_bounded_padding_and_its_true_count():
    message = proto.to_message(FIRST_EXAMPLE)
    message.features.feature["ocr_text"].bytes_list.value.extend([b""] * 10_000)
    message.features.feature["ocr_appearance"].bytes_list.value.extend([b""] * 20_000)
    serialized = tf.constant([message.SerializeToString(), proto.serialize(FIRST_EXAMPLE)])
    batch = parse_batch(serialized, {"ocr_appearance": 8})
    assert batch["ocr_appearance"].shape == (2, limits.MAX_WORDS + 1, 8)
    assert batch["ocr_count"].numpy().tolist() == [10_002, 2]
    assert [bool(error) for error in batch["error"].numpy()] == [True, False]
    np.testing.assert_array_equal(batch["ocr_appearance"][1, :2], FEATURE_ROWS)


def test_missing_or_mismatched_features_fail_only_their_row():
    rows = [
        FIRST_EXAMPLE,
        replace(FIRST_EXAMPLE, feature_source=""),
        replace(FIRST_EXAMPLE, feature_source="extractor-b"),
        replace(FIRST_EXAMPLE, ocr=replace(FIRST_EXAMPLE.ocr, features={})),
    ]
    errors = parse_in_graph(*rows, feature_dims={"ocr_appearance": 8}, feature_source="extractor-a")[
        "error"
    ].tolist()
    assert errors[:2] == [b"", b""]
    assert b"another extractor" in errors[2]
    assert b"needs ocr_appearance" in errors[3]
    assert not parse_in_graph(*rows, feature_source="extractor-a")["error"].any()
