"""`ssgn ablate`."""

from pathlib import Path
from typing import Annotated

import typer

from ssgn_tf.cli.options import (
    CONFIG_HELP,
    BlankCells,
    MoreTrainData,
    OcrLanguage,
    Overrides,
    Overwrite,
    Replicas,
    Steps,
    TrainData,
)


def ablate(
    table: Annotated[
        str, typer.Argument(help="IV, V, VIII, IX, X, fig4, authors, teney, graphs, or a YAML file.")
    ],
    config: Annotated[str, typer.Option(help=CONFIG_HELP)],
    train_paths: TrainData,
    validation_path: Annotated[
        Path, typer.Option("--val", help="The data that selects each run's checkpoint, and is scored.")
    ],
    output_directory: Annotated[
        Path, typer.Option("--out", help="The directory for the runs and the table.")
    ],
    more_train_paths: MoreTrainData = None,
    test_path: Annotated[
        Path | None, typer.Option("--test", help="Score this data instead of --val.")
    ] = None,
    seed_count: Annotated[int, typer.Option("--seeds", min=1, help="The number of runs per row.")] = 3,
    steps: Steps = None,
    overrides: Overrides = None,
    replicas: Replicas = None,
    overwrite: Overwrite = False,
    blank_cells: BlankCells = None,
    ocr_language: OcrLanguage = None,
) -> None:
    """Train each row of a table, and write the results as Markdown and CSV. Repeat the command to resume."""
    from data_tfrecord.readers import read_examples
    from ssgn_tf.ablation.results import validate_table_outputs, write_table
    from ssgn_tf.ablation.runner import run_ablation
    from ssgn_tf.ablation.tables import load_table
    from ssgn_tf.config_files import load_config
    from ssgn_tf.training.distribution import create_strategy

    ablation_table, base_config = load_table(table), load_config(config, overrides or (), steps)
    strategy = create_strategy(replicas)
    output_name = f"table-{Path(table).stem.lower()}"
    validate_table_outputs(output_directory, output_name, overwrite=overwrite)
    if test_path:  # Report invalid test data before the first row is trained.
        for _ in read_examples(
            [test_path], ["question", "answers"], read_images=False, blank_cells=blank_cells
        ):
            pass
    results = list(
        run_ablation(
            ablation_table,
            base_config,
            [*train_paths, *(more_train_paths or ())],
            validation_path,
            output_directory,
            seed_count=seed_count,
            test_path=test_path,
            strategy=strategy,
            blank_cells=blank_cells,
            ocr_language=ocr_language,
        )
    )
    if results:
        print(write_table(results, ablation_table.reference_row, output_directory, output_name), end="")
