"""The `ssgn inspect` command."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from data_tfrecord.storage import atomic
from ssgn_tf.cli.options import AsJson, BlankCells, Data, OcrLanguage, Overwrite, track_progress

if TYPE_CHECKING:
    from data_tfrecord.example import Example

_PERCENTAGE_KEYS = ("copyable", "reachable", "trainable", "sparsity")


def inspect(
    data: Data,
    as_json: AsJson = False,
    config: Annotated[
        str | None,
        typer.Option(
            help="The config whose caps, thresholds and word splitting apply. "
            "The default is extract for labels and for documents with fields, and otherwise paper."
        ),
    ] = None,
    output_path: Annotated[
        Path | None, typer.Option("--out", help="Also write an HTML page of tables and word clouds.")
    ] = None,
    blank_cells: BlankCells = None,
    ocr_language: OcrLanguage = None,
    overwrite: Overwrite = False,
) -> None:
    """Print a dataset's counts and sparsity ratios, and the labels that give no training target."""
    from data_tfrecord.example import OBJECTS_FEATURE
    from data_tfrecord.readers import read_examples
    from ssgn_tf.config_files import load_ssgn_config
    from ssgn_tf.reports.html_page import has_page_title
    from ssgn_tf.reports.label_statistics import LabelStatistics
    from ssgn_tf.reports.overview import OVERVIEW_TITLE, render_overview_report
    from ssgn_tf.reports.statistics import compute_example_statistics, summarize_statistics

    read_data = partial(read_examples, data, ["layout"], blank_cells=blank_cells or "unlabelled")
    config_name = config or ("extract" if next(read_data(read_images=False)).field_name else "paper")
    model_config = load_ssgn_config(config_name)
    if output_path:
        is_overview = partial(has_page_title, title=OVERVIEW_TITLE)
        atomic.validate_output(output_path, is_overview, inputs=[*data, config_name], overwrite=overwrite)
    features = model_config.features & {OBJECTS_FEATURE}
    examples = _select_labelled_pages(read_data(features, ocr_language=ocr_language, page_selection="all"))
    label_config_name = config or "extract"  # `paper` cannot copy a word out of an OCR line.
    label_statistics = LabelStatistics(load_ssgn_config(label_config_name))
    rows = compute_example_statistics(
        label_statistics.record_examples(track_progress(examples, "Reading")), model_config
    )
    summary = {
        "config": config_name,
        **summarize_statistics(rows),
        "label_config": label_config_name,
        **label_statistics.summarize_labels(),
    }
    if output_path:
        atomic.write_text(output_path, render_overview_report(rows, summary, ", ".join(map(str, data))))
        print(f"Wrote {output_path}", file=sys.stderr)
    if as_json:
        print(json.dumps(summary))
    else:
        print(*label_statistics.messages, *_format_summary(summary), sep="\n")


def _select_labelled_pages(examples: Iterable[Example]) -> Iterator[Example]:
    """Yield the page that training would use for a labelled question, and every page for any other."""
    from data_tfrecord.readers.page_selection import select_labelled_page
    from ssgn_tf.reports.explanations import group_pages

    for pages in group_pages(examples):
        yield from [select_labelled_page(pages, pages[0])] if pages[0].answers else pages


def _format_summary(summary: Mapping[str, Any]) -> Iterator[str]:
    for key, value in summary.items():
        title = key.replace("_", " ") + (" (%)" if key in _PERCENTAGE_KEYS else "")
        yield f"{title:15} {_format_value(value)}"


def _format_value(value: object) -> str:
    match value:
        case dict():
            return "  ".join(f"{key} {_format_value(item)}" for key, item in value.items())
        case list():
            return f"{len(value):,}"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.2f}"
    return "none" if value is None else str(value)
