"""Runs an extraction from its input files to its output file."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from data_tfrecord.documents import get_field_question
from data_tfrecord.errors import InputError
from data_tfrecord.progress import create_progress_bar
from data_tfrecord.storage import atomic
from ssgn_tf.extraction import DEFAULT_REVIEW_THRESHOLD
from ssgn_tf.extraction.extractor import FileResult, answer_files
from ssgn_tf.extraction.fields import build_error_row, build_row, get_columns, validate_field_names
from ssgn_tf.extraction.input_files import expand_inputs, resolve_parent
from ssgn_tf.extraction.model_digest import compute_file_digest, compute_model_digest
from ssgn_tf.extraction.state import ExtractionState, get_state_path, open_state
from ssgn_tf.pipeline import QuestionAnsweringPipeline, load_pipeline
from ssgn_tf.pipeline.question_answering import validate_questions
from ssgn_tf.pipeline.row_files import Row, is_json_lines, is_spreadsheet, write_rows


@dataclass
class ExtractionSummary:
    """The counts of a finished extraction.

    Attributes:
        file_count: The number of rows in the output.
        reused_count: The files whose results came from an earlier run.
        review_count: The rows with `needs_review`, including the failed ones.
        failed_count: The rows with an `error`.
        first_error: The path and the error of the first failed file.
        unread_count: The files in which much of the detected text could not be read.
        first_unread_path: The first of those files.
        skipped_paths: The files in directories and patterns that have no image or PDF suffix.
        calibration_warning: Why the model's confidence is unreliable, or an empty string.
    """

    file_count: int = 0
    reused_count: int = 0
    review_count: int = 0
    failed_count: int = 0
    first_error: str = ""
    unread_count: int = 0
    first_unread_path: Path | None = None
    skipped_paths: Sequence[Path] = ()
    calibration_warning: str = ""

    def add_row(self, result: FileResult, row: Row) -> None:
        """Count one file."""
        self.file_count += 1
        self.reused_count += result.is_reused
        self.review_count += row["needs_review"]
        if any(prediction.has_much_unread_text for prediction in result.predictions):
            self.unread_count += 1
            self.first_unread_path = self.first_unread_path or result.path
        if row["error"]:
            self.failed_count += 1
            self.first_error = self.first_error or f"{result.path}: {row['error']}"


def extract_fields(
    model: str | os.PathLike[str],
    inputs: Iterable[str | os.PathLike[str]] | str | os.PathLike[str],
    output_path: Path | str,
    fields: Mapping[str, str] | Sequence[str] = (),
    *,
    review_threshold: float = DEFAULT_REVIEW_THRESHOLD,
    ocr_language: str | None = None,
    fasttext: Path | None = None,
    overwrite: bool = False,
) -> ExtractionSummary:
    """Write one row for each input file, with the value and the confidence of each field.

    Results are stored beside the output as they are computed, so a repeated call reads only the files
    that are new, changed or unfinished. A file that cannot be read gets a row with an `error`.

    Args:
        model: A MODEL, as for `load_pipeline`.
        inputs: Files, directories and glob patterns, or a single one.
        output_path: A `.csv`, `.tsv`, `.xlsx` or `.jsonl` file. The `file` column is relative to it.
        fields: Field names, or the question for each name. The default is the model's own fields.
        review_threshold: A row has `needs_review` if any of its confidences is below this value.
        ocr_language: The language of the text in the images.
        fasttext: The fastText `.bin` file, for a model that requires one.
        overwrite: Replace `output_path` even if it is not an unmodified output of an earlier extraction.

    Raises:
        InputError: If an argument is invalid, or if `output_path` must not be replaced.
        OperationError: If the model's server fails. The finished files are not read again.
    """
    output_path = Path(output_path)
    if not (is_spreadsheet(output_path) or is_json_lines(output_path)):
        raise InputError(f"{output_path}: the output's suffix must be .csv, .tsv, .xlsx or .jsonl")
    if not 0 <= review_threshold <= 1:
        raise InputError(f"the review threshold must be from 0 to 1. Received: {review_threshold}")
    paths, skipped_paths = expand_inputs([inputs] if isinstance(inputs, str | os.PathLike) else inputs)
    if not get_state_path(output_path).exists():
        atomic.validate_output(output_path, lambda _: False, overwrite=overwrite)

    with open_state(output_path) as state:
        _validate_output(output_path, state, overwrite)
        with load_pipeline(model, ocr_language=ocr_language, fasttext=fasttext) as pipeline:
            questions = _resolve_questions(fields, pipeline)
            settings = (
                version("ssgn-tf"),
                compute_model_digest(os.fspath(model), pipeline),
                list(questions.values()),
                ocr_language,
                fasttext and compute_file_digest(Path(fasttext)),
            )
            summary = ExtractionSummary(
                skipped_paths=[path for path in skipped_paths if path.resolve() != output_path.resolve()],
                calibration_warning=pipeline.calibration_warning,
            )
            results = answer_files(pipeline, paths, list(questions.values()), state, json.dumps(settings))
            with closing(results), atomic.write_atomically(output_path) as temporary_path:
                progress = create_progress_bar("Extracting", results, total=len(paths))
                rows = _generate_rows(progress, list(questions), output_path, review_threshold, summary)
                write_rows(temporary_path, get_columns(questions, is_json_lines(output_path)), rows)
                _validate_output(output_path, state, overwrite)  # It may have been edited in the meantime.
                state.register_output(temporary_path)
        state.delete_unrequested_predictions()
    return summary


def _validate_output(output_path: Path, state: ExtractionState, overwrite: bool) -> None:
    try:
        atomic.validate_output(output_path, state.is_unmodified_output, overwrite=overwrite)
    except InputError:
        if not output_path.is_file():
            raise
        raise InputError(
            f"{output_path}: differs from what `ssgn extract` wrote, and may hold your corrections; "
            "rename it, choose another output path, or pass --overwrite to replace it"
        ) from None


def _resolve_questions(
    fields: Mapping[str, str] | Sequence[str], pipeline: QuestionAnsweringPipeline
) -> dict[str, str]:
    names = [fields] if isinstance(fields, str) else list(fields or pipeline.info.fields)
    if not names:
        raise InputError(f"{pipeline.name}: has no fields of its own; name each one with --field NAME")
    validate_field_names(names)
    if isinstance(fields, Mapping) and fields:
        validate_questions(list(fields.values()))
        return dict(fields)
    return {name: get_field_question(name) for name in names}


def _generate_rows(
    results: Iterable[FileResult],
    field_names: Sequence[str],
    output_path: Path,
    review_threshold: float,
    summary: ExtractionSummary,
) -> Iterator[Row]:
    output_directory = output_path.parent.resolve()
    for result in results:
        filename = resolve_parent(result.path).relative_to(output_directory, walk_up=True).as_posix()
        if result.error:
            row = build_error_row(filename, field_names, result.error)
        else:
            predictions = dict(zip(field_names, result.predictions, strict=True))
            row = build_row(filename, predictions, review_threshold)
        summary.add_row(result, row)
        yield row
