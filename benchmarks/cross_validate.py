"""Cross-validate the rows of an ablation table, with folds split by image.

Every question is scored once, which gives more statistical power than a few hundred held-out questions. The
output is a JSON line for each row and fold.
"""

import argparse
import json
import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from data_tfrecord.example import Example
from data_tfrecord.readers import read_examples
from data_tfrecord.storage.temporary import create_temporary_directory
from ssgn_tf.ablation.tables import load_table
from ssgn_tf.cli.tensorflow_import import import_tensorflow
from ssgn_tf.config_files import load_ssgn_config
from ssgn_tf.config_overrides import apply_overrides
from ssgn_tf.metrics.evaluation import answer_and_score, compute_coverage_table
from ssgn_tf.models.ssgn.config import SSGNConfig

FOLD_COUNT = 3


def get_fold_index(example: Example) -> int:
    """Return the fold in which `example` is scored. It depends only on the image id."""
    return zlib.crc32(example.image_id.encode()) % FOLD_COUNT


def run_folds(
    config: SSGNConfig, datasets: dict[str, list[Example]], init_from: Path | None
) -> Iterator[dict[str, Any]]:
    """Train and score each fold. The folds reuse a traced model, its vocabulary and its initial weights.

    Args:
        config: The model's config.
        datasets: The examples of each dataset, by name. They are trained together and scored separately.
        init_from: A run to initialize the weights from.
    """
    from data_tfrecord.records import write_records
    from ssgn_tf.runs import load_run
    from ssgn_tf.tasks import SSGN

    examples = [
        replace(example, question_id=index) for index, example in enumerate(chain(*datasets.values()))
    ]
    source_model = load_run(init_from) if init_from else None
    assert source_model is None or isinstance(source_model, SSGN)
    model = SSGN.for_data(config, lambda: examples, source_model)
    model.compile()
    initial_values = [
        (variable, variable.numpy()) for variable in (*model.weights, *model.optimizer.variables)
    ]
    for fold_index in range(FOLD_COUNT):
        for variable, value in initial_values:
            variable.assign(value)
        with create_temporary_directory() as directory:
            train_examples = (example for example in examples if get_fold_index(example) != fold_index)
            model.fit(model.dataset([write_records(train_examples, directory)]), shuffle=False, verbose=0)
        scores = {}
        for name, dataset in datasets.items():
            test_examples = [example for example in dataset if get_fold_index(example) == fold_index]
            table = compute_coverage_table(list(answer_and_score(model.answer, test_examples)), "accuracy")
            accuracies = {row["coverage"]: row["accuracy"] for row in table}
            scores[name] = {"accuracy": accuracies[100], "most_confident_quarter": accuracies[25]}
        yield {"fold": fold_index, **scores}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--config", default="small")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--row", action="append", help="Run only this row. May be repeated.")
    parser.add_argument("--init-from", type=Path)
    arguments = parser.parse_args()
    import_tensorflow()
    base_config = load_ssgn_config(arguments.config, arguments.set, arguments.steps)
    rows = load_table(arguments.table).rows
    datasets = {str(path): list(read_examples([path], ["question", "answers"])) for path in arguments.data}
    for name in arguments.row or rows:
        for scores in run_folds(
            apply_overrides(base_config, rows[name].config), datasets, arguments.init_from
        ):
            print(json.dumps({"row": name, **scores}), flush=True)


if __name__ == "__main__":
    main()
