import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_wheel_lists_every_source_package():
    setuptools = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    source_packages = {
        ".".join(path.parent.relative_to(ROOT).parts)
        for name in ("data_tfrecord", "serving", "ssgn_tf")
        for path in (ROOT / name).rglob("*.py")
    }
    assert set(setuptools["packages"]) == source_packages | {"ssgn_configs"}
