"""The page of `ssgn inspect --out`, modelled on the paper's Tables I, VI and VII and Fig. 8."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import mode
from typing import Any

from ssgn_tf.reports.html_page import render_html
from ssgn_tf.reports.statistics import ExampleStatistics, compute_mean_sparsity, summarize_counts

OVERVIEW_TITLE = "What is in the data"

_MAX_CLOUD_WORDS = 80
_WORD_COUNT_THRESHOLDS = (10, 20)  # Table VII's thresholds for ST-VQA and TextVQA.
_WORD_PATTERN = re.compile(r"\w(?:\S*\w)?")
_STOP_WORDS = """
    a an and are as at be by can did do does for from has have how i in is it it's its of on or that the their
    there these they this to was were what what's when where which who whose why with you
""".split()  # noqa: SIM905


def render_overview_report(
    rows: Sequence[ExampleStatistics], summary: Mapping[str, Any], dataset_name: str
) -> str:
    """Render a dataset's statistics as one self-contained page.

    Args:
        rows: The statistics of each example.
        summary: The object that `ssgn inspect --json` prints.
        dataset_name: The subtitle of the page.

    Returns:
        The HTML document.
    """
    rows_by_source = defaultdict(list)
    for row in rows:
        rows_by_source[row.ocr_source].append(row)
    overview = {
        "name": dataset_name,
        "summary": summary,
        "sources": [_summarize_source(name, rows_by_source[name]) for name in sorted(rows_by_source)],
        "question_words": _count_frequent_words(row.question for row in rows),
        "answer_words": _count_frequent_words(mode(row.answers) for row in rows if row.answers),
    }
    return render_html(OVERVIEW_TITLE, ["overview.js"], {"overview": overview})


def _summarize_source(name: str, rows: Sequence[ExampleStatistics]) -> dict[str, Any]:
    # Table I counts each image once, regardless of its question count.
    word_counts = list({row.image_id: row.word_count for row in rows}.values())

    def summarize_subset(subset: Sequence[ExampleStatistics]) -> list[float | None]:
        return [compute_mean_sparsity(subset)["tsg"], 100 * len(subset) / len(rows)]

    return {
        "name": name,
        "words": {"images": len(word_counts), "total": sum(word_counts), **summarize_counts(word_counts)},
        "sparsity": compute_mean_sparsity(rows),
        "by_word_count": [
            [
                threshold,
                *summarize_subset([row for row in rows if row.word_count <= threshold]),
                *summarize_subset([row for row in rows if row.word_count > threshold]),
            ]
            for threshold in _WORD_COUNT_THRESHOLDS
        ],
    }


def _count_frequent_words(texts: Iterable[str]) -> list[tuple[str, int]]:
    """Return the most frequent words, each with the number of texts that contain it."""
    counts = Counter[str]()
    for text in texts:
        counts.update(sorted(set(_WORD_PATTERN.findall(text.lower())).difference(_STOP_WORDS)))
    return counts.most_common(_MAX_CLOUD_WORDS)
