"""From a file of examples to a run, an export and a server, through the commands and the Python API."""

import json
import subprocess
import sys

import pytest

import ssgn_tf
from benchmarks.text_pdf import build_text_pdf
from data_tfrecord.synthetic.scenes import scenes
from serving.server.model_server import Server
from ssgn_tf.cli.tensorflow_import import run_functions_eagerly
from tests.data_tfrecord.files import draw_sign
from tests.factories import run_cli, write_jsonl

FAST_TRACING_OVERRIDES = ("graph.stages=[[tsg]]", "network.decoder_layers=1", "inputs.detect_objects=false")


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("end-to-end")


@pytest.fixture(scope="module", autouse=True)
def training_log(directory):
    """The output of `ssgn train`. `directory` then holds the data, `run` and the export `model`."""
    for seed, (name, count) in enumerate({"a": 300, "b": 100, "test": 30}.items()):
        write_jsonl(directory / f"{name}.jsonl", scenes(count, seed))
    run_cli("prepare", "a.jsonl", "--out", "records", cwd=directory)
    options = ["--out", "run", "--steps", 101, "--set", "train.validations=2"]
    options += [f"--set={override}" for override in FAST_TRACING_OVERRIDES]
    log = run_cli("train", "demo", "--train", "records", "b.jsonl", *options, cwd=directory)
    run_cli("export", "run", "--out", "model", cwd=directory)
    return log


@pytest.fixture(scope="module")
def server_url(directory, training_log):
    with Server(directory / "model", port=0, rest_port=0) as server:
        yield f"grpc://127.0.0.1:{server.port}/model"


def test_training_logs_to_stderr_and_writes_a_complete_run(directory, training_log):
    assert training_log.stdout == ""
    assert "360 training and 40 validation examples" in training_log.stderr
    assert json.loads((directory / "run" / "run.json").read_text())["best_step"] in (51, 101)
    assert list((directory / "run" / "logs").rglob("events.out.tfevents.*"))


def test_run_export_and_server_give_the_same_answers_and_scores(directory, server_url, run_main, tmp_path):
    test_path = directory / "test.jsonl"

    def predict_answers(model, *options):
        run_main("predict", model, test_path, "--out", "p.json", *options)
        return {row["question_id"]: row["answer"] for row in json.loads((tmp_path / "p.json").read_text())}

    served_answers = predict_answers(server_url)
    assert list(served_answers) == list(range(1, 31))
    assert len(set(served_answers.values())) > 3
    assert served_answers == predict_answers(directory / "run", "--batch-size", 1)
    assert served_answers == predict_answers(directory / "model", "--details")
    evaluation = json.loads(run_main("evaluate", server_url, test_path, "--json").out)
    scores = json.loads(run_main("score", "p.json", test_path, "--json").out)
    assert all(scores[name] == evaluation[name] for name in ("accuracy", "anls", "exact", "examples"))
    assert evaluation["calibration_count"] == 40


def test_run_and_server_report_that_they_need_no_detector(directory, server_url):
    for model in (directory / "run", server_url):
        with ssgn_tf.load_pipeline(model) as pipeline:
            assert pipeline.features == set()


def test_ask_and_every_model_format_agree_on_an_image(directory, server_url, run_main, tmp_path):
    draw_sign("OPEN", "EXIT")[0].save(image_path := tmp_path / "sign.png")
    question = "what is below OPEN?"
    ssgn_tf.load_model(directory / "run").save(keras_path := tmp_path / "model.keras")
    expected = json.loads(run_main("ask", directory / "run", image_path, question, "--json").out)
    assert expected["words_read"] == 2
    for model in (keras_path, directory / "model" / "1", server_url):
        with ssgn_tf.load_pipeline(model) as pipeline, run_functions_eagerly():
            prediction = pipeline(image=image_path, question=question)
        assert prediction.answer == expected["answer"]
        assert prediction.confidence == pytest.approx(expected["confidence"], abs=1e-4)
        assert [list(word.box) for word in prediction.words] == [word["box"] for word in expected["copied"]]

    script = "import sys, keras, ssgn_tf.tasks; print(type(keras.saving.load_model(sys.argv[1])).__name__)"
    assert subprocess.check_output([sys.executable, "-c", script, keras_path], text=True) == "SSGN\n"


def test_extract_reuses_the_results_of_the_same_model(directory, server_url, run_main, tmp_path):
    (tmp_path / "a.pdf").write_bytes(build_text_pdf(["OPEN 24h"]))
    for model in (server_url, directory / "model"):
        arguments = "extract", model, "a.pdf", "--field", "hours=what is right of OPEN?", "--out", "out.csv"
        assert "reused" not in run_main(*arguments).err
        assert "(1 reused)" in run_main(*arguments).err


def test_predict_exits_with_status_1_if_the_model_rejects_a_row(server_url, run_main, tmp_path):
    rows = [{"question": question, "ocr": ["a"]} for question in ("what?", "what " * 600)]
    write_jsonl(tmp_path / "long.jsonl", rows)
    output = run_main("predict", server_url, "long.jsonl", "--out", "long.json", status=1)
    assert "1 of 2 rows in long.json have no answer; question_id 2: " in output.err


def test_missing_features_stop_training_before_anything_is_written(directory, run_main, tmp_path):
    output = run_main("train", "paper", "--train", directory / "b.jsonl", "--out", "run", status=2)
    assert "b.jsonl:1: " in output.err
    assert "ocr_fasttext" in output.err
    assert not (tmp_path / "run").exists()
