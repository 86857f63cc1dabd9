"""Graph VQA's initial word embeddings, from a GloVe file or from BERT's token embeddings."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from data_tfrecord.errors import InputError, convert_parse_errors, prefix_errors
from data_tfrecord.example import FloatArray
from ssgn_tf.layers.basic import VECTOR_STDDEV
from ssgn_tf.optimization.pretrained import Bert
from ssgn_tf.preprocessing.word_pieces import WordPieceTokenizer


def load_word_vectors(source: str, words: Sequence[str], hidden_dim: int) -> dict[int, FloatArray]:
    """Load pretrained vectors, centered and scaled to the standard deviation of the random embeddings.

    Vectors of another dimension are projected onto their principal components, then rotated into
    `hidden_dim` dimensions.

    Args:
        source: A BERT preset with a scheme, such as `hf://OWNER/NAME`, or the path of a GloVe text file.
        words: The vocabulary.
        hidden_dim: The size of the returned vectors.

    Returns:
        The vector `(hidden_dim,)` of each word that `source` contains, by its index in `words`.
    """
    with prefix_errors("question.vectors"):
        vectors = (
            _load_bert_vectors(source, words) if "://" in source else _load_glove_vectors(Path(source), words)
        )
        if len(vectors) < 2:
            raise InputError(
                f"{source} contains {len(vectors)} of the questions' words; at least 2 are required"
            )
    matrix = np.stack(list(vectors.values()))
    matrix -= matrix.mean(0)
    if matrix.shape[1] != hidden_dim:
        components = np.linalg.svd(matrix, full_matrices=False).Vh[:hidden_dim]
        # The rotation distributes the variance over all dimensions, which the element-wise products need.
        rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(hidden_dim, len(components)))).Q
        matrix = matrix @ components.T @ rotation.T
    return dict(zip(vectors, matrix * VECTOR_STDDEV / max(float(matrix.std()), 1e-9), strict=True))


def _load_bert_vectors(preset: str, words: Sequence[str]) -> dict[int, FloatArray]:
    """Average the embeddings of each word's pieces."""
    bert = Bert(preset)
    (embeddings,) = bert.layer_weights["token_embedding"]
    tokenizer = WordPieceTokenizer(bert.word_pieces, bert.lower_case)
    token_ids = tokenizer.tokenize_words(tf.constant([words])).numpy()[0]
    return {index: embeddings[ids[ids >= 0]].mean(0) for index, ids in enumerate(token_ids) if ids[0] >= 0}


def _load_glove_vectors(path: Path, words: Sequence[str]) -> dict[int, FloatArray]:
    pending_indices = {word.encode(): index for index, word in enumerate(words)}
    vectors, vector_dim = {}, 0
    with path.open("rb") as lines:
        for line_number, line in enumerate(lines, 1):
            word, *values = line.split() or [b""]
            # word2vec's text format has a header line of two counts, and some GloVe words contain spaces.
            vector_dim = vector_dim or (len(values) if len(values) > 1 else 0)
            if word in pending_indices and len(values) == vector_dim > 0:
                with prefix_errors(f"{path}:{line_number}"), convert_parse_errors("a word and its vector"):
                    vectors[pending_indices.pop(word)] = np.array(values, np.float32)
    return vectors
