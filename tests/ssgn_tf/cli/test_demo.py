import json
from functools import partial
from pathlib import Path

from ssgn_tf import config_files
from ssgn_tf.cli import demo
from ssgn_tf.cli.tour_images import draw_tour_images
from tests.factories import SHALLOW_OVERRIDES


def test_demo_trains_serves_and_writes_a_report(run_main, monkeypatch):
    monkeypatch.setattr(demo, "_SPLIT_SIZES", {"train": 40, "val": 8, "test": 9})
    overrides = *SHALLOW_OVERRIDES, "graph.stages=[[tsg]]"
    monkeypatch.setattr(config_files, "load_config", partial(config_files.load_config, overrides=overrides))
    output = run_main("demo", "--out", "demo", "--steps", 2)
    questions = [json.loads(line)["question"] for line in Path("demo/test.jsonl").read_text().splitlines()]
    assert all(question in output.out for question in questions[:6])
    assert "(9 questions)" in output.out
    assert Path("demo/model/1/saved_model.pb").is_file()
    assert questions[-1] in Path("demo/report.html").read_text()


def test_directory_with_other_files_is_rejected(run_main):
    Path("data/run").mkdir(parents=True)
    for command in ("demo", "tour"):
        assert "choose another --out" in run_main(command, "--out", "data", status=2).err
    assert Path("data/run").is_dir()


def test_tour_does_not_replace_the_files_of_the_demo(run_main):
    Path("demo/run").mkdir(parents=True)
    Path("demo/.ssgn-demo").touch()
    run_main("tour", "demo/run", "--out", "demo", status=2)
    assert Path("demo/run").is_dir()


def test_tour_answers_each_question_with_the_shipped_model(run_main):
    output = run_main("tour", "--out", "tour").out
    report = Path("tour/report.html").read_text()
    for filename, _, answers in draw_tour_images():
        assert Path("tour", filename).is_file()
        assert all(question in output and question in report for question in answers)
    assert Path("tour/model/1/saved_model.pb").is_file()
