"""The `ssgn explain` command."""

import sys
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

import typer

from data_tfrecord.errors import InputError
from data_tfrecord.storage import atomic
from ssgn_tf.cli.options import (
    BlankCells,
    Data,
    Model,
    OcrLanguage,
    Overwrite,
    print_warning,
    track_progress,
)


def explain(
    model: Model,
    data: Data,
    output_path: Annotated[Path, typer.Option("--out", help="The HTML file to write.")],
    compare: Annotated[
        str | None, typer.Option(metavar="MODEL", help="A second model, shown beside the first.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="The maximum number of questions to explain.")] = 1000,
    images: Annotated[
        Path | None, typer.Option(help="The directory of images, for records or a benchmark's files.")
    ] = None,
    blank_cells: BlankCells = None,
    ocr_language: OcrLanguage = None,
    overwrite: Overwrite = False,
) -> None:
    """Write an HTML report of each answer, the words that it was copied from, and the model's graphs."""
    from data_tfrecord.readers import AuxiliaryPaths, read_examples
    from ssgn_tf.pipeline import load_pipeline
    from ssgn_tf.reports.explanations import REPORT_TITLE, group_pages, render_explanation_report
    from ssgn_tf.reports.html_page import has_page_title
    from ssgn_tf.reports.thumbnails import ThumbnailStore

    if images and not images.is_dir():
        raise InputError(f"--images must be a directory. Received: {images}")
    model_names = [model] if compare is None else [model, compare]
    # The content check alone protects the images and OCR files that `data` refers to.
    is_report = partial(has_page_title, title=REPORT_TITLE)
    atomic.validate_output(output_path, is_report, inputs=[*data, *model_names], overwrite=overwrite)
    thumbnails = ThumbnailStore(images)
    with ExitStack() as stack:
        pipelines = [stack.enter_context(load_pipeline(name)) for name in model_names]
        examples = read_examples(
            data,
            ["question", "layout"],
            {feature for pipeline in pipelines for feature in pipeline.features},
            ocr_language=ocr_language,
            blank_cells=blank_cells,
            page_selection="all",
            auxiliary_paths=AuxiliaryPaths(images=images),
        )
        questions = group_pages(examples)
        selected_examples = chain.from_iterable(track_progress(islice(questions, limit), "Explaining"))
        report = render_explanation_report(pipelines, selected_examples, thumbnails)
        is_truncated = next(questions, None) is not None
    atomic.write_text(output_path, report)
    suffix = f", with the first {limit:,} questions; --limit changes that" if is_truncated else ""
    print(f"Wrote {output_path}{suffix}", file=sys.stderr)
    if errors := thumbnails.errors:
        print_warning(f"unreadable images omitted: {len(errors):,}, such as {errors[0]}")
