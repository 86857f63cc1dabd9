"""The input and output vocabularies of an SSGN model."""

import pydantic

SPECIAL_WORDS = ("<pad>", "<s>", "</s>", "<unk>")  # M4C's order
PAD, START, END, UNKNOWN = range(len(SPECIAL_WORDS))


class SSGNVocabulary(pydantic.BaseModel, frozen=True):
    """The word lists that size a model's embedding tables.

    Attributes:
        word_pieces: The text encoder's input vocabulary.
        answer_words: The words that the decoder can produce without copying.
        lower_case: Whether the tokenizer lower-cases its input.
    """

    word_pieces: tuple[str, ...]
    answer_words: tuple[str, ...]
    lower_case: bool = True

    @property
    def output_tokens(self) -> tuple[str, ...]:
        """The decoder's vocabulary, indexed by id: `SPECIAL_WORDS`, then `answer_words`."""
        return SPECIAL_WORDS + self.answer_words
