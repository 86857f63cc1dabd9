"""Score a model on the public dev and test sets, on pages without the answer, and on shuffled words.

python -m benchmarks.default_model.evaluate DATA_DIRECTORY [--model default] [--only sroie/dev.jsonl]
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Annotated, Any

import typer

import ssgn_tf
from benchmarks.default_model import augmentation
from data_tfrecord.example import Example, Regions, has_text
from data_tfrecord.readers import read_examples
from ssgn_tf.metrics.evaluation import compute_calibration_error, compute_mean_scores, score_prediction

DATASETS = (
    "textvqa/dev.jsonl",
    "coco-text-qa/dev.jsonl",
    "stvqa/dev.jsonl",
    "screenqa/dev.jsonl",
    "sroie/dev.jsonl",
    "sroie/dev-scans.jsonl",
    "cord/test.jsonl",
    "invoices/dev.jsonl",
    "funsd/dev.jsonl",
)
_SAMPLE_SIZE = 100
_HIGH_CONFIDENCE, _LOW_CONFIDENCE = 0.9, 0.5


def evaluate_model(
    data_directory: Path,
    model: str = "default",
    only: Annotated[list[str] | None, typer.Option(help="Score only these files.")] = None,
) -> None:
    """Print one line of JSON for each data set."""
    with ssgn_tf.load_pipeline(model) as pipeline:
        for name in only or DATASETS:
            examples = list(
                read_examples([data_directory / name], ["question", "answers"], pipeline.features)
            )
            print(json.dumps({"data": name} | _evaluate_examples(pipeline, examples)), flush=True)


def _evaluate_examples(
    pipeline: ssgn_tf.QuestionAnsweringPipeline, examples: Sequence[Example]
) -> dict[str, Any]:
    answers = list(pipeline.answer_examples(examples))
    results = [
        score_prediction(answer.answer, example, answer.confidence)
        for answer, example in zip(answers, examples, strict=True)
    ]
    confident_scores = [result.scores.exact for result in results if result.confidence >= _HIGH_CONFIDENCE]
    rng = Random(0)
    indices = rng.sample(range(len(examples)), min(_SAMPLE_SIZE, len(examples)))
    shuffled_answers = pipeline.answer_examples(_shuffle_words(examples[index], rng) for index in indices)
    labelled_examples = (examples[index] for index in indices if has_text(examples[index].answers))
    answerless_examples = filter(
        None, map(augmentation.remove_answer, map(augmentation.split_words, labelled_examples))
    )
    abstentions = [
        not answer.answer or answer.confidence < _LOW_CONFIDENCE
        for answer in pipeline.answer_examples(answerless_examples)
    ]
    return compute_mean_scores(results, "exact") | {
        "error_count": sum(bool(answer.error) for answer in answers),
        "calibration_error": compute_calibration_error(results, "exact"),
        "confident_fraction": len(confident_scores) / len(results),
        "confident_exact": fmean(confident_scores) if confident_scores else None,
        "abstention_fraction": fmean(abstentions),
        "removal_count": len(abstentions),
        "shuffle_change_fraction": fmean(
            answer.answer != answers[index].answer
            for index, answer in zip(indices, shuffled_answers, strict=True)
        ),
    }


def _shuffle_words(example: Example, rng: Random) -> Example:
    order = rng.sample(range(len(example.ocr)), len(example.ocr))
    return replace(
        example, ocr=Regions(tuple(example.ocr.texts[index] for index in order), example.ocr.boxes[order])
    )


if __name__ == "__main__":
    typer.run(evaluate_model)
