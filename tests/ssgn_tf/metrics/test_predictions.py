import json

import pytest

from data_tfrecord.storage.spreadsheet import write_spreadsheet
from ssgn_tf.metrics.predictions import read_predictions

ROWS = [(1, "007"), ("2/total", "12.50"), ("007", "=1+1"), (4, "")]
EXPECTED = {"1": "007", "2/total": "12.50", "007": "=1+1", "4": ""}


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
def test_predictions_are_read_from_a_spreadsheet(tmp_path, suffix):
    path = tmp_path / f"predictions{suffix}"
    write_spreadsheet(path, ["question_id", "answer", "confidence"], ([*row, 0.5] for row in ROWS))
    assert read_predictions(path) == EXPECTED


@pytest.mark.parametrize(("suffix", "is_list"), [(".json", True), (".jsonl", True), (".jsonl", False)])
def test_predictions_are_read_from_json(tmp_path, suffix, is_list):
    rows = [{"question_id": question_id, "answer": answer} for question_id, answer in ROWS]
    path = tmp_path / f"predictions{suffix}"
    path.write_text(json.dumps(rows) if is_list else "\n".join(map(json.dumps, rows)))
    assert read_predictions(path) == EXPECTED
