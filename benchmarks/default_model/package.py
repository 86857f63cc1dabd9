"""Calibrate a finished run, and store it as the shipped model.

python -m benchmarks.default_model.package RUN_DIRECTORY VALIDATION_DIRECTORY
"""

from pathlib import Path

import typer

from benchmarks.default_model.augmentation import remove_answer
from data_tfrecord.records import Records
from ssgn_tf.presets import DEFAULT_PRESET, get_preset_directory
from ssgn_tf.presets.serialization import save_preset
from ssgn_tf.runs import load_run
from ssgn_tf.tasks import SSGN

# Users' pages are harder than the validation data, so the calibration also has pages without their answer.
_REMOVAL_STRIDE = 2


def package_run(run_directory: Path, validation_directory: Path) -> None:
    """Replace the files of the shipped model with the weights of `run_directory`."""
    model, preset_directory = load_run(run_directory), get_preset_directory(DEFAULT_PRESET)
    assert isinstance(model, SSGN)
    examples = list(Records(validation_directory).examples())
    model.calibrate([*examples, *filter(None, map(remove_answer, examples[::_REMOVAL_STRIDE]))])
    save_preset(model, preset_directory)
    print(f"{preset_directory}: {sum(path.stat().st_size for path in preset_directory.iterdir()):,} bytes")


if __name__ == "__main__":
    typer.run(package_run)
