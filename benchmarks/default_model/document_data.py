"""Sample the shipped model's questions about documents. Each sampled page has several questions."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from benchmarks.default_model import augmentation
from benchmarks.default_model.scene_data import VALIDATION_FRACTION
from data_tfrecord.documents import get_field_question
from data_tfrecord.example import Example
from data_tfrecord.fields import from_mapping
from data_tfrecord.split import is_validation
from data_tfrecord.synthetic import documents
from data_tfrecord.synthetic.document_builder import TOTAL_NAMES

_MAX_FIELDS_PER_PAGE = 6
_MAX_ANSWER_WORDS = 30
_MAX_VALIDATION_PAGE_WORDS = 350
_PAGE_REMOVAL_PROBABILITY, _VALIDATION_REMOVAL_PROBABILITY = 0.35, 0.09
_FIELD_SYNONYMS = {
    "company": documents.ISSUER_NAMES + documents.STORE_NAMES,
    "date": documents.DATE_NAMES,
    "total": TOTAL_NAMES,
    "address": ("store address", "company address"),
    "service": ("service charge",),
    "item_count": ("number of items", "total quantity"),
    "cash": ("cash paid", "cash tendered"),
    "contract_num": ("contract number", "order number"),
    "advertiser": ("advertiser name", "client"),
    "flight_from": ("start date", "flight start date"),
    "flight_to": ("end date", "flight end date"),
    "gross_amount": ("gross total", "total amount", "total"),
}
# CORD labels every amount that is printed, and its receipts have their headers blurred out.
_CORD_OPTIONAL_FIELDS = "subtotal tax cash change discount service date address company".split()  # noqa: SIM905


@dataclass(frozen=True)
class DocumentSource:
    """How much to sample from a file of documents, and the word counts to crop to, for speed."""

    path: str
    training_page_count: int
    validation_question_count: int
    crop_word_counts: Sequence[int]


DOCUMENT_SOURCES = (
    DocumentSource("sroie/train.jsonl", 1100, 100, (60, 150, 250, 250)),
    DocumentSource("cord/train.jsonl", 1300, 100, (120,)),
    DocumentSource("naf/train.jsonl", 600, 60, (60, 90, 140)),
    DocumentSource("ad-invoices/train.jsonl", 400, 25, (70, 100, 160)),
)


class Document(NamedTuple):
    """A page, split into words, with the value of each field."""

    page: Example
    fields: Mapping[str, str]


def read_documents(path: Path) -> tuple[list[Document], list[Document]]:
    """Return the training and the validation documents. CORD also gives absent fields and item prices."""
    splits: tuple[list[Document], list[Document]] = ([], [])
    with path.open(encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            fields = {
                name: value
                for name, value in row["fields"].items()
                if len(value.split()) <= _MAX_ANSWER_WORDS
            }
            if "items" in row:
                rng = Random(row["image_id"])
                fields.setdefault(rng.choice(_CORD_OPTIONAL_FIELDS), "")
                if (item := rng.choice(row["items"] or [{}])).get("name") and item.get("price"):
                    fields[f"price of {item['name']}"] = item["price"]
            # A vendor's receipts share a layout, so they are assigned to the same split.
            group_id = fields.get("company") or fields.get("advertiser") or row["image_id"]
            document = Document(augmentation.split_words(_parse_page(row)), fields)
            splits[is_validation(group_id, VALIDATION_FRACTION)].append(document)
    return splits


def sample_training_pages(
    source_documents: Sequence[Document], source: DocumentSource, rng: Random
) -> Iterator[list[Example]]:
    """Yield the questions of each sampled page. The page is cropped, and may lose the value of a field."""
    for page, fields in augmentation.sample_repeated(source_documents, source.training_page_count, rng):
        word_indices = {
            name: augmentation.find_answer_words(page, value) for name, value in fields.items() if value
        }
        if not (printed_names := [name for name, indices in word_indices.items() if indices]):
            continue
        anchor_indices = word_indices[rng.choice(printed_names)]
        removed_indices = augmentation.sample_crop(
            page, anchor_indices, rng.choice(source.crop_word_counts), rng
        )
        labels: dict[str, str] = {name: "" for name, value in fields.items() if not value}
        if rng.random() < _PAGE_REMOVAL_PROBABILITY:
            removed_name = rng.choice(printed_names)
            removed_indices |= word_indices[removed_name]
            labels[removed_name] = ""
        labels |= {
            name: fields[name] for name in printed_names if removed_indices.isdisjoint(word_indices[name])
        }
        page = augmentation.remove_words(page, removed_indices)
        names = rng.sample(list(labels), min(len(labels), _MAX_FIELDS_PER_PAGE))
        yield _create_questions(page, {_sample_synonym(name, rng): labels[name] for name in names}, 0.5, rng)


def sample_validation_questions(
    source_documents: Sequence[Document], source: DocumentSource, rng: Random
) -> Iterator[Example]:
    """Yield questions about whole pages, a few of which lack their answer."""
    examples = [
        replace(page, question=get_field_question(name), answers=(value,))
        for page, fields in source_documents
        if len(page.ocr) <= _MAX_VALIDATION_PAGE_WORDS
        for name, value in fields.items()
    ]
    for example in rng.sample(examples, min(source.validation_question_count, len(examples))):
        yield (
            rng.random() < _VALIDATION_REMOVAL_PROBABILITY and augmentation.remove_answer(example)
        ) or example


def generate_pages(page_count: int, seed: int, extra_words: Sequence[str]) -> Iterator[list[Example]]:
    """Yield the questions of each generated page."""
    rng = Random(seed)
    for row in documents.generate_documents(page_count, seed, extra_words):
        yield _create_questions(_parse_page(row), row["fields"], 0.25, rng)


def _parse_page(row: Mapping[str, Any]) -> Example:
    return from_mapping({key: row[key] for key in ("image_id", "width", "height", "ocr")})


def _sample_synonym(name: str, rng: Random) -> str:
    return rng.choice(_FIELD_SYNONYMS[name]) if name in _FIELD_SYNONYMS and rng.random() < 0.4 else name


def _create_questions(
    page: Example, fields: Mapping[str, str], noise_probability: float, rng: Random
) -> list[Example]:
    page = augmentation.add_ocr_noise(page, rng) if rng.random() < noise_probability else page
    return [
        replace(page, question=documents.sample_question(name, rng), answers=(value,))
        for name, value in fields.items()
    ]
