"""Answer normalization that reproduces the official TextVQA and VQA evaluators, including their bugs."""

import re
from functools import lru_cache

_PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
_PERIOD = re.compile(r"\.(?!\d)")
_MAX_REMOVED_PERIODS = 32  # The evaluators pass re.UNICODE, which is 32, as the count.
_THOUSANDS_SEPARATOR = re.compile(r"\d,\d")
_ARTICLES = frozenset(("a", "an", "the"))
_NUMBER_WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_CONTRACTIONS = """
    ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't haven't
    he'd he'd've he's how'd how'll how's isn't it'd it'd've it'll ma'am mightn't mightn't've might've
    mustn't must've needn't not've o'clock oughtn't 'ow's'at shan't she'd've should've shouldn't
    shouldn't've somebody'd've somebody'll somebody's someone'd someone'd've someone'll someone's
    something'd something'd've something'll that's there'd there'd've there're there's they'd they'd've
    they'll they're they've 'twas wasn't we'd've we've weren't what'll what're what's what've when's
    where'd where's where've who'd who'd've who'll who's who've why'll why're why's won't would've
    wouldn't wouldn't've y'all y'all'll y'all'd've you'd you'd've you'll you're you've
""".split()  # noqa: SIM905

# A contraction is restored if a single apostrophe is missing. The evaluators invert the entry somebody'd.
_REPLACEMENTS = {
    **{
        word[:index] + word[index + 1 :]: word
        for word in _CONTRACTIONS
        for index, character in enumerate(word)
        if character == "'"
    },
    "somebody'd": "somebodyd",
    "none": "0",
    **{word: str(number) for number, word in enumerate(_NUMBER_WORDS)},
}


@lru_cache(maxsize=1 << 16)
def normalize_textvqa(answer: str) -> str:
    """Apply the TextVQA evaluator's tokenization, and then `normalize_vqa`."""
    return normalize_vqa(answer.lower().replace(",", "").replace("?", "").replace("'s", " 's"))


def replace_line_breaks(answer: str) -> str:
    """Replace newlines and tabs with spaces, and strip surrounding whitespace."""
    return answer.replace("\n", " ").replace("\t", " ").strip()


def normalize_vqa(answer: str) -> str:
    """Lowercase `answer`, remove punctuation and articles, and canonicalize numbers and contractions."""
    text = replace_line_breaks(answer).lower()
    translation_table = {
        ord(mark): ""
        if f"{mark} " in text or f" {mark}" in text or _THOUSANDS_SEPARATOR.search(text)
        else " "
        for mark in _PUNCTUATION
        if mark in text
    }
    text = _PERIOD.sub("", text.translate(translation_table), _MAX_REMOVED_PERIODS)
    return " ".join(_REPLACEMENTS.get(word, word) for word in text.split() if word not in _ARTICLES)
