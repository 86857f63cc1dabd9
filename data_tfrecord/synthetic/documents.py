"""Generated forms, invoices and receipts, with questions about their fields."""

from collections import Counter
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

from data_tfrecord.documents import get_field_question
from data_tfrecord.synthetic import document_values as values
from data_tfrecord.synthetic.document_builder import DocumentBuilder, Field

ISSUER_NAMES = (
    "company",
    "company name",
    "vendor",
    "vendor name",
    "supplier",
    "seller",
    "merchant",
    "issuer",
)
STORE_NAMES = ("store", "store name", "name of the shop", "business name")
DATE_NAMES = ("date", "date", "date", "date of issue")

_QUESTION_TEMPLATES = (
    "{}",
    "{}?",
    "What is the {}?",
    "what's the {}",
    "find the {}",
    "which {} is shown?",
    "what is the {} on this document?",
)
_MISSING_FIELD_PROBABILITY = 0.3  # per document


def sample_question(field_name: str, rng: Random) -> str:
    """Return a question that asks for `field_name`, most often in the wording that documents use."""
    if rng.random() < 0.75:
        return get_field_question(field_name)
    return rng.choice(_QUESTION_TEMPLATES).format(field_name.replace("_", " "))


def generate_documents(
    document_count: int, seed: int, extra_words: Sequence[str] = ()
) -> Iterator[dict[str, Any]]:
    """Generate documents in the example format, each with a few of its `fields`.

    About one value in twelve is empty, because the field is blank or is not on the page.

    Args:
        document_count: The number of documents.
        seed: The random seed.
        extra_words: Lower-case words for keys and free text, in addition to the built-in ones.
    """
    for index in range(document_count):
        rng = Random(f"{seed}-{index}")
        builder_class, field_count = rng.choices(
            [(_FormBuilder, 6), (_InvoiceBuilder, 4), (_ReceiptBuilder, 4)], [5, 4, 1]
        )[0]
        builder = builder_class(rng, extra_words)
        builder.build()
        builder.page.add_specks(round(builder.page.ocr_errors.error_rate * rng.uniform(0, 500)))
        fields = _sample_fields(builder, field_count)
        yield {"image_id": f"document-{seed}-{index}", "fields": fields, **builder.page.to_mapping()}


def _sample_fields(builder: DocumentBuilder, field_count: int) -> dict[str, str]:
    """Sample fields by weight, under names that no other field of the page has."""
    rng, sampled_fields = builder.rng, {}
    name_counts = Counter(
        name for field in builder.fields for name in {name.lower() for name in (field.key, *field.names)}
    )
    missing_keys = rng.choice([*builder.FIELD_TYPES, builder.sample_custom_type()]).keys
    if rng.random() < _MISSING_FIELD_PROBABILITY and not any(
        name_counts[key.lower()] for key in missing_keys
    ):
        sampled_fields[missing_keys[0]] = ""
    for field in sorted(builder.fields, key=lambda field: rng.expovariate(field.weight))[:field_count]:
        if names := [name for name in field.names if name_counts[name.lower()] == 1]:
            sampled_fields[rng.choice(names)] = " ".join(
                builder.page.ocr_errors.misread_text(field.value).split()
            )
    return sampled_fields


class _FormBuilder(DocumentBuilder):
    FIELD_TYPES = values.FORM_FIELDS

    def build(self) -> None:
        rng, page = self.rng, self.page
        if rng.random() < 0.15:
            self.add_stamp()
        if rng.random() < 0.6:
            title = Field(
                ["heading", "title of the form"], "", self.values.generate_phrase(2, 4).upper(), 0.3
            )
            self.add_unkeyed_field(title, page.column_count / 2, "center", rng.uniform(1, 1.6))
            page.row += 1
        common_types = rng.sample(self.FIELD_TYPES, len(self.FIELD_TYPES))
        for _ in range(rng.choice([1, 2, 2, 3, 3, 4, 6])):
            if rng.random() < 0.25:
                page.add_text(self.values.generate_phrase(1, 3).upper(), 0)
                page.row += 1.2
            self._add_section(common_types)
            page.row += rng.random()
            if rng.random() < 0.25:
                self.add_paragraph(20)
        if rng.random() < 0.3:
            self.add_stamp()

    def _add_section(self, common_types: list[values.FieldType]) -> None:
        rng, width = self.rng, self.page.column_count
        style = rng.choices(["grid", "run-in", "header", "table"], [12, 3, 2, 1.5])[0]
        if style == "table":
            self.add_table(rng.randint(2, 4), rng.randint(2, 3))
            return
        fields = [
            self.create_field(common_types.pop() if rng.random() < 0.35 else self.sample_custom_type())
            for _ in range(rng.randint(2, 5))
        ]
        if style == "grid":
            self.add_key_values(fields, 0, width, rng.choice([1, 1, 1, 2, 2, 3]))
        elif style == "run-in":
            self.add_run_in_fields(fields)
        else:
            self.add_header_row(fields, 0, width)


class _InvoiceBuilder(DocumentBuilder):
    ERROR_RATES = (0, 0, 0.02, 0.05, 0.08, 0.13)
    FIELD_TYPES = values.INVOICE_FIELDS

    def build(self) -> None:
        rng, page = self.rng, self.page
        if rng.random() < 0.5:
            page.add_text("INVOICE", page.column_count, align="right", scale=rng.uniform(1, 1.6))
        self.add_letterhead(rng.choice(["left", "center"]), ISSUER_NAMES)
        page.row += 1
        fields = self._create_header_fields()
        first_row = page.row
        if rng.random() < 0.7:
            self._add_customer()
        style = rng.choices(["beside", "grid", "header"], [5, 2, 3])[0]
        if fields and style == "beside":
            last_row, page.row = page.row, first_row
            self.add_key_values(fields, page.column_count * 0.56, page.column_count * 0.44, 1)
            page.row = max(page.row, last_row)
        elif fields and style == "grid":
            self.add_key_values(fields, 0, page.column_count, rng.randint(1, min(len(fields), 3)))
        elif fields:
            start = page.column_count * (1 - len(fields) / 5)
            self.add_header_row(fields, start, page.column_count - start)
        page.row += 1
        if rng.random() < 0.35:
            self.add_paragraph(16)
        cents = self.add_items(rng.randint(1, 4), rng.choice([5, 6, 7]), rng.choice([2, 6]))
        page.row += rng.uniform(0, 4)
        self.add_totals(cents, page.column_count * rng.uniform(0.3, 0.65), has_payment=False)
        if rng.random() < 0.4:
            self.add_paragraph(12)
        if rng.random() < 0.2:
            page.add_text(f"{rng.choice(['RECEIVED', 'PAID', 'Approved'])} {self.values.generate('date')}", 9)
            page.row += 1
        if rng.random() < 0.5:
            self.add_stamp()

    def _create_header_fields(self) -> list[Field]:
        """Create the keyed fields. A date or a number without a key is printed at once."""
        rng = self.rng
        number_type, date_type, *other_types = self.FIELD_TYPES
        fields = [self.create_field(field_type) for field_type in rng.sample(other_types, rng.randint(0, 3))]
        for field_type, names, keyed_probability, unkeyed_probability in (
            (number_type, ["invoice number"] * 3 + ["invoice id", "invoice no"], 0.8, 0.4),
            (date_type, [*DATE_NAMES, "invoice date"], 0.6, 0.9),
        ):
            if rng.random() < keyed_probability:
                fields.append(self.create_field(field_type, names=names, weight=5))
            elif rng.random() < unkeyed_probability:
                field = Field(names, "", self.values.generate(field_type.value_type), 5)
                is_left = field_type is date_type and rng.random() < 0.4
                self.add_unkeyed_field(
                    field, 0 if is_left else self.page.column_count * rng.uniform(0.5, 0.8)
                )
        rng.shuffle(fields)
        return fields

    def _add_customer(self) -> None:
        rng, generate = self.rng, self.values.generate
        headings = ["Bill To:", "Sold To", "TO:", "Customer", "Invoice to", f"Attn: {generate('person')}", ""]
        self.page.add_text(rng.choice(headings), 0)
        self.page.row += 1
        self.add_unkeyed_field(
            Field(["customer", "customer name", "buyer", "client"], "", generate("company")), 0
        )
        self.add_unkeyed_field(
            Field(["billing address", "customer address"], "", generate("address"), 0.5), 0
        )


class _ReceiptBuilder(DocumentBuilder):
    COLUMN_RANGE = (32, 48)
    FIELD_TYPES = values.RECEIPT_FIELDS

    def build(self) -> None:
        rng, page = self.rng, self.page
        self.add_letterhead(rng.choice(["left", "center", "center"]), ISSUER_NAMES + STORE_NAMES)
        field_types = rng.sample(self.FIELD_TYPES, rng.randint(1, 3))
        self.add_key_values(
            [self.create_field(field_type) for field_type in field_types], 0, page.column_count, 1
        )
        needs_timestamp = not any(field_type.value_type in ("date", "time") for field_type in field_types)
        is_timestamp_last = rng.random() < 0.4
        if needs_timestamp and not is_timestamp_last:
            self._add_timestamp()
        page.row += rng.random()
        cents = self.add_items(rng.randint(1, 4), 3.6)
        self.add_totals(cents, rng.choice([0, 0, 6]), has_payment=rng.random() < 0.7)
        if needs_timestamp and is_timestamp_last:
            self._add_timestamp()
        if rng.random() < 0.5:
            page.add_text(
                rng.choice(["Thank you", "THANK YOU!", "Please come again"]),
                page.column_count / 2,
                align="center",
            )

    def _add_timestamp(self) -> None:
        date, time = self.values.generate("date"), self.values.generate("time")
        self.page.add_text(f"{date} {time}", 0)
        self.page.row += 1
        self.fields += [Field(DATE_NAMES, "", date), Field(["time"], "", time)]
