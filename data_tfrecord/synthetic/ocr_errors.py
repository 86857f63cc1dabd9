"""The errors that an OCR engine makes on a poor scan."""

import re
from random import Random

_CONFUSION_SETS = (
    "0OoDQC",
    "1lIi|!",
    "5S$",
    "8B3&",
    "6Gb",
    "2Z?",
    "4A*",
    "7?T",
    "ceo",
    "nmhu",
    "rtf",
    "EFC",
    ".,",
)
_CONFUSIONS = {character: group for group in _CONFUSION_SETS for character in group}
_SPECK_CHARACTERS = "iiIllrt1jf.,'-~_|*■•«»^:;!/\\aAsMvwJ479"
_WORD = re.compile(r"[^\s$€£]+")


class OcrErrorModel:
    """Misreads words. A word is always misread in the same way, so that a label can follow its page.

    Args:
        rng: The source of randomness.
        error_rate: The mean fraction of characters that are substituted or followed by a space.
    """

    def __init__(self, rng: Random, error_rate: float) -> None:
        self._rng, self.error_rate = rng, error_rate
        self._readings: dict[str, str] = {}

    def misread_text(self, text: str) -> str:
        """Return `text` as the engine reads it."""
        return _WORD.sub(
            lambda match: self._readings.setdefault(match[0], self._misread_word(match[0])), text
        )

    def generate_speck(self) -> str:
        """Generate the text that the engine reads in a stain, a rule or handwriting."""
        return "".join(self._rng.choices(_SPECK_CHARACTERS, k=self._rng.choice([1, 1, 1, 2, 2, 3, 5])))

    def _misread_word(self, word: str) -> str:
        rng = self._rng
        # Errors cluster in the words that are small or faint.
        error_rate = self.error_rate * rng.choice([0, 0, 0.5, 1, 3.5])
        characters = []
        for character in word:
            if rng.random() >= error_rate:
                characters.append(character)
            elif rng.random() < 0.15:
                characters.append(f"{character} ")
            else:
                characters.append(rng.choice(_CONFUSIONS.get(character, _SPECK_CHARACTERS)))
        return "".join(characters).strip()
