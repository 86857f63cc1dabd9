"""`ssgn predict` and `ssgn evaluate`."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from data_tfrecord.errors import InputError
from data_tfrecord.storage import atomic
from ssgn_tf.cli.options import (
    PARTIAL_FAILURE_STATUS,
    AsJson,
    BatchSize,
    BlankCells,
    Data,
    Model,
    OcrLanguage,
    Overwrite,
    print_scores,
    print_warning,
    track_progress,
)

_COVERAGE_STEP_PERCENT = 25


def predict(
    model: Model,
    data: Data,
    output_path: Annotated[
        Path,
        typer.Option("--out", help="The file to write: .json, .jsonl, .csv, .tsv or .xlsx, by its suffix."),
    ],
    batch_size: BatchSize = 16,
    details: Annotated[
        bool, typer.Option("--details", help="Add confidence, truncated, evidence, error, file and page.")
    ] = False,
    ocr_language: OcrLanguage = None,
    overwrite: Overwrite = False,
) -> None:
    """Answer the questions in DATA, one row each. An invalid row gets an error, and exit status 1."""
    from data_tfrecord.readers import read_examples
    from ssgn_tf.pipeline import load_pipeline, prediction_files
    from ssgn_tf.pipeline.row_files import Row, write_rows

    atomic.validate_output(
        output_path, prediction_files.is_prediction_file, inputs=[*data, model], overwrite=overwrite
    )
    row_count, errors = 0, list[str]()

    def count_rows(rows: Iterator[Row]) -> Iterator[Row]:
        nonlocal row_count
        for row in track_progress(rows, "Answering"):
            row_count += 1
            if row["error"]:
                errors.append(f"question_id {row['question_id']}: {row['error']}")
            yield row

    with load_pipeline(model) as pipeline:
        rows = prediction_files.generate_prediction_rows(
            pipeline,
            lambda on_invalid: read_examples(
                data,
                ["question", "layout"],
                pipeline.features,
                ocr_language=ocr_language,
                page_selection="all",
                on_invalid=on_invalid,
            ),
            batch_size,
        )
        write_rows(
            output_path, prediction_files.get_prediction_columns(output_path, details), count_rows(rows)
        )
    if errors:
        summary = f"{len(errors):,} of {row_count:,} rows in {output_path} have no answer"
        print(f"ssgn: {summary}; {errors[0]}", file=sys.stderr)
        raise typer.Exit(PARTIAL_FAILURE_STATUS)
    print(f"Wrote {row_count:,} answers to {output_path}", file=sys.stderr)


def evaluate(
    model: Model,
    data: Data,
    as_json: AsJson = False,
    batch_size: BatchSize = 16,
    ocr_language: OcrLanguage = None,
    blank_cells: BlankCells = None,
) -> None:
    """Answer and score the questions in DATA, and measure the calibration of the confidence."""
    from data_tfrecord.readers import read_examples
    from ssgn_tf.metrics.evaluation import build_evaluation_report, score_prediction
    from ssgn_tf.pipeline import load_pipeline

    results = []
    with load_pipeline(model) as pipeline:
        examples = read_examples(
            data,
            ["question", "answers", "layout"],
            pipeline.features,
            ocr_language=ocr_language,
            blank_cells=blank_cells,
            page_selection="all",
        )
        for example, answer in track_progress(pipeline.answer_questions(examples, batch_size), "Answering"):
            if answer.error:  # A score of 0 would hide the error.
                raise InputError(f"{example.source_location}: {answer.error}")
            results.append(score_prediction(answer.answer, example, answer.confidence))
        if not results:
            raise InputError(f"{data[0]}: has no labelled examples")
        report = build_evaluation_report(results, pipeline.info.metric)
    print_scores(report | {"calibration_count": pipeline.info.calibration_count}, as_json)
    if not as_json:
        _print_confidence_report(report)
    print_warning(pipeline.calibration_warning)


def _print_confidence_report(report: Mapping[str, Any]) -> None:
    print(f"calibration error {report['calibration_error']:.3f}  (against {report['metric']})")
    for row in report["coverage"]:
        if row["coverage"] % _COVERAGE_STEP_PERCENT == 0:
            print(
                f"most confident {row['coverage']:3}% (from {row['min_confidence']:.2f}): "
                f"{report['metric']} {row['accuracy']:.1f}, recall {row['recall']:.1f}"
            )
    for row in report["by_question"]:
        print(
            f"exact {row['exact']:5.1f} (constant answer {row['constant_exact']:5.1f}) "
            f"{row['examples']:6,} x {row['question']}"
        )
