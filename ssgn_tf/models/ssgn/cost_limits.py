"""Reject a row that would need too much memory, before the network runs on it.

The limits apply to prediction only. docs/serving.md states them.
"""

from collections.abc import Callable

import tensorflow as tf

from ssgn_tf.config import GraphConfig, GraphName
from ssgn_tf.layers import geometry
from ssgn_tf.layers.basic import PAD_TOKEN_ID, WINDOW_SIZE
from ssgn_tf.models.ssgn.layers.spatial_graphs import EDGE_SETS
from ssgn_tf.preprocessing.input_validation import ErrorMasks
from ssgn_tf.preprocessing.node_selection import NodeBatch
from ssgn_tf.preprocessing.word_pieces import MAX_TOKENS_PER_WORD

MAX_ATTENTION_PAIRS = 3_000_000
MAX_EDGES = 2_500_000

_RECEIVERS_PER_CHUNK = 64


def validate_context_size(
    question_ids: tf.Tensor, tokenize_words: Callable[[], tf.Tensor], word_count: tf.Tensor
) -> ErrorMasks:
    """Bound the text encoder's cost. It reads the page in windows, and repeats the question in each.

    Args:
        question_ids: `(batch_size, question_length)` word piece ids.
        tokenize_words: Returns the word piece ids `(batch_size, node_count, token_count)` of the OCR nodes.
            It runs only if `word_count` is large enough to exceed the limit.
        word_count: `(batch_size,)`, the number of OCR nodes.
    """
    pairs_per_window = tf.square(_count_tokens(question_ids) + WINDOW_SIZE)
    max_page_length = MAX_ATTENTION_PAIRS // pairs_per_window * WINDOW_SIZE

    def check_page_lengths() -> tf.Tensor:
        word_lengths = tf.maximum(_count_tokens(tokenize_words()), 1)
        word_mask = tf.sequence_mask(word_count, tf.shape(word_lengths)[1])
        return tf.reduce_sum(tf.where(word_mask, word_lengths, 0), 1) > max_page_length

    may_be_too_long = word_count * MAX_TOKENS_PER_WORD > max_page_length
    message = (
        "the page has too many word pieces for a question of this length: "
        f"ceil(page pieces / {WINDOW_SIZE}) x (question pieces + {WINDOW_SIZE})^2 "
        f"exceeds {MAX_ATTENTION_PAIRS:,}; shorten the question or split the page"
    )
    return {message: tf.cond(tf.reduce_any(may_be_too_long), check_page_lengths, lambda: may_be_too_long)}


def validate_graph_size(
    nodes: dict[str, NodeBatch], image_size: tf.Tensor, node_limit: tf.Tensor, config: GraphConfig
) -> ErrorMasks:
    """Bound the edges that the graphs compute, and the padded edge tensors that `explain` returns.

    Args:
        nodes: The `ocr` and `object` nodes.
        image_size: `(batch_size, 2)` floats.
        node_limit: `(batch_size,)`, the largest allowed number of nodes of one type.
        config: The `graph` section of the config.
    """
    edge_sets = [(graph, *pair) for stage in config.stages for graph in stage for pair in EDGE_SETS[graph]]
    zeros = tf.zeros_like(node_limit)
    pair_count = sum(
        (nodes[receivers].count * nodes[senders].count for _, receivers, senders in edge_sets), zeros
    )

    def count_all_edges() -> tf.Tensor:
        counts = (
            _count_edges(graph, nodes[receivers].boxes, nodes[senders].boxes, image_size, config)
            for graph, receivers, senders in edge_sets
        )
        return sum(counts, zeros)

    edge_count = tf.cond(tf.reduce_any(pair_count > MAX_EDGES), count_all_edges, lambda: pair_count)
    return {
        "the row has too many nodes to explain in a request with this many rows; send it alone": (
            tf.maximum(nodes["ocr"].count, nodes["object"].count) > node_limit
        ),
        f"the boxes are so dense that the graphs have more than {MAX_EDGES:,} edges; "
        "give each word or line its own box, or split the page": edge_count > MAX_EDGES,
    }


def _count_tokens(ids: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(ids > PAD_TOKEN_ID, tf.int32), -1)


def _count_edges(
    graph: GraphName, receivers: tf.Tensor, senders: tf.Tensor, image_size: tf.Tensor, config: GraphConfig
) -> tf.Tensor:
    """Count each row's edges in chunks that fit the cache, and stop once every row exceeds `MAX_EDGES`."""

    def count_chunk(start: tf.Tensor, count: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        chunk = receivers[:, start : start + _RECEIVERS_PER_CHUNK]
        if config.pruned_edges == "zeroed":
            mask = geometry.compute_pair_mask(chunk, senders)
        else:
            mask = geometry.compute_edge_mask(graph, chunk, senders, image_size, config)
        return start + _RECEIVERS_PER_CHUNK, count + tf.reduce_sum(tf.cast(mask, tf.int32), [1, 2])

    return tf.while_loop(
        lambda start, count: (start < tf.shape(receivers)[1]) & tf.reduce_any(count <= MAX_EDGES),
        count_chunk,
        (0, tf.zeros(tf.shape(receivers)[:1], tf.int32)),
        parallel_iterations=1,
    )[1]
