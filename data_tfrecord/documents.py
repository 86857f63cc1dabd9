"""A document is an image with named fields. It expands to one question per field."""

from collections.abc import Mapping
from dataclasses import replace

from data_tfrecord.errors import prefix_errors
from data_tfrecord.example import Example


def get_field_question(field_name: str) -> str:
    """Return the question that a field asks: `invoice_number` asks "what is the invoice number?"."""
    return f"what is the {' '.join(field_name.replace('_', ' ').split())}?"


def expand_fields(document: Example, fields: Mapping[str, tuple[str, ...]]) -> list[Example]:
    """Create one example for each field of a document.

    Args:
        document: The layout that the examples share.
        fields: The answers of each field. `("",)` means "not on this page", and `()` means unlabelled.

    Returns:
        The examples in the order of `fields`. Each `question_id` is `"DOCUMENT_ID/FIELD_NAME"`.
    """
    examples = []
    for name, answers in fields.items():
        with prefix_errors(f"{document.source_location}: field {name!r}"):
            examples.append(
                replace(
                    document,
                    question=get_field_question(name),
                    answers=answers,
                    question_id=f"{document.question_id}/{name}",
                    field_name=name,
                )
            )
    return examples
