"""Word vectors from a fastText `.bin` model, which also embeds out-of-vocabulary words."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from data_tfrecord.errors import SetupError, require_extra
from data_tfrecord.example import FloatArray


class WordVectors:
    """A loaded fastText model.

    Args:
        path: The `.bin` file.

    Raises:
        SetupError: If the file is missing or cannot be loaded.
    """

    def __init__(self, path: Path) -> None:
        with require_extra("mmf"):
            import fasttext

        if not path.is_file():
            raise SetupError(f"{path}: no such file")
        try:
            self._model = fasttext.load_model(str(path))
        except ValueError, RuntimeError, MemoryError:
            raise SetupError(f"{path}: not a complete fastText .bin model, or too large for memory") from None

    def get_vectors(self, texts: Sequence[str]) -> FloatArray:
        """Return `(len(texts), vector_dim)`: the mean vector of each text's words, normalized as in M4C."""
        vectors = np.zeros((len(texts), self._model.get_dimension()), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            normalized_text = text.lower().replace(",", "").replace("?", "").replace("'s", " 's").strip()
            vector[:] = np.mean([self._model.get_word_vector(word) for word in normalized_text.split(" ")], 0)
        return vectors
