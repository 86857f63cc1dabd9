"""The report of `ssgn explain`, which shows why one or two models gave their answers."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, tee
from pathlib import Path
from typing import Any, NamedTuple

from data_tfrecord.example import Example, has_text
from data_tfrecord.readers.unread_text import has_much_unread_text
from serving.answers import Answer, ExampleOutputs
from ssgn_tf.metrics.evaluation import score_prediction
from ssgn_tf.metrics.scores import get_confidence_target, get_target_metric
from ssgn_tf.pipeline import QuestionAnsweringPipeline
from ssgn_tf.reports.diagnosis import diagnose_page_selection, diagnose_wrong_answer
from ssgn_tf.reports.graph_data import GraphData, build_graph_data
from ssgn_tf.reports.html_page import render_html
from ssgn_tf.reports.thumbnails import ThumbnailStore

REPORT_TITLE = "Why it answered"
RESULT_SCRIPTS = ("state.js", "scene.js", "document.js", "graphs.js", "matching.js", "result.js")

# Partial soft accuracy means that some annotators agree, whereas partial ANLS means a misspelling.
_MIN_CORRECT_SCORES = {"accuracy": 0.5, "anls": 1.0, "exact": 1.0}


class Explanation(NamedTuple):
    """One model's JSON-serializable result for one example.

    Attributes:
        result: The answer, its confidence, its truncation flags, its error, its score and its verdict.
        graph_data: The drawing data, with a `diagnosis` if the answer is wrong. It is None after an error.
    """

    result: dict[str, Any]
    graph_data: GraphData | None


def render_explanation_report(
    pipelines: Sequence[QuestionAnsweringPipeline],
    examples: Iterable[Example],
    thumbnails: ThumbnailStore | None = None,
) -> str:
    """Answer `examples` and render the results as one self-contained page.

    Args:
        pipelines: One model, or two to compare. Each is scored with the metric of its own run.
        examples: The examples, with or without reference answers. For a multi-page file, the report
            shows the page that the first model selects.
        thumbnails: Collects the images, and the errors of those that cannot be decoded.

    Returns:
        The HTML document.
    """
    thumbnails = thumbnails or ThumbnailStore()
    questions, question_copies = tee(
        (select_best_example(pipelines[0], pages), pages) for pages in group_pages(examples)
    )
    input_streams = tee((example for example, _ in question_copies), len(pipelines))
    explanation_streams = map(explain_examples, pipelines, input_streams, strict=True)
    entries, explanation_blocks = list[dict[str, Any]](), {}
    for (example, pages), *explanations in zip(questions, *explanation_streams, strict=True):
        for _, graph_data in explanations:
            if graph_data and "diagnosis" in graph_data:
                graph_data["diagnosis"] = diagnose_page_selection(graph_data["diagnosis"], example, pages)
        explanation_blocks[f"explanations-{len(entries)}"] = [graph_data for _, graph_data in explanations]
        entries.append(
            describe_page(example, pages)
            | {
                "id": str(example.question_id),
                "question": example.question,
                "references": example.answers,
                "image_index": thumbnails.add_image(example),
                "results": [result for result, _ in explanations],
            }
        )
    if not any(has_text(entry["references"]) for entry in entries):
        _remove_scores(entries, explanation_blocks.values())
    models = [
        {"name": pipeline.name, "metric": get_target_metric(pipeline.info.metric)} for pipeline in pipelines
    ]
    image_blocks = {f"image-{index}": thumbnail for index, thumbnail in enumerate(thumbnails.thumbnails)}
    data = {"report": {"models": models, "examples": entries}, **explanation_blocks, **image_blocks}
    return render_html(REPORT_TITLE, [*RESULT_SCRIPTS, "report.js"], data)


def explain_examples(
    pipeline: QuestionAnsweringPipeline, examples: Iterable[Example]
) -> Iterator[Explanation]:
    """Yield the `Explanation` of each example, in order."""
    metric = get_target_metric(pipeline.info.metric)
    return pipeline.explain_examples(examples, partial(_build_explanation, metric))


def group_pages(examples: Iterable[Example]) -> Iterator[list[Example]]:
    """Yield the pages of each question, which `read_examples(..., page_selection="all")` makes adjacent."""
    for _, pages in groupby(examples, lambda example: example.question_id if example.page else object()):
        yield list(pages)


def select_best_example(pipeline: QuestionAnsweringPipeline, pages: Sequence[Example]) -> Example:
    """Return the page, among a question's `pages`, that `pipeline` answers from."""
    return pages[0] if len(pages) == 1 else next(pipeline.answer_questions(pages)).example


def describe_page(example: Example, pages: Sequence[Example]) -> dict[str, Any]:
    """Return the JSON-serializable source and geometry of `example`, which is one of its file's `pages`."""
    source = example.image and example.image.source
    unread_region_count = sum(page.unread_region_count for page in pages)
    return {
        "file_name": source.name if isinstance(source, Path) else example.image_id,
        "page": example.page,
        "page_count": len(pages),
        "size": [example.width, example.height],
        "rotation": example.rotation,
        "unread_region_count": unread_region_count,
        "has_much_unread_text": has_much_unread_text(
            unread_region_count, sum(page.word_count for page in pages)
        ),
    }


def _build_explanation(metric: str, example: Example, outputs: ExampleOutputs) -> Explanation:
    answer = Answer.from_outputs(example, outputs)
    graph_data = None if answer.error else build_graph_data(example, outputs)
    score, verdict = None, "wrong" if answer.error else "unscored"
    if example.answers:
        scores = score_prediction(answer.answer, example).scores
        score = 0.0 if answer.error else get_confidence_target(scores, metric)
        verdict = "right" if score >= _MIN_CORRECT_SCORES[metric] else "wrong"
    if verdict == "wrong" and graph_data and "graphs" in graph_data:
        graph_data["diagnosis"] = diagnose_wrong_answer(example, answer, graph_data)
    result = {
        "answer": answer.answer,
        "confidence": round(answer.confidence, 4),
        "truncated": answer.truncated,
        "input_truncated": answer.input_truncated,
        "error": answer.error,
        "metric": metric,
        "score": score,
        "verdict": verdict,
    }
    return Explanation(result, graph_data)


def _remove_scores(
    entries: Iterable[dict[str, Any]], explanation_blocks: Iterable[Sequence[GraphData | None]]
) -> None:
    """Treat a dataset whose reference answers are all empty as unlabelled."""
    for entry, block in zip(entries, explanation_blocks, strict=True):
        entry["references"] = []
        for result, graph_data in zip(entry["results"], block, strict=True):
            result["score"] = None
            if graph_data:
                result["verdict"] = "unscored"
                graph_data.pop("diagnosis", None)
