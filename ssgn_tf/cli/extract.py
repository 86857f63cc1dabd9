"""`ssgn extract`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ssgn_tf.cli.options import PARTIAL_FAILURE_STATUS, FastText, Model, OcrLanguage, Overwrite, print_warning
from ssgn_tf.cli.tensorflow_import import import_tensorflow
from ssgn_tf.extraction import DEFAULT_REVIEW_THRESHOLD

_PREFETCH_FILE_COUNT = 4  # about as many as the OCR reads while TensorFlow and the model load


def extract(
    model: Model,
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Images and PDFs: files, directories or patterns.")
    ],
    output_path: Annotated[
        Path, typer.Option("--out", help="The file to write: .csv, .tsv, .xlsx or .jsonl, by its suffix.")
    ],
    fields: Annotated[
        list[str] | None,
        typer.Option(
            "--field",
            metavar="NAME[=QUESTION]",
            help="A field to extract; repeat the option for each. The default is the model's own fields.",
        ),
    ] = None,
    threshold: Annotated[
        float, typer.Option(min=0, max=1, help="A row with a lower confidence gets needs_review.")
    ] = DEFAULT_REVIEW_THRESHOLD,
    ocr_language: OcrLanguage = None,
    fasttext: FastText = None,
    overwrite: Overwrite = False,
) -> None:
    """Extract fields from images and PDFs, one row per file.

    An unreadable file gets an error row, and the exit status is 1.
    Repeat an interrupted command to resume it.
    """
    from data_tfrecord.readers.unread_text import format_unread_text_warning
    from ssgn_tf.extraction.input_files import expand_inputs
    from ssgn_tf.pipeline.prefetch import prefetch_pages

    # An earlier run that wrote the output has stored its results, so few files need OCR.
    first_paths = [] if output_path.exists() else expand_inputs(inputs)[0][:_PREFETCH_FILE_COUNT]
    with prefetch_pages(first_paths, ocr_language=ocr_language):
        import_tensorflow()
        from ssgn_tf.extraction.fields import parse_fields
        from ssgn_tf.extraction.job import extract_fields

        summary = extract_fields(
            model,
            inputs,
            output_path,
            parse_fields(fields or ()),
            review_threshold=threshold,
            ocr_language=ocr_language,
            fasttext=fasttext,
            overwrite=overwrite,
        )
    reuse_note = f" ({summary.reused_count:,} reused)" if summary.reused_count else ""
    print(
        f"Wrote {summary.file_count:,} rows to {output_path}{reuse_note}; "
        f"{summary.review_count:,} need review",
        file=sys.stderr,
    )
    if skipped_paths := summary.skipped_paths:
        print_warning(
            f"skipped {len(skipped_paths):,} files without an image or PDF suffix, such as {skipped_paths[0]}"
        )
    if summary.unread_count:
        print_warning(format_unread_text_warning(str(summary.first_unread_path), summary.unread_count))
    print_warning(summary.calibration_warning)
    if summary.failed_count:
        print(f"ssgn: {summary.failed_count:,} files failed, such as {summary.first_error}", file=sys.stderr)
        raise typer.Exit(PARTIAL_FAILURE_STATUS)
