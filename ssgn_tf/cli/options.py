"""Command-line option types and output formatting that several commands use."""

import json
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from data_tfrecord.progress import create_progress_bar

PARTIAL_FAILURE_STATUS = 1  # some rows or files failed, and the output holds the others
INPUT_ERROR_STATUS = 2
OPERATION_ERROR_STATUS = 3

MODEL_HELP = "`default`, a run directory, an export, a .keras file, or grpc://host:port/name."
Model = Annotated[str, typer.Argument(help=MODEL_HELP)]
Data = Annotated[list[Path], typer.Argument(help="Records directories, or files that `prepare` reads.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
BatchSize = Annotated[int, typer.Option(min=1, help="Questions per batch. It does not change the answers.")]
FastText = Annotated[Path | None, typer.Option(help="The fastText .bin file, for a model that requires one.")]
BlankCells = Annotated[
    Literal["unlabelled", "absent"] | None,
    typer.Option(
        "--blank-cells",
        help="What a blank label cell in a table means: not labelled, or the value is absent from the page.",
    ),
]
OcrLanguage = Annotated[
    str | None,
    typer.Option(
        "--ocr-language", metavar="LANGUAGE", help="The language of the text, as Tesseract's codes: rus+eng."
    ),
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace the output even if it is not an earlier output.")
]

CONFIG_HELP = "A built-in config's name, such as small or paper, or a YAML file."
TrainData = Annotated[
    list[Path], typer.Option("--train", metavar="DATA...", help="Records directories or files.")
]
# An option takes one value, so the rest of `--train A B C` arrives as arguments.
MoreTrainData = Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")]
Steps = Annotated[int | None, typer.Option(min=1, help="Scale the config's schedule to this step count.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a config key.")
]
Replicas = Annotated[
    int | None, typer.Option(min=1, max=64, help="Split the CPU into this many devices, and use no GPU.")
]


def print_scores(report: Mapping[str, Any], as_json: bool) -> None:
    """Print the result of `build_score_report` or `compute_mean_scores`."""
    if as_json:
        print(json.dumps(report))
        return
    print(
        f"accuracy {report['accuracy']:.3f}  anls {report['anls']:.4f}  exact {report['exact']:.3f}  "
        f"({report['examples']:,} questions)"
    )
    if "empty_answers" in report:
        print(f"empty answers in the data: {report['empty_answers']:,}  (only an empty prediction matches)")
    if "consistency" in report:
        print(f"consistency {report['consistency']:.3f}  (groups or pairs with every answer correct)")
    for answer_type, score in report.get("by_answer_type", {}).items():
        print(f"{report['metric']} {score:.3f} on {answer_type}")


def print_warning(message: str) -> None:
    """Print `message` to stderr, unless it is empty."""
    if message:
        print(f"Warning: {message}", file=sys.stderr)


def track_progress[T](items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Iterate over `items`, with a progress bar on stderr."""
    return create_progress_bar(label, items, total=total)
