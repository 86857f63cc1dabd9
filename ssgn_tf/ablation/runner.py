"""Training and scoring of each row of an ablation table over several seeds."""

import hashlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import keras
import tensorflow as tf

from data_tfrecord.readers import BlankCellPolicy, read_examples
from ssgn_tf import runs
from ssgn_tf.ablation.results import AblationResult
from ssgn_tf.ablation.tables import AblationTable
from ssgn_tf.config import ModelConfig
from ssgn_tf.config_overrides import apply_overrides
from ssgn_tf.layers.graph_layer import import_layer
from ssgn_tf.metrics.evaluation import answer_and_score, compute_mean_scores
from ssgn_tf.training.trainer import train


def run_ablation(
    table: AblationTable,
    base_config: ModelConfig,
    train_paths: Sequence[Path],
    validation_path: Path,
    output_directory: Path,
    *,
    seed_count: int,
    test_path: Path | None = None,
    strategy: tf.distribute.Strategy | None = None,
    blank_cells: BlankCellPolicy | None = None,
    ocr_language: str | None = None,
) -> Iterator[AblationResult]:
    """Train and score the rows of `table`. Finished runs are reused, and interrupted runs are resumed.

    Args:
        table: The rows.
        base_config: The config that each row overrides.
        train_paths: The training data.
        validation_path: The data that selects each run's checkpoint.
        output_directory: The runs are stored in its `runs` subdirectory, under `get_run_name`.
        seed_count: The number of runs per row.
        test_path: The data to score. The default is `validation_path`.
        strategy: The distribution strategy for training.
        blank_cells: As for `read_examples`.
        ocr_language: As for `read_examples`.

    Yields:
        The result of each row, on the chief worker only. All rows use the metric of the first row's run.
    """
    configs = {
        name: apply_overrides(base_config, row.config, f"row {name!r}") for name, row in table.rows.items()
    }
    for config in configs.values():
        import_layer(config.custom_layer_name)
    metric = None
    for name, config in configs.items():
        run_directories = []
        for seed in range(config.seed, config.seed + seed_count):
            seeded_config = apply_overrides(config, {"seed": seed})
            run_directories.append(output_directory / "runs" / get_run_name(seeded_config))
            print(f"{name}, seed {seed}: {run_directories[-1]}", file=sys.stderr)
            manifest = train(
                seeded_config,
                train_paths,
                validation_path,
                run_directories[-1],
                strategy=strategy,
                blank_cells=blank_cells,
                ocr_language=ocr_language,
            )
            keras.utils.clear_session()
        if not manifest:  # In a cluster, only the chief stores the runs.
            continue
        model = runs.load_run(run_directories[0])
        metric = metric or model.config.train.metric  # The stored config has `auto` resolved.
        scores = [
            _score_run(run_directory, test_path, blank_cells, ocr_language)[metric]
            for run_directory in run_directories
        ]
        examples = read_examples(
            [test_path or validation_path],
            ["layout"],
            model.features,
            page_selection="all",
            blank_cells=blank_cells,
            ocr_language=ocr_language,
        )
        sparsity = model.compute_sparsity(examples)
        yield AblationResult(name, metric, scores, sparsity, table.rows[name].paper, run_directories)


def get_run_name(config: ModelConfig) -> str:
    """Return the run directory's name: a hash of the non-default values, so that equal rows reuse a run."""
    if config.train.metric == "accuracy":  # The default of version 0.1.0, whose run names must not change.
        default_metric = type(config.train).model_fields["metric"].default
        config = apply_overrides(config, {"train": {"metric": default_metric}})
    serialized_config = config.model + config.model_dump_json(exclude_defaults=True)
    return hashlib.sha256(serialized_config.encode()).hexdigest()[:12]


def _score_run(
    run_directory: Path, test_path: Path | None, blank_cells: BlankCellPolicy | None, ocr_language: str | None
) -> dict[str, float]:
    if test_path is None:
        return runs.RunManifest.read(run_directory).validation
    model = runs.load_run(run_directory)
    examples = read_examples(
        [test_path],
        ["question", "answers", "layout"],
        model.features,
        blank_cells=blank_cells,
        ocr_language=ocr_language,
    )
    return compute_mean_scores(answer_and_score(model.answer, examples), model.config.train.metric)
