"""Graph VQA's vocabulary."""

import pydantic


class GraphVQAVocabulary(pydantic.BaseModel, frozen=True):
    """The lower-cased terms of the training data.

    Attributes:
        words: The question words.
        relations: The dependency relations.
        attributes: The words of the object labels.
        answers: The classifier's classes.
        parser: The name of the parser that parsed the training questions.
    """

    words: tuple[str, ...]
    relations: tuple[str, ...]
    attributes: tuple[str, ...]
    answers: tuple[str, ...]
    parser: str
