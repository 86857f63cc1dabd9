"""Align the labels of examples to their pages, as `answers.align_labels` requests."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import tee

from data_tfrecord.example import Example, has_text
from data_tfrecord.label_alignment import LabelAlignment, align_label
from ssgn_tf.config import ModelConfig
from ssgn_tf.tasks import get_task_class


def iter_alignments(
    config: ModelConfig, examples: Iterable[Example]
) -> Iterator[tuple[Example, LabelAlignment | None]]:
    """Yield each example with the alignment of its label to the text that the model receives.

    The alignment is None unless the example has exactly one answer, and that answer is not empty.
    """
    examples, page_examples = tee(examples)
    for example, parts in zip(
        examples, get_task_class(config).iter_page_parts(config, page_examples), strict=True
    ):
        has_single_label = len(example.answers) == 1 and has_text(example.answers)
        yield example, align_label(example.answers[0], parts) if has_single_label else None


def apply_alignment(
    config: ModelConfig, example: Example, alignment: LabelAlignment | None
) -> Example | None:
    """Return `example` with the label to train on, or None if its label cannot give a correct target."""
    if alignment is None:
        return example
    if alignment.status != "unaligned":
        return replace(example, answers=(alignment.text,))
    # Lenient matching ignores commas and signs, so it could map an unaligned number to another number.
    has_digit = any(map(str.isdigit, example.answers[0]))
    return example if config.has_answer_vocabulary and not has_digit else None


def add_printed_answer(example: Example, alignment: LabelAlignment | None) -> Example:
    """Add the page's own formatting of the label as a second answer, unless a letter or digit differs."""
    if alignment is None or alignment.status != "inexact" or alignment.edit_count:
        return example
    return replace(example, answers=(*example.answers, alignment.text))


def format_unaligned_label(example: Example, alignment: LabelAlignment) -> str:
    """Describe an unaligned label in one line, with its file, its field and the nearest text."""
    return (
        f"{example.source_location} ({example.image_id}): {example.field_name or example.question}: "
        f"{example.answers[0]!r} is not on the page; the nearest text is {alignment.text!r}"
    )
