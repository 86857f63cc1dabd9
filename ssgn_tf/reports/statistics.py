"""Compute the dataset statistics of `ssgn inspect` under the caps and thresholds of a config."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import tensorflow as tf

from data_tfrecord.batch import parse_batch
from data_tfrecord.example import Example, has_text
from ssgn_tf.config import GraphName
from ssgn_tf.layers import geometry
from ssgn_tf.models.ssgn.config import SSGNConfig
from ssgn_tf.models.ssgn.layers.spatial_graphs import EDGE_SETS
from ssgn_tf.models.ssgn.sparsity import compute_mean_ratio, compute_pruned_percent
from ssgn_tf.models.ssgn.text.matching import AnswerMatcher
from ssgn_tf.preprocessing.batching import SERIALIZED_SIGNATURE, iter_serialized_batches
from ssgn_tf.preprocessing.node_selection import select_object_nodes, select_ocr_nodes


class ExampleStatistics(NamedTuple):
    """The statistics of one example.

    Attributes:
        is_copyable: Whether one of the answers can be copied from the example's words.
        is_reachable: The same, using only the words within the config's cap.
        sparsity: For each graph, the percentage of ordered pairs that are pruned, self pairs included.
            It is NaN for a graph with no pair.
    """

    image_id: str
    ocr_source: str
    question: str
    answers: Sequence[str]
    word_count: int
    object_count: int
    is_copyable: bool
    is_reachable: bool
    sparsity: Mapping[GraphName, float]


def compute_example_statistics(examples: Iterable[Example], config: SSGNConfig) -> list[ExampleStatistics]:
    """Compute the statistics of each example, in no particular order. No model is built."""
    inputs = config.inputs
    matcher = AnswerMatcher((), split_possessive=False, word_parts=inputs.word_parts)

    @tf.function(input_signature=SERIALIZED_SIGNATURE, autograph=False)
    def compute_columns(serialized: tf.Tensor) -> dict[str, tf.Tensor]:
        batch = parse_batch(serialized, {})
        all_words, capped_words = (
            select_ocr_nodes(
                batch, cap, split_lines=True, reading_order=inputs.reading_order, word_parts=inputs.word_parts
            )
            for cap in (None, config.caps.ocr)
        )
        columns = {
            name: matcher.compute_answerable_mask(batch["answers"], batch["answer_count"], words.text)
            for name, words in (("is_copyable", all_words), ("is_reachable", capped_words))
        }
        boxes = {"ocr": capped_words.boxes, "object": select_object_nodes(batch, config.caps.objects).boxes}
        image_size = tf.cast(batch["image_size"], tf.float32)
        for graph_name, ((receiver_type, sender_type), *_) in EDGE_SETS.items():
            receivers, senders = boxes[receiver_type], boxes[sender_type]
            edge_mask = geometry.compute_edge_mask(graph_name, receivers, senders, image_size, config.graph)
            columns[graph_name] = compute_pruned_percent(edge_mask, receivers, senders)
        return columns

    rows: list[ExampleStatistics] = []
    for batch, serialized in iter_serialized_batches(examples):
        columns = {name: values.numpy().tolist() for name, values in compute_columns(serialized).items()}
        rows.extend(
            ExampleStatistics(
                image_id=example.image_id,
                ocr_source=example.ocr_source,
                question=example.question,
                answers=example.answers,
                word_count=example.word_count,
                object_count=len(example.objects),
                is_copyable=columns["is_copyable"][index],
                is_reachable=columns["is_reachable"][index],
                sparsity={graph_name: columns[graph_name][index] for graph_name in EDGE_SETS},
            )
            for index, example in enumerate(batch)
        )
    return rows


def summarize_statistics(rows: Sequence[ExampleStatistics]) -> dict[str, Any]:
    """Return the counts, the percentages of copyable answers, and the mean sparsity ratio of each graph."""
    has_labels = any(has_text(row.answers) for row in rows)
    labelled_rows = [row for row in rows if has_labels and row.answers]
    return {
        "examples": len(rows),
        "images": len({row.image_id for row in rows}),
        "with_question": sum(bool(row.question) for row in rows),
        "with_answers": len(labelled_rows),
        "words": summarize_counts([row.word_count for row in rows]),
        "objects": summarize_counts([row.object_count for row in rows]),
        "copyable": 100 * fmean(row.is_copyable for row in labelled_rows) if labelled_rows else None,
        "reachable": 100 * fmean(row.is_reachable for row in labelled_rows) if labelled_rows else None,
        "sparsity": compute_mean_sparsity(rows),
    }


def summarize_counts(counts: Sequence[int]) -> dict[str, float]:
    """Return the mean, the minimum and the maximum of `counts`."""
    return {"mean": fmean(counts), "min": min(counts), "max": max(counts)}


def compute_mean_sparsity(rows: Sequence[ExampleStatistics]) -> dict[str, float | None]:
    """Return each graph's mean sparsity ratio over the examples that have a pair, or None if none has."""
    return {name: compute_mean_ratio(row.sparsity[name] for row in rows) for name in EDGE_SETS}
