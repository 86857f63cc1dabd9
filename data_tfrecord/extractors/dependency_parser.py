"""Parse questions with spaCy's small English model."""

from functools import lru_cache
from typing import Any

from data_tfrecord import limits
from data_tfrecord.dependency_parse import DependencyParse
from data_tfrecord.errors import InputError, SetupError, require_extra

MODEL = "en_core_web_sm"


@lru_cache(maxsize=1 << 16)
def parse_question(question: str) -> DependencyParse:
    """Return the dependency parse of `question`, which is lowercased and whitespace-normalized first.

    Raises:
        InputError: If `question` has more than `limits.MAX_PARSED_WORDS` words.
        SetupError: If spaCy or its model is not installed.
    """
    words = question.lower().split()
    if len(words) > limits.MAX_PARSED_WORDS:
        raise InputError(f"{len(words):,} words in the question: the limit is {limits.MAX_PARSED_WORDS}")
    tokens = (
        (token.text, 0 if token.head.i == token.i else token.head.i + 1, token.dep_)
        for token in _load_pipeline()(" ".join(words))
    )
    return DependencyParse.from_tokens(tokens, MODEL)


@lru_cache(maxsize=1)
def _load_pipeline() -> Any:
    with require_extra("graph-vqa"):
        import spacy

    try:
        return spacy.load(MODEL, exclude=["tagger", "attribute_ruler", "lemmatizer", "ner", "senter"])
    except OSError:
        raise SetupError(
            f"the question has no parse, and spaCy's {MODEL} is not installed: run `make parser` or "
            f"`python -m spacy download {MODEL}`, or pass parses to `ssgn prepare --conllu`"
        ) from None
