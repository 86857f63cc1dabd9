"""Random field values for generated documents, and the printed keys that introduce them."""

import calendar
import string
from collections.abc import Sequence
from random import Random
from typing import Literal, NamedTuple

ValueType = Literal[
    "amount",
    "date",
    "time",
    "code",
    "count",
    "measure",
    "choice",
    "phone",
    "email",
    "person",
    "people",
    "company",
    "address",
    "text",
    "sentence",
]


class FieldType(NamedTuple):
    """A common field: its value type, and its printed keys, of which the first is its usual name."""

    value_type: ValueType
    keys: tuple[str, ...]


def _parse_field_types(table: str) -> tuple[FieldType, ...]:
    rows = (line.strip().split(": ") for line in table.strip().splitlines())
    return tuple(FieldType(value_type, tuple(keys.split("|"))) for value_type, keys in rows)  # type: ignore[arg-type]


INVOICE_FIELDS = _parse_field_types("""
    code: invoice number|Invoice No.|Invoice #|Inv. No|Invoice|Invoice ID|Bill No.|Our Invoice No.|Number|No.\
|Invoice No|Inv #|Invoice Nr.
    date: invoice date|Date|Date of Issue|Issued|Inv. Date|Billing Date|Dated|Issue Date
    date: due date|Payment Due|Due|Pay By|Due By|Date Due
    code: order number|Order No.|P.O. Number|PO #|Purchase Order|Your Order No.|Order #
    code: account number|Account No.|Acct #|Account|Customer No.|Client No.|Customer ID
    text: payment terms|Terms|Conditions
    person: salesperson|Sales Rep|Sold By|Account Executive
    date: delivery date|Ship Date|Date Shipped|Delivered
    code: tax id|VAT No.|Tax No.|GST Reg No|Federal ID
    code: reference|Ref|Reference No.|Job No.|Our Ref.
""")
RECEIPT_FIELDS = _parse_field_types("""
    code: receipt number|Receipt No.|Receipt #|Receipt|Bill No|Check #|Slip No.|Doc No.|Trans #|No.
    date: date|Date|Dated|Sale Date
    time: time|Time
    person: cashier|Served By|Server|Operator|Staff
    count: table number|Table|Table No.|Tbl
    code: terminal|Till|POS|Register
""")
FORM_FIELDS = _parse_field_types("""
    person: name|Full Name|Applicant|Employee Name|Patient|Contact|Customer Name
    person: sender|From|Sent By|Submitted By|Prepared By|Requested By|Author
    person: recipient|To|Attention|Attn|Deliver To
    person: approver|Approved By|Signed|Authorized By|Manager|Supervisor
    company: company|Company Name|Employer|Organization|Firm|Supplier|Agency
    address: address|Mailing Address|Street Address|Location|Home Address
    phone: phone number|Phone|Tel|Telephone|Tel. No.|Mobile|Contact No.
    phone: fax number|Fax|Fax No.|Facsimile
    email: email|E-mail|Email Address
    date: date|Date|Dated|Today's Date
    date: date of birth|DOB|Birth Date|Born
    date: start date|Effective Date|Valid From|Begin Date|Date Started
    date: expiry date|Expires|Exp|Valid Until|Best Before|Use By|End Date
    people: copies|CC|cc|Distribution|Attendees|Copies To
    text: subject|Re|Regarding|Title|Topic
    sentence: description|Details|Remarks|Comments|Notes|Purpose
    text: department|Dept.|Division|Unit|Section
    text: product|Product Name|Item|Brand|Model
    code: serial number|S/N|Serial No.|Serial
    code: batch number|Lot|Lot No.|Batch
    code: tracking number|Tracking #|Waybill No.|Shipment ID
    code: policy number|Policy No.|Member ID|Case No.|File No.|Project No.
    count: quantity|Qty|No. of Units|Count|Pieces
    count: page count|Pages|No. of Pages|Number of Pages
    count: weight|Net Weight|Net Wt.|Gross Weight
    amount: price|Cost|Fee|Amount|Unit Price|Budget
    time: time|Arrival Time|Departure|Start Time
""")
SUBTOTAL, DISCOUNT, SHIPPING, TAX, TOTAL, INVOICE_TOTAL, CASH, CHANGE = _parse_field_types("""
    amount: subtotal|Sub Total|Sub-Total|Net Amount|Total Before Tax|Net
    amount: discount|Disc.|Savings|Less Discount
    amount: shipping|Freight|Delivery|Postage|Shipping & Handling
    amount: tax|Sales Tax|VAT|GST|Tax 8%|VAT 20%
    amount: total|Total|Total|Total Amount|Grand Total|Amount Due|Total Due|Balance Due|Amount Payable|To Pay
    amount: total|Invoice Total|Total Amount Due|Please Pay|Pay This Amount|Total Charges\
|Balance|Amount|Totals
    amount: cash|Cash Tendered|Tendered|Paid
    amount: change|Change Due|Cash Back
""")

_BUILT_IN_WORDS = """
    account action annual area basic blue bread bridge cable care central chair check chicken city class clean
    coffee color control copy cover design direct east energy field filter final fresh garden general glass
    green group health hill house juice lake large level light line market medium metal milk model monthly
    north office orange paper park plan power print program project quality repair report research review
    rice river road salad sample service small source south special standard steel study supply support
    system table tea test travel type unit valley water west white window
""".split()  # noqa: SIM905
_SYLLABLES = """
    al an ar ba ber ca da del en er fo gan har in ja ker la len li ma mi mor na ni os pe ra ri ro sa son ta
    ter ton vi wel
""".split()  # noqa: SIM905
_COMPANY_SUFFIXES = (
    "Inc.",
    "Ltd",
    "LLC",
    "& Co.",
    "Corporation",
    "GmbH",
    "Company",
    "Associates",
    "Cafe",
    "Market",
    "Store",
    "Restaurant",
    "Services",
    "",
)
_STREET_TYPES = ("Street", "St.", "Road", "Rd", "Avenue", "Ave.", "Lane", "Drive", "Blvd")
_CODE_PATTERNS = (
    "####",
    "#####",
    "######",
    "########",
    "@####",
    "@@-####",
    "@@@-#####",
    "##-####",
    "###-###-##",
    "####/##",
    "@#@###",
    "INV-####",
    "@@######",
    "###",
    "####",
    "#####",
    "##-###-@",
    "####-#",
    "@ #####",
    "@#####",
)
_PHONE_PATTERNS = ("(###) ###-####", "###-###-####", "0## #### ####", "+## ### ######", "###.###.####")
_UNITS = ("mm", "cm", "g", "mg", "kg", "lbs.", "ml", "%", "days", "weeks", "hrs", "pcs", "°C", "", "", "")
_CHOICES = (
    "Yes",
    "No",
    "N/A",
    "None",
    "NA",
    "X",
    "TBD",
    "Same",
    "Pending",
    "See attached",
    "All",
    "OK",
    "ASAP",
)
_FUNCTION_WORDS = "the of and to for in with a on is be will as by this are from at".split()  # noqa: SIM905
_DATE_FORMATS = (
    *(
        "{d:02}/{m:02}/{y}",
        "{m}/{d}/{yy:02}",
        "{m:02}/{d:02}/{yy:02}",
        "{y}-{m:02}-{d:02}",
        "{d:02}.{m:02}.{y}",
    ),
    *("{m:02}-{d:02}-{yy:02}", "{month} {d}, {y}", "{month} {d}, {y}", "{d} {month} {y}", "{mon} {d}, {y}"),
    *("{d:02} {mon} {y}", "{d:02}-{mon}-{yy:02}", "{mon}. {d}, {y}"),
    *("{m}/{d}/{yy:02}", "{m}-{d}-{yy:02}", "{month} {d},{y}", "{mon} {d} {y}", "{m:02} {d:02} {yy:02}"),
)


class ValueGenerator:
    """Generates the values of one document, with one format for amounts and for most dates.

    Args:
        rng: The source of randomness.
        extra_words: Words to use in addition to the built-in ones.
    """

    def __init__(self, rng: Random, extra_words: Sequence[str] = ()) -> None:
        self._rng, self._extra_words = rng, extra_words
        self._date_format = rng.choice(_DATE_FORMATS)
        self._has_decimal_comma = rng.random() < 0.15
        self._thousands_separator = rng.choice([",", ",", ""])

    def generate(self, value_type: ValueType) -> str:
        """Generate a value. An address has a line break, and a list of people may have some."""
        rng = self._rng
        match value_type:
            case "amount":
                return self.format_amount(self.generate_cents())
            case "date":
                year, month = rng.randint(1970, 2030), rng.randint(1, 12)
                names = {"month": calendar.month_name[month], "mon": calendar.month_abbr[month]}
                date_format = self._date_format if rng.random() < 0.75 else rng.choice(_DATE_FORMATS)
                date = date_format.format(d=rng.randint(1, 28), m=month, y=year, yy=year % 100, **names)
                return date.upper() if rng.random() < 0.15 else date
            case "time":
                suffix = rng.choice(["", "", f":{rng.randint(0, 59):02}", " AM", " PM"])
                return f"{rng.randint(1, 12 if 'M' in suffix else 23):02}:{rng.randint(0, 59):02}{suffix}"
            case "code":
                return self._fill_pattern(rng.choice(_CODE_PATTERNS))
            case "count":
                return str(int(10 ** rng.uniform(0, 3))) + rng.choice([""] * 8 + ["%", " kg"])
            case "measure":
                number = f"{10 ** rng.uniform(-1, 3.5):,.{rng.choice([0, 0, 1, 1, 2, 3])}f}"
                tolerance = rng.choice([""] * 8 + [f" - {rng.randint(2, 99)}", f" ± {rng.random():.1f}"])
                return f"{rng.choice([''] * 9 + ['$'])}{number}{tolerance} {rng.choice(_UNITS)}".strip()
            case "choice":
                return rng.choice(_CHOICES)
            case "people":
                separator = rng.choice([", ", "\n", "\n"])
                return separator.join(self.generate("person") for _ in range(rng.randint(1, 3)))
            case "sentence":
                sentence = self.generate_sentence(4, 20)
                return sentence.upper() if rng.random() < 0.15 else sentence
            case "phone":
                return self._fill_pattern(rng.choice(_PHONE_PATTERNS))
            case "email":
                return f"{self._generate_name()}@{self._generate_name()}.example".lower()
            case "person":
                initials = self._fill_pattern(rng.choice(["@.", "@. @.", "Dr. @."]))
                first_name = rng.choice([initials, self._generate_name(), self._generate_name()])
                return f"{first_name} {self._generate_name()}"
            case "company":
                name = rng.choice([self._generate_name(), self.generate_phrase(1, 2).title()])
                return " ".join(
                    f"{name} {self.generate_phrase(0, 1).title()} {rng.choice(_COMPANY_SUFFIXES)}".split()
                )
            case "address":
                street = (
                    f"{rng.randint(1, 999)} {self.generate_phrase(1, 2).title()} {rng.choice(_STREET_TYPES)}"
                )
                postal_code = self._fill_pattern(rng.choice([", @@ #####", " #####", " @@# #@@", ""]))
                return f"{street}{rng.choice(['', ','])}\n{self._generate_name()}{postal_code}"
            case "text":
                phrase = self.generate_phrase(1, rng.choice([2, 3, 5, 9]))
                phrase += rng.choice([""] * 9 + [f" {self.generate('count')}", f" ({self.generate('code')})"])
                return rng.choice([phrase.title(), phrase.capitalize(), phrase.upper()])

    def generate_sentence(self, min_word_count: int, max_word_count: int) -> str:
        """Generate running text, in which some words are function words."""
        rng = self._rng
        words = self.generate_phrase(min_word_count, max_word_count).split()
        words[:-1] = [rng.choice(_FUNCTION_WORDS) if rng.random() < 0.35 else word for word in words[:-1]]
        return " ".join(words).capitalize() + rng.choice([".", ".", ""])

    def generate_phrase(self, min_word_count: int, max_word_count: int) -> str:
        """Generate lower-case words, separated by spaces."""
        rng = self._rng
        return " ".join(
            rng.choice(self._extra_words if self._extra_words and rng.random() < 0.7 else _BUILT_IN_WORDS)
            for _ in range(rng.randint(min_word_count, max_word_count))
        )

    def generate_cents(self, max_exponent: float = 5.5) -> int:
        """Generate an amount in cents, log-uniformly up to `10 ** max_exponent`."""
        step = self._rng.choice([1, 10, 50, 100])
        return int(10 ** self._rng.uniform(2, max_exponent)) // step * step

    def format_amount(self, cents: int) -> str:
        """Format an amount without a currency symbol."""
        text = f"{cents / 100:{self._thousands_separator}.2f}"
        return text.translate(str.maketrans(",.", ".,")) if self._has_decimal_comma else text

    def _generate_name(self) -> str:
        return "".join(self._rng.choices(_SYLLABLES, k=self._rng.choice([2, 2, 3]))).title()

    def _fill_pattern(self, pattern: str) -> str:
        alphabets = {"#": string.digits, "@": string.ascii_uppercase}
        return "".join(self._rng.choice(alphabets.get(character, character)) for character in pattern)
