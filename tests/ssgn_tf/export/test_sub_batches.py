import tensorflow as tf

from data_tfrecord.batch import parse_batch
from ssgn_tf.export.sub_batches import map_serialized_sub_batches, map_tensor_sub_batches
from tests.factories import make_example, serialize_examples


def list_sub_batches(examples):
    """Return the first OCR word of each row of each sub-batch, in the order of computation."""
    sub_batches = []

    def record_sub_batch(batch):
        sub_batches.append([text.decode() for text in batch["ocr_text"][:, 0].numpy()])
        return {"question": batch["question"]}

    outputs = map_serialized_sub_batches(
        lambda rows: map_tensor_sub_batches(record_sub_batch, parse_batch(rows, {})),
        serialize_examples(examples),
    )
    assert outputs["question"].numpy().tolist() == [example.question.encode() for example in examples]
    return sub_batches


def test_questions_about_one_page_stay_adjacent_among_pages_of_equal_size():
    questions = ["what is the invoice number?", "total?", "what is the date?"]
    examples = [make_example([word] * 30, question=text) for word in ("aa", "bb") for text in questions]
    assert list_sub_batches(examples) == [["aa"] * 3 + ["bb"] * 3]


def test_eight_questions_about_a_page_share_a_sub_batch_and_a_large_page_runs_alone():
    examples = [make_example(["total"] * 380, question=f"what is field {index}?") for index in range(8)]
    assert list_sub_batches([make_example(["large"] * 2000), *examples]) == [["total"] * 8, ["large"]]


def test_empty_batch_has_empty_outputs():
    outputs = map_serialized_sub_batches(lambda rows: {"rows": rows}, tf.constant([], tf.string))
    assert outputs["rows"].shape == [0]
