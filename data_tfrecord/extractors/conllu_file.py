"""Dependency parses that an external parser wrote in the CoNLL-U format."""

from pathlib import Path

from data_tfrecord.dependency_parse import USER_PARSER, DependencyParse
from data_tfrecord.errors import InputError, convert_parse_errors, prefix_errors, require_extra
from data_tfrecord.example import Example
from data_tfrecord.storage.text_files import decode_text


class ParseFile:
    """The parses of a CoNLL-U file, indexed by sentence text, ignoring case and whitespace.

    `sent_id` is not used: parsers assign their own numbers, which could equal another question's id.

    Args:
        path: The CoNLL-U file.

    Raises:
        InputError: If the file is malformed or a sentence has no heads.
    """

    def __init__(self, path: Path) -> None:
        with require_extra("graph-vqa"):
            import conllu

        self._path = path
        self._parses: dict[str, DependencyParse] = {}
        lines = decode_text(path.read_bytes(), path).splitlines()
        try:
            sentences = conllu.parse("\n".join(lines))
        except conllu.exceptions.ParseException as error:
            raise InputError(f"{path}: invalid CoNLL-U: {error}") from None
        for sentence_number, sentence in enumerate(sentences, 1):
            with (
                prefix_errors(f"{path}: sentence {sentence_number}"),
                convert_parse_errors("a CoNLL-U sentence with heads"),
            ):
                # Multiword ranges and empty nodes have tuples as ids.
                words = [token for token in sentence if isinstance(token["id"], int)]
                text = sentence.metadata.get("text") or "".join(word["form"] for word in words)
                tokens = ((word["form"], word["head"], word["deprel"]) for word in words)
                self._parses[_normalize_text(text)] = DependencyParse.from_tokens(tokens, USER_PARSER)

    def get_parse(self, example: Example) -> DependencyParse:
        """Return the parse of `example.question`, or raise `InputError` if the file has none."""
        if (key := _normalize_text(example.question)) not in self._parses:
            raise InputError(f"{self._path} has no sentence with the text {example.question[:80]!r}")
        return self._parses[key]


def _normalize_text(text: str) -> str:
    return "".join(text.casefold().split())
