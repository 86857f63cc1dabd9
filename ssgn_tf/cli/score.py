"""`ssgn score`."""

from pathlib import Path
from typing import Annotated

import typer

from ssgn_tf.cli.options import AsJson, BlankCells, Data, Overwrite, print_scores
from ssgn_tf.cli.tensorflow_import import import_tensorflow


def score(
    predictions: Annotated[
        Path, typer.Argument(help="An output of `predict`, or any rows of question_id and answer.")
    ],
    data: Data,
    as_json: AsJson = False,
    scores_path: Annotated[
        Path | None,
        typer.Option("--per-question", help="A CSV or XLSX file for each question's scores, from 0 to 1."),
    ] = None,
    blank_cells: BlankCells = None,
    overwrite: Overwrite = False,
) -> None:
    """Score a predictions file. Its question ids must equal those of the data."""
    from data_tfrecord.readers import read_examples
    from data_tfrecord.storage.atomic import validate_output
    from data_tfrecord.storage.spreadsheet import read_header, write_spreadsheet
    from ssgn_tf.metrics.evaluation import build_score_report
    from ssgn_tf.metrics.predictions import read_predictions, score_predictions
    from ssgn_tf.metrics.scores import Scores, infer_metric

    header = ["question_id", *Scores._fields]
    if scores_path:
        validate_output(
            scores_path,
            lambda path: read_header(path) == header,
            inputs=[predictions, *data],
            overwrite=overwrite,
        )
    if any(path.is_dir() for path in data):
        import_tensorflow()
    examples = read_examples(data, ["answers"], (), read_images=False, blank_cells=blank_cells)
    results = dict(score_predictions(read_predictions(predictions), examples))
    if scores_path:
        rows = ((question_id, *result.scores) for question_id, result in results.items())
        write_spreadsheet(scores_path, header, rows)
    metric = infer_metric(result.answers for result in results.values())
    print_scores(build_score_report(list(results.values()), metric), as_json)
