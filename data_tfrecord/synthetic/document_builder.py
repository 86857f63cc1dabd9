"""The blocks that generated documents are made of: letterheads, keys with values, tables and paragraphs."""

import textwrap
from collections.abc import Sequence
from random import Random
from typing import NamedTuple, get_args

from data_tfrecord.synthetic import document_values as values
from data_tfrecord.synthetic.document_values import FieldType, ValueGenerator, ValueType
from data_tfrecord.synthetic.ocr_errors import OcrErrorModel
from data_tfrecord.synthetic.page_layout import ALIGNMENT_FRACTIONS, Alignment, PageLayout

TOTAL_NAMES = ("total", "total", "total", "total amount", "amount due", "grand total", "amount to pay")

_BLANK_VALUE_PROBABILITY = 0.06
_CUSTOM_VALUE_TYPES: Sequence[ValueType] = (*get_args(ValueType), "text", "text", "text", "text", "measure")
_CELL_VALUE_TYPES: Sequence[ValueType] = ("code", "count", "measure", "measure", "date", "amount", "text")


class Field(NamedTuple):
    """A value on a page.

    Attributes:
        names: The synonyms that a question may use.
        key: The printed key, or the empty string.
        value: The printed value, before OCR errors. It is empty if the field was left blank.
        weight: The relative probability that a question asks for the field.
    """

    names: Sequence[str]
    key: str
    value: str
    weight: float = 1


class DocumentBuilder:
    """The base class of a kind of document. Each `add_` method prints a block and records its fields."""

    COLUMN_RANGE = (70, 110)
    ERROR_RATES: Sequence[float] = (0, 0, 0, 0.01, 0.03)
    FIELD_TYPES: Sequence[FieldType]

    def __init__(self, rng: Random, extra_words: Sequence[str]) -> None:
        self.rng, self.values = rng, ValueGenerator(rng, extra_words)
        ocr_errors = OcrErrorModel(rng, rng.choice(self.ERROR_RATES))
        self.page = PageLayout(rng, rng.randint(*self.COLUMN_RANGE), ocr_errors)
        self.fields: list[Field] = []
        self._format_key = rng.choice([str.upper, str.upper, str.title, str.title, str.capitalize])
        self._key_suffix = rng.choice([":", ":", ":", " :", "", "", ""])

    def build(self) -> None:
        """Print the document."""
        raise NotImplementedError

    def sample_custom_type(self, value_types: Sequence[ValueType] = _CUSTOM_VALUE_TYPES) -> FieldType:
        """Sample a field whose key is made of random words. Some share a word with an earlier key."""
        rng = self.rng
        words = self.values.generate_phrase(1, rng.choice([1, 2, 2, 3, 4])).split()
        earlier_words = [word for field in self.fields[-4:] for word in field.key.lower().split()[:2]]
        if earlier_words and rng.random() < 0.25:
            words.insert(rng.choice([0, len(words)]), rng.choice(earlier_words))
        key = " ".join(words)
        if rng.random() < 0.1:
            key = self.values.generate_sentence(3, 8).lower().rstrip(".")
        suffixes = [" no.", " name", " date", " #", "(s)", " code", f" ({self.values.generate_phrase(1, 2)})"]
        return FieldType(rng.choice(value_types), (key + rng.choice([""] * 18 + suffixes),))

    def create_field(
        self, field_type: FieldType, value: str | None = None, names: Sequence[str] = (), weight: float = 1
    ) -> Field:
        """Record a field that the caller prints. Its `value` is generated unless it is given."""
        key = self._format_key(self.rng.choice(field_type.keys))
        if self.rng.random() < _BLANK_VALUE_PROBABILITY:
            value = ""
        elif value is None:
            value = self.values.generate(field_type.value_type)
        self.fields.append(Field([*names, field_type.keys[0], key], key, value, weight))
        return self.fields[-1]

    def add_unkeyed_field(
        self, field: Field, column: float, align: Alignment = "left", scale: float = 1
    ) -> None:
        """Print a value on lines of its own."""
        self.fields.append(field)
        self.page.add_text(field.value, column, align=align, scale=scale)
        self.page.row += len(field.value.splitlines())

    def add_letterhead(self, align: Alignment, names: Sequence[str]) -> None:
        """Print the issuer, which questions call by one of `names`, with its address and phone number."""
        rng = self.rng
        column = self.page.column_count / 2 if align == "center" else 0
        company = self.values.generate("company")
        company = rng.choice([company, company.upper()])
        self.add_unkeyed_field(Field(names, "", company), column, align, rng.uniform(1, 1.5))
        if rng.random() < 0.75:
            address_names = ["address", f"{rng.choice(names)} address"]
            self.add_unkeyed_field(Field(address_names, "", self.values.generate("address")), column, align)
        if rng.random() < 0.5:
            key, phone = rng.choice(["Tel:", "Phone", "Tel.", "Ph:", ""]), self.values.generate("phone")
            self.fields.append(Field(["phone number", "telephone", "phone"], key, phone, 0.5))
            self.page.add_text(f"{key} {phone}".strip(), column, align=align)
            self.page.row += 1

    def add_key_values(
        self, fields: Sequence[Field], start: float, width: float, columns_per_row: int
    ) -> None:
        """Print each value after its key, at a tab stop, at the right edge, or below or above its key."""
        rng, page, cell_width = self.rng, self.page, width / columns_per_row
        style = rng.choices(["inline", "tab", "right", "below", "above"], [10, 9, 2, 5, 0.7])[0]
        key_width = min(max(len(field.key) for field in fields), cell_width / 2) + rng.randint(3, 12)
        row_gap, is_numbered = rng.choice([0, 0, 0.5, 1]), rng.random() < 0.08
        # A typewriter or a pen does not hit the printed line exactly.
        value_offset = rng.choice([0, 0, rng.uniform(-0.35, 0.1)])
        for first_index in range(0, len(fields), columns_per_row):
            row_count = 1
            for index, field in enumerate(fields[first_index : first_index + columns_per_row]):
                left, number = start + index * cell_width, f"{first_index + index + 1}. " * is_numbered
                max_key_width = key_width - 2 if style == "tab" else cell_width - 3
                key_lines = _wrap_text(number + field.key + self._key_suffix, max_key_width)
                indent = key_width if style == "tab" else len(key_lines[-1]) + rng.choice([1, 1, 2, 4, 8])
                is_stacked = style in ("below", "above") or cell_width - indent < 13
                indent = rng.choice([0, 0, 3]) if is_stacked else indent
                lines = _wrap_text(field.value, cell_width - indent - 2)
                key_row = max(len(lines), 1) if style == "above" else 0
                value_row = 0 if style == "above" else len(key_lines) - 1 + is_stacked
                page.add_text("\n".join(key_lines), left, key_row)
                if style == "right" and not is_stacked:
                    page.add_text("\n".join(lines), left + cell_width - 3, value_row, align="right")
                else:
                    page.add_text(
                        "\n".join(lines), left + indent, value_row + value_offset * (not is_stacked)
                    )
                row_count = max(row_count, key_row + len(key_lines), value_row + len(lines))
            page.row += row_count + row_gap

    def add_run_in_fields(self, fields: Sequence[Field]) -> None:
        """Print keys and values one after another, as on a line with blanks to fill in."""
        rng, page, column = self.rng, self.page, 0
        for field in fields:
            key, value = field.key + self._key_suffix, " ".join(field.value.split())
            if column and column + len(key) + len(value) > page.column_count:
                page.row, column = page.row + rng.choice([1, 1.5]), 0
            page.add_text(key, column)
            column += len(key) + rng.randint(1, 4)
            lines = _wrap_text(value, page.column_count - column)
            page.add_text("\n".join(lines), column)
            page.row += max(len(lines) - 1, 0)
            column += len(value) + rng.randint(3, 12)
        page.row += 1

    def add_header_row(self, fields: Sequence[Field], start: float, width: float) -> None:
        """Print the keys as column headings, and the values as the only row of that table."""
        align, cell_width = self._sample_cell_alignment(), width / len(fields)
        self._add_table_row([field.key for field in fields], start, cell_width, align)
        self._add_table_row([field.value for field in fields], start, cell_width, align)

    def add_table(self, column_count: int, row_count: int) -> None:
        """Print a table whose cells a question names by their column heading and their row's first cell."""
        rng, align = self.rng, self._sample_cell_alignment()
        cell_width = self.page.column_count / (column_count + 1)
        columns = [self.sample_custom_type(_CELL_VALUE_TYPES) for _ in range(column_count)]
        headings = [self._format_key(" ".join(column.keys[0].split()[:2])) for column in columns]
        first_heading = self._format_key(rng.choice(["", "item", "name", self.values.generate_phrase(1, 1)]))
        self._add_table_row([first_heading, *headings], 0, cell_width, align)
        for _ in range(row_count):
            label = self.values.generate_phrase(1, 2).title()
            cells = [self.values.generate(column.value_type) for column in columns]
            self._add_table_row([label, *cells], 0, cell_width, align)
            for heading, cell in zip(headings, cells, strict=True):
                names = [f"{heading.lower()} {word} {label}" for word in ("of", "for")] + [
                    f"{label} {heading}"
                ]
                self.fields.append(Field(names, "", cell, 0.4))

    def add_items(self, item_count: int, max_exponent: float, max_name_length: int = 2) -> int:
        """Print a table of line items, and return their sum in cents."""
        rng, page = self.rng, self.page
        right, has_quantity, total_cents = page.column_count, rng.random() < 0.5, 0
        if rng.random() < 0.6:
            page.add_text(self._format_key(rng.choice(["item", "description", "product"])), 0)
            page.add_text(self._format_key("qty") * has_quantity, right * 0.68)
            page.add_text(self._format_key(rng.choice(["amount", "price", "total"])), right, align="right")
            page.row += 1
        for _ in range(item_count):
            name = self.values.generate_phrase(1, max_name_length).title()
            quantity, cents = str(rng.randint(1, 12)), self.values.generate_cents(max_exponent)
            details = [self.values.generate("date"), f"#{self.values.generate('code')}", "", ""]
            lines = _wrap_text(f"{name} {rng.choice(details) * (max_name_length > 2)}", right * 0.62)
            page.add_text("\n".join(lines), 0)
            amount_row = rng.choice([0, len(lines) - 1])
            page.add_text(quantity * has_quantity, right * 0.68, amount_row)
            page.add_text(self.values.format_amount(cents), right, amount_row, align="right")
            names = [f"price of {name}", f"amount for {name.lower()}", f"cost of {name}", name.lower()]
            self.fields.append(Field(names, name, self.values.format_amount(cents), 0.7 / item_count))
            if has_quantity:
                self.fields.append(Field([f"quantity of {name}"], "", quantity, 0.4 / item_count))
            page.row += len(lines)
            total_cents += cents
        return total_cents

    def add_totals(self, cents: int, start: float, *, has_payment: bool) -> None:
        """Print the adjustments to `cents` and the total. Without a payment, the total may lack its key."""
        rng = self.rng
        adjustments = [
            (field_type, amount)
            for field_type, amount, probability in (
                (values.DISCOUNT, -cents // 10, 0.15),
                (values.SHIPPING, cents // 7, 0.15),
                (values.TAX, cents // 12, 0.45),
            )
            if rng.random() < probability
        ]
        total = cents + sum(amount for _, amount in adjustments)
        total_type = values.TOTAL if has_payment or rng.random() < 0.6 else values.INVOICE_TOTAL
        rows = [(values.SUBTOTAL, cents)] * (rng.random() < (0.8 if adjustments else 0.15))
        rows += [*adjustments, (total_type, total)]
        if has_payment:
            cash = (total // 1000 + rng.randint(1, 3)) * 1000
            rows += [(values.CASH, cash), (values.CHANGE, cash - total)]
        currency = rng.choice(["", "", "", "$", "$", "$", "$ ", "$   ", "€", "£", "EUR ", "USD "])
        has_sum_keys = has_payment or rng.random() < 0.75
        for field_type, amount in rows:
            names, weight = (TOTAL_NAMES, 6) if field_type is total_type else ((), 0.7)
            field = self.create_field(field_type, self.values.format_amount(abs(amount)), names, weight)
            if has_sum_keys or field_type not in (values.SUBTOTAL, total_type):
                self.page.add_text(field.key + self._key_suffix, start)
            else:
                self.fields[-1] = field._replace(names=names or field_type.keys[:1])
            self.page.add_text(field.value and currency + field.value, self.page.column_count, align="right")
            self.page.row += 1

    def add_paragraph(self, max_word_count: int) -> None:
        """Print running text, which may repeat a word of a key, or contain a date, a code or an amount."""
        rng = self.rng
        words = self.values.generate_sentence(2, max_word_count).split()
        distractors = [self.values.generate(value_type) for value_type in ("date", "code", "amount")]
        distractors += [word for field in self.fields[-3:] for word in field.key.lower().split()[:1]]
        words.insert(rng.randint(1, len(words)), rng.choice([rng.choice(distractors), ""]))
        lines = _wrap_text(" ".join(words), self.page.column_count)
        self.page.add_text("\n".join(lines), 0)
        self.page.row += len(lines) + rng.random()

    def add_stamp(self) -> None:
        """Print the page number, fax header or archive number that a copy of a document acquires."""
        rng, page = self.rng, self.page
        fax_header = "   ".join(self.values.generate(value_type) for value_type in ("time", "phone", "code"))
        archive_number = str(rng.randrange(10**7, 10**10))
        text = rng.choice([f"Page 1 of {rng.randint(1, 4)}", fax_header, archive_number, archive_number])
        page.add_text(text, rng.uniform(0, page.column_count - len(text)), scale=rng.uniform(0.7, 1.4))
        page.row += 1.5

    def _sample_cell_alignment(self) -> Alignment:
        alignments: list[Alignment] = ["left", "center", "center", "right"]
        return self.rng.choice(alignments)

    def _add_table_row(self, cells: Sequence[str], start: float, cell_width: float, align: Alignment) -> None:
        offset = (cell_width - 3) * ALIGNMENT_FRACTIONS[align]
        cell_lines = [_wrap_text(cell, cell_width - 3) for cell in cells]
        for index, lines in enumerate(cell_lines):
            self.page.add_text("\n".join(lines), start + index * cell_width + offset, align=align)
        self.page.row += max(map(len, cell_lines)) + self.rng.choice([0, 0.3, 0.6])


def _wrap_text(text: str, width: float) -> list[str]:
    return [
        wrapped_line
        for line in text.splitlines()
        for wrapped_line in textwrap.wrap(
            line, max(int(width), 11), break_long_words=False, break_on_hyphens=False
        )
    ]
