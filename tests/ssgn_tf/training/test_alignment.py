import pytest

from data_tfrecord.errors import InputError
from ssgn_tf.config_files import load_config
from ssgn_tf.training.data import ReadingOptions, load_training_data
from tests.factories import write_jsonl


def make_document(index, company, total):
    texts = [f"HARBQUR CINEMA {index}", "Total:12.50"]
    ocr = [{"text": text, "box": [10, 10 + 30 * row, 200, 30 + 30 * row]} for row, text in enumerate(texts)]
    fields = {"company": company, "total": total}
    return {"image_id": f"receipt-{index}", "width": 300, "height": 100, "ocr": ocr, "fields": fields}


def load_documents(tmp_path, documents):
    training_path = write_jsonl(tmp_path / "train.jsonl", documents)
    validation_path = write_jsonl(tmp_path / "val.jsonl", [make_document(9, "Harbour Cinema", "12.5")])
    return load_training_data(
        load_config("extract"), [training_path], validation_path, tmp_path, ReadingOptions()
    )


def test_training_labels_are_aligned_and_validation_accepts_only_other_formatting(tmp_path, capsys):
    data = load_documents(
        tmp_path, [make_document(0, "Harbour Cinema", "12.50"), make_document(1, "", "1250")]
    )
    assert [example.answers for example in data.iter_examples()] == [("HARBQUR CINEMA",), ("12.50",), ("",)]
    assert [example.answers for example in data.validation.examples()] == [
        ("Harbour Cinema",),
        ("12.5", "12.50"),
    ]
    assert data.example_count == 3
    (line,) = [line for line in capsys.readouterr().err.splitlines() if "Not trained on" in line]
    assert "train.jsonl:2" in line
    assert line.endswith("total: '1250' is not on the page; the nearest text is '12.50'")


def test_data_without_any_aligned_label_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="none of the training labels is on its page"):
        load_documents(tmp_path, [make_document(0, "Garden Centre", "99.00")])
