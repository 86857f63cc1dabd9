"""The boundaries inside a word at which an answer may start or end, such as in `Total:12.50`.

Pages and answers are split by the same rules. Each rule reads only the two parts that it separates, so a
run of consecutive parts splits into the same parts in isolation. Full-width forms split like their
ASCII equivalents.
"""

# ruff: noqa: RUF001  # The patterns list full-width characters on purpose.

import tensorflow as tf

PART_SEPARATOR = "\x1f"  # the ASCII unit separator, which counts as whitespace
WHITESPACE_CODES = tuple(code for code in range(0x3001) if chr(code).isspace())

_WHITESPACE = "".join(rf"\x{{{code:x}}}" for code in WHITESPACE_CODES)
WHITESPACE_PATTERN = f"[{_WHITESPACE}]+"

_MARK = r"[\pM\x{ff9e}\x{ff9f}]"
CJK_PATTERN = rf"[\p{{Han}}\p{{Hiragana}}\p{{Katakana}}ーｰ、。「」『』【】《》]{_MARK}*"

_DIGIT, _COLON, _DECIMAL_MARK, _DATE_MARK = r"\p{Nd}", "[:：]", "[.,．，]", "[-/.－／．]"
_ALPHANUMERIC = r"[\pL\pN]"
_VALUE_START = r"[\pL\pN\p{Sc}(（#＃+＋\-－]"
_AMOUNT = rf"{_DIGIT}+{_DECIMAL_MARK}{_DIGIT}{{2}}"
_DATE_START = rf"{_DIGIT}{{1,4}}{_DATE_MARK}(?:{_DIGIT}{{1,2}}|\pL{{3}}){_DATE_MARK}"
_DATE = rf"{_DATE_START}(?:(?:19|20|１９|２０){_DIGIT}{{2}}|{_DIGIT}{{2}})"
_TIME = rf"{_DIGIT}{{1,2}}{_COLON}{_DIGIT}{{2}}"

# The patterns to the left and to the right of each kind of boundary.
_BOUNDARIES = (
    (rf"(?:^|\P{{Nd}}){_COLON}", _VALUE_START),  # Total: 12.50, but not 12:30 or https://
    (rf"{_DIGIT}{_COLON}", r"[\pL\p{Sc}]"),
    (r"(?:^|\P{Nd})[,，]", _ALPHANUMERIC),  # Bahru, Johor, but not 1,250
    (rf"{_DIGIT}[,，]", r"\pL"),
    ("[#＃=＝;；]", _ALPHANUMERIC),
    ("[)）]", _ALPHANUMERIC),
    (r"[\pL\pN.．]", rf"[(（]{_ALPHANUMERIC}{{2}}"),  # Ltd (1234), but not item(s)
    (r"\pL{2}[.．]", _DIGIT),  # No. 53
    (r"\p{Sc}", rf"[-－]?{_DIGIT}"),
    (_DIGIT, r"[\p{Sc}\p{Hangul}]"),
    (_DATE + "[,，]?", _TIME),
    (_DATE, rf"[-－]{_TIME}|\pL"),
    (r"\pL", rf"{_AMOUNT}|{_DATE}|{_TIME}"),  # RM 9.00, but not A1047
    (_AMOUNT + f"{_DIGIT}?", r"\pL"),
)


def mark_part_boundaries(texts: tf.Tensor) -> tf.Tensor:
    """Insert `PART_SEPARATOR` between the parts of each word in `texts`, which may have any shape."""
    texts = tf.strings.regex_replace(texts, PART_SEPARATOR, " ")
    texts = tf.strings.regex_replace(texts, CJK_PATTERN, rf"{PART_SEPARATOR}\0{PART_SEPARATOR}")
    for left, right in _BOUNDARIES:
        # Matches cannot overlap, so the second pass finds the boundaries next to those of the first.
        for _ in range(2):
            texts = tf.strings.regex_replace(texts, f"({left})({right})", rf"\1{PART_SEPARATOR}\2")
    return texts
