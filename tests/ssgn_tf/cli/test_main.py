import subprocess
import sys

import ssgn_tf


def test_help_and_package_import_do_not_load_tensorflow():
    script = (
        "import sys, ssgn_tf, ssgn_tf.cli.main as cli;"
        "cli.app(['extract', '--help'], standalone_mode=False);"
        "sys.exit(any(name in sys.modules for name in ('tensorflow', 'keras')))"
    )
    assert "--threshold" in subprocess.check_output([sys.executable, "-c", script], text=True)


def test_every_public_name_resolves():
    for name in ssgn_tf.__all__:
        assert getattr(ssgn_tf, name).__name__ == name
    assert not hasattr(ssgn_tf, "load_pipelines")


def test_missing_model_exits_with_status_2(run_main):
    message = run_main("evaluate", "missing", "test.jsonl", status=2).err
    assert message.startswith("ssgn: missing: no such run")
