import pytest

from data_tfrecord.fields import from_mapping
from serving.answers import Answer
from ssgn_tf.reports.diagnosis import diagnose_wrong_answer

WORDS = ["HARB0UR", "CINEMA", "Tea", "19.00", "Total:12.50", "Cash", "19.00", "No", "A1047"]


def diagnose_answer(labels, answer="Cash", words=WORDS, node_count=None, joined_nodes=()):
    """Diagnose `answer` for a model that received one object and the first `node_count` words."""
    example = from_mapping({"question": "?", "answers": labels, "ocr": words})
    nodes = [[text, 0, 0, 0, 0] for text in ["object", *words[:node_count]]]
    graph_data = {"nodes": nodes, "object_count": 1, "joined_nodes": joined_nodes}
    return diagnose_wrong_answer(example, Answer(0, answer, 1, node_count is not None, (), ""), graph_data)


@pytest.mark.parametrize(
    ("labels", "answer", "cause", "node_indices"),
    [
        (["tea"], "Cash", "model", [3]),
        (["19.00"], "Cash", "model", [4, 7]),
        (["Tea A1047"], "Cash", "model", [3, 9]),
        (["coffee", "tea", "tea"], "Cash", "model", [3]),
        ([""], "Cash", "absent", []),
        (["12.50"], "Total:12.50", "partial_word", [5]),
        (["Harbour Cinema"], "HARB0UR CINEMA", "ocr", [1, 2]),
        (["A1047."], "Cash", "ocr_and_model", [9]),
        (["A1041"], "Cash", "ocr", [9]),
        (["14/03/2024"], "Cash", "ocr_missed", []),
    ],
)
def test_diagnosis_reports_the_cause_and_the_expected_words(labels, answer, cause, node_indices):
    diagnosis = diagnose_answer(labels, answer)
    assert (diagnosis["cause"], diagnosis["node_indices"]) == (cause, node_indices)


def test_number_inside_another_number_does_not_count_as_read():
    assert diagnose_answer(["9.00"])["cause"] == "ocr"


def test_word_beyond_cap_is_attributed_to_cap():
    assert diagnose_answer(["A1047"], node_count=5)["cause"] == "cap"


def test_partial_word_that_model_can_copy_is_attributed_to_model():
    diagnosis = diagnose_answer(["12.50"], words=["Total", ":", "12.50"], joined_nodes=[2, 3])
    assert diagnosis == {"cause": "model", "text": "12.50", "node_indices": [3]}
