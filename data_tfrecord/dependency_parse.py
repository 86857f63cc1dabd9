"""The dependency parse of a question, from any parser."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from data_tfrecord import limits
from data_tfrecord.errors import InputError

PARSE_FEATURE = "question_heads"  # in a model's `features`: the model reads the whole parse
USER_PARSER = "supplied"


@dataclass(frozen=True)
class DependencyParse:
    """A validated dependency tree.

    Attributes:
        words: The tokens of the question.
        heads: For each word, the 1-based index of its head, or 0 for a root, as in CoNLL-U.
        relations: For each word, the label of the edge to its head.
        parser: The name of the parser.
    """

    words: tuple[str, ...] = ()
    heads: tuple[int, ...] = ()
    relations: tuple[str, ...] = ()
    parser: str = ""

    def __len__(self) -> int:
        return len(self.words)

    def __post_init__(self) -> None:
        if not len(self) == len(self.heads) == len(self.relations):
            raise InputError(
                f"each word needs a head and a relation, but there are {len(self)} words, "
                f"{len(self.heads)} heads and {len(self.relations)} relations"
            )
        if len(self) > limits.MAX_PARSED_WORDS:
            raise InputError(f"{len(self):,} words in the question: the limit is {limits.MAX_PARSED_WORDS}")
        for number, (word, head) in enumerate(zip(self.words, self.heads, strict=True), 1):
            if not 0 <= head <= len(self) or head == number:
                raise InputError(
                    f"word {number} ({word[:40]!r}) has head {head}: "
                    "expected the 1-based index of another word, or 0 for the root"
                )

    @classmethod
    def from_tokens(cls, tokens: Iterable[tuple[str, int, str]], parser: str) -> Self:
        """Build a parse from `(word, head, relation)` tuples, without punctuation, as in Teney et al."""
        words, heads, relations = tuple(zip(*tokens, strict=True)) or ((), (), ())
        word_count = len(cls(words, heads, relations))  # validates the heads before they are renumbered
        indices = [
            index for index in range(word_count) if relations[index].lower() != "punct" or index + 1 in heads
        ]
        new_heads = {0: 0} | {index + 1: number for number, index in enumerate(indices, 1)}
        return cls(
            tuple(words[index] for index in indices),
            tuple(new_heads[heads[index]] for index in indices),
            tuple(relations[index] for index in indices),
            parser,
        )
