"""`ssgn train` and `ssgn pretrain`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ssgn_tf.cli.options import (
    CONFIG_HELP,
    BlankCells,
    MoreTrainData,
    OcrLanguage,
    Overrides,
    Replicas,
    Steps,
    TrainData,
)

if TYPE_CHECKING:
    from ssgn_tf.runs import RunManifest

ConfigName = Annotated[str, typer.Argument(help=CONFIG_HELP)]
RunDirectory = Annotated[Path, typer.Option("--out", help="The run directory.")]


def train(
    config: ConfigName,
    data: TrainData,
    run_directory: RunDirectory,
    more_data: MoreTrainData = None,
    validation_path: Annotated[
        Path | None,
        typer.Option("--val", help="Selects the checkpoint. Default: a tenth of the questions, by image."),
    ] = None,
    steps: Steps = None,
    overrides: Overrides = None,
    init_from: Annotated[
        str | None,
        typer.Option(metavar="RUN", help="Start from the weights of `default`, a run or a .keras file."),
    ] = None,
    replicas: Replicas = None,
    blank_cells: BlankCells = None,
    ocr_language: OcrLanguage = None,
) -> None:
    """Train a model, and store its best checkpoint in a run directory. Repeat the command to resume."""
    from ssgn_tf.config_files import load_config
    from ssgn_tf.training import trainer
    from ssgn_tf.training.distribution import create_strategy

    manifest = trainer.train(
        load_config(config, overrides or (), steps),
        [*data, *(more_data or ())],
        validation_path,
        run_directory,
        init_from=init_from,
        strategy=create_strategy(replicas),
        blank_cells=blank_cells,
        ocr_language=ocr_language,
    )
    _print_result(manifest, run_directory)


def pretrain(
    config: ConfigName,
    data: TrainData,
    run_directory: RunDirectory,
    more_data: MoreTrainData = None,
    steps: Steps = None,
    overrides: Overrides = None,
    replicas: Replicas = None,
    ocr_language: OcrLanguage = None,
) -> None:
    """Train on questions generated from word and object boxes. Then pass the run to `train --init-from`."""
    from ssgn_tf.config_files import load_ssgn_config
    from ssgn_tf.training import pretraining
    from ssgn_tf.training.distribution import create_strategy

    manifest = pretraining.pretrain(
        load_ssgn_config(config, overrides or (), steps),
        [*data, *(more_data or ())],
        run_directory,
        strategy=create_strategy(replicas),
        ocr_language=ocr_language,
    )
    _print_result(manifest, run_directory)


def _print_result(manifest: RunManifest | None, run_directory: Path) -> None:
    from ssgn_tf.config_files import load_config
    from ssgn_tf.runs import CONFIG_FILE

    if manifest:
        metric = load_config(run_directory / CONFIG_FILE).train.metric
        score = manifest.validation[metric]
        print(
            f"Saved step {manifest.best_step:,} in {run_directory}: val_{metric} {score:.4g}", file=sys.stderr
        )
