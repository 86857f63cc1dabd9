"""The results of an ablation, as Markdown and CSV."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple, get_args

from scipy import special

from data_tfrecord.storage import atomic
from data_tfrecord.storage.spreadsheet import read_header, write_spreadsheet
from ssgn_tf.config import GraphName


class AblationResult(NamedTuple):
    """The result of a row of an ablation table.

    Attributes:
        name: The row's name.
        metric: The name of the metric in `scores`.
        scores: The score of each seed.
        sparsity: The percentage of pruned edges in each graph, or None for a model without pruning.
        paper_score: The score that the paper reports for this row, if any.
        run_directories: The run of each seed.
    """

    name: str
    metric: str
    scores: Sequence[float]
    sparsity: Mapping[str, float | None] | None
    paper_score: float | None
    run_directories: Sequence[Path]


def compute_paired_difference(
    scores: Sequence[float], reference_scores: Sequence[float]
) -> tuple[float, float | None]:
    """Compare the scores of runs that are paired by seed.

    Returns:
        The mean difference, and the half-width of its 95% Student's t interval (None for a single pair).
    """
    differences = [score - reference for score, reference in zip(scores, reference_scores, strict=True)]
    if len(differences) < 2:
        return differences[0], None
    critical_value = float(special.stdtrit(len(differences) - 1, 0.975))
    return fmean(differences), critical_value * stdev(differences) / math.sqrt(len(differences))


def validate_table_outputs(directory: Path, name: str, *, overwrite: bool) -> None:
    """Raise `InputError` if `write_table` would replace a file that is not an earlier result table."""
    atomic.validate_output(
        directory / f"{name}.csv",
        lambda path: read_header(path)[-2:] == ["each_seed", "runs"],
        overwrite=overwrite,
    )
    atomic.validate_output(
        directory / f"{name}.md",
        lambda path: path.read_bytes().startswith(b"| Row | Mean "),
        overwrite=overwrite,
    )


def write_table(results: Sequence[AblationResult], reference_name: str, directory: Path, name: str) -> str:
    """Write `NAME.csv` and `NAME.md` into `directory`.

    Args:
        results: The rows, which have the same metric.
        reference_name: The name of the row that the others are compared with.
        directory: The output directory.
        name: The file name without its suffix.

    Returns:
        The Markdown table.
    """
    reference = next(result for result in results if result.name == reference_name)
    graph_names = () if reference.sparsity is None else get_args(GraphName)
    header = ["row", reference.metric, "difference", "margin_95"]
    header += [*(f"{graph_name}_pruned" for graph_name in graph_names), "paper_accuracy", "each_seed", "runs"]
    rows = (
        [
            result.name,
            fmean(result.scores),
            *compute_paired_difference(result.scores, reference.scores),
            *map((result.sparsity or {}).get, graph_names),
            result.paper_score,
            " ".join(map(str, result.scores)),
            " ".join(run_directory.name for run_directory in result.run_directories),
        ]
        for result in results
    )
    write_spreadsheet(directory / f"{name}.csv", header, rows)
    markdown = _render_markdown(results, reference, graph_names)
    atomic.write_text(directory / f"{name}.md", markdown)
    return markdown


def _render_markdown(
    results: Sequence[AblationResult], reference: AblationResult, graph_names: Sequence[str]
) -> str:
    digits = 4 if reference.metric == "anls" else 2
    titles = ["Row", f"Mean {reference.metric}", "Difference, 95% CI"]
    titles += ["Pruned %: OTSG / OSG / TSG"] if graph_names else []
    lines = [f"| {' | '.join(titles)} | Paper's accuracy |", "|---" * (len(titles) + 1) + "|"]
    for result in results:
        cells = [
            re.sub(r"([\\`*_<>\[\]|])", r"\\\1", " ".join(result.name.split())),
            _format_number(fmean(result.scores), digits),
            _format_difference(result, reference, digits),
        ]
        if graph_names:
            ratios = map((result.sparsity or {}).get, graph_names)
            cells.append(" / ".join(_format_number(ratio, 1) for ratio in ratios))
        lines.append(f"| {' | '.join(cells)} | {_format_number(result.paper_score, 2)} |")
    return "\n".join(lines) + "\n"


def _format_difference(result: AblationResult, reference: AblationResult, digits: int) -> str:
    if result is reference:
        return "reference"
    if result.run_directories and result.run_directories == reference.run_directories:
        return "the same config"
    difference, margin = compute_paired_difference(result.scores, reference.scores)
    return f"{difference:+.{digits}f}" + ("" if margin is None else f" ± {margin:.{digits}f}")


def _format_number(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:.{digits}f}"
