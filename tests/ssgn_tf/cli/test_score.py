import csv
import json
import subprocess
import sys

import pytest

from data_tfrecord.errors import InputError
from ssgn_tf.cli.score import score
from tests.factories import SHARED, needs_shared, run_cli, write_jsonl


def run_and_list_modules(*arguments):
    """Run a command in a new process, and return its output and the names of the modules that it imported."""
    code = "import sys; from ssgn_tf.cli.main import app; app(standalone_mode=False); print(*sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True
    )
    output, _, module_names = result.stdout.rstrip().rpartition("\n")
    return output, module_names.split()


@needs_shared
@pytest.mark.parametrize(("model", "expected_accuracy"), [("m4c", 39.234), ("lorra", 27.574)])
def test_scores_equal_the_official_evaluators_on_every_row(model, expected_accuracy, tmp_path):
    directory, scores_path = SHARED / "textvqa", tmp_path / "scores.csv"
    data = directory / "train.jsonl", directory / "dev.jsonl"
    result = run_cli(
        "score", directory / "predictions" / f"{model}.json", *data, "--json", "--per-question", scores_path
    )
    assert json.loads(result.stdout)["accuracy"] == pytest.approx(expected_accuracy, abs=1e-6)

    def read_column(path, name):
        return {row["question_id"]: float(row[name]) for row in csv.DictReader(path.read_text().splitlines())}

    assert read_column(scores_path, "accuracy") == read_column(
        directory / "predictions" / "scores.csv", model
    )


@needs_shared
def test_sparsity_ratios_equal_a_separate_implementations():
    report = json.loads(run_cli("inspect", SHARED / "coco-text-qa" / "train.jsonl", "--json").stdout)
    assert report["examples"] == 807
    assert report["sparsity"] == pytest.approx({"otsg": 10.53, "osg": 40.56, "tsg": 59.82}, abs=0.1)


@pytest.mark.parametrize(
    ("question_ids", "message"),
    [
        ([1], "data.jsonl:2: question_id 2 has no prediction"),
        ([1, 2, 3], "question_id 3"),
        ([1, 1], "is repeated"),
    ],
)
def test_mismatched_question_ids_exit_with_status_2(question_ids, message, tmp_path):
    data = write_jsonl(tmp_path / "data.jsonl", [{"answer": "a"}, {"answer": "b"}])
    (tmp_path / "predictions.json").write_text(
        json.dumps([{"question_id": question_id, "answer": "a"} for question_id in question_ids])
    )
    result = run_cli(
        "score", tmp_path / "predictions.json", data, "--per-question", tmp_path / "scores.csv", status=2
    )
    assert message in result.stderr
    assert (result.stdout, len(result.stderr.splitlines())) == ("", 1)
    assert not (tmp_path / "scores.csv").exists()


def test_empty_answers_are_scored_and_counted(tmp_path):
    data = write_jsonl(
        tmp_path / "data.jsonl", [{"question": "sum?", "answer": answer} for answer in ("5", "", "")]
    )
    (tmp_path / "predictions.json").write_text(
        json.dumps([{"question_id": question_id, "answer": ""} for question_id in (1, 2, 3)])
    )
    report = json.loads(run_cli("score", tmp_path / "predictions.json", data, "--json").stdout)
    assert (round(report["accuracy"]), report["empty_answers"]) == (67, 2)


def test_question_id_is_escaped_and_only_earlier_scores_are_replaced(tmp_path):
    rows = [{"question_id": "=1+1", "answer": "a"}]
    data = write_jsonl(tmp_path / "data.jsonl", rows)
    (tmp_path / "predictions.json").write_text(json.dumps(rows))
    run_cli("score", tmp_path / "predictions.json", data, "--per-question", tmp_path / "scores.csv")
    assert (tmp_path / "scores.csv").read_text().splitlines()[1] == '"\'=1+1",1.0,1.0,1.0'
    score(tmp_path / "predictions.json", [data], scores_path=tmp_path / "scores.csv")
    with pytest.raises(InputError, match="also an input"):
        score(tmp_path / "predictions.json", [data], scores_path=data)
    (tmp_path / "scores.csv").write_text("image,question,answer\n")
    with pytest.raises(InputError, match="--overwrite"):
        score(tmp_path / "predictions.json", [data], scores_path=tmp_path / "scores.csv")
    score(tmp_path / "predictions.json", [data], scores_path=tmp_path / "scores.csv", overwrite=True)
    assert (tmp_path / "scores.csv").read_text().startswith("question_id,")


def test_score_reads_no_image_and_does_not_import_tensorflow(tmp_path):
    (tmp_path / "seat.csv").write_text("image,question,answer\nmissing.jpg,which row?,A\n")
    (tmp_path / "predictions.json").write_text(json.dumps([{"question_id": 1, "answer": ""}]))
    output, modules = run_and_list_modules(
        "score", tmp_path / "predictions.json", tmp_path / "seat.csv", "--json"
    )
    assert (json.loads(output)["accuracy"], json.loads(output)["metric"]) == (0, "exact")
    assert "tensorflow" not in modules


def test_help_does_not_import_tensorflow():
    output, modules = run_and_list_modules("train", "--help")
    assert "--train" in output
    assert "tensorflow" not in modules
