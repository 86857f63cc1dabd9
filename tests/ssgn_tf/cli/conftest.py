import sys

import pytest

from ssgn_tf import pipeline
from ssgn_tf.cli.main import main
from ssgn_tf.extraction import job
from tests.ssgn_tf.pipeline.rule_model import RuleModel


@pytest.fixture
def run_main(tmp_path, monkeypatch, capsys):
    """A function that runs `ssgn` in this process, in `tmp_path`, and returns the captured output."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["ssgn", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        output = capsys.readouterr()
        assert exit_info.value.code == status, output.err
        return output

    return run_command


@pytest.fixture
def rule_model(monkeypatch):
    """A `RuleModel` that the commands load for any MODEL."""
    model = RuleModel()
    for module in (pipeline, job):
        monkeypatch.setattr(module, "load_pipeline", model.create_pipeline)
    return model
