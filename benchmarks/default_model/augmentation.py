"""Random transformations of labelled pages: cropping, OCR noise, and removal or addition of words."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import cycle, islice
from random import Random

import numpy as np

from data_tfrecord.example import Example, Regions
from data_tfrecord.label_alignment import align_label

Word = tuple[str, Sequence[float]]

_OCR_CONFUSIONS = dict(zip("OoIlSBGEecamnrtuhi", "00l158CFcaonmtrvbl", strict=True))
_MIN_SUBSTRING_LENGTH = 3


def split_words(example: Example) -> Example:
    """Split each OCR line into words, with boxes in proportion to their characters."""
    words: list[Word] = []
    for line, (left, top, right, bottom) in zip(example.ocr.texts, example.ocr.boxes.tolist(), strict=True):
        character_width, offset = (right - left) / max(len(line), 1), 0
        for word in line.split():
            start = line.index(word, offset)
            offset = start + len(word)
            words.append(
                (word, [left + start * character_width, top, left + offset * character_width, bottom])
            )
    return _replace_words(example, words)


def find_answer_words(example: Example, answer: str) -> set[int]:
    """Return the indices of the words in every occurrence of `answer`, including those that contain it."""
    texts = example.ocr.texts
    indices = set()
    if len(answer) >= _MIN_SUBSTRING_LENGTH:
        indices = {index for index, text in enumerate(texts) if answer.casefold() in text.casefold()}
    while remaining_indices := [index for index in range(len(texts)) if index not in indices]:
        alignment = align_label(answer, [(texts[index], False) for index in remaining_indices])
        if alignment.status == "unaligned":
            break
        indices.update(remaining_indices[index] for index in alignment.indices)
    return indices


def remove_answer(example: Example) -> Example | None:
    """Return `example` without the words of its answers and with an empty label, or None if it has none."""
    answers = {answer for answer in example.answers if answer.strip()}
    indices = set[int]().union(*(find_answer_words(example, answer) for answer in answers))
    if not indices:
        return None
    return replace(remove_words(example, indices), answers=("",))


def remove_words(example: Example, indices: Collection[int]) -> Example:
    """Return `example` without the words at `indices`."""
    words = [word for index, word in enumerate(_get_words(example)) if index not in indices]
    return _replace_words(example, words)


def add_words(example: Example, texts: Sequence[str], rng: Random) -> Example:
    """Add `texts` without boxes, before or after the words of `example`."""
    words, new_words = _get_words(example), [(text, [0.0] * 4) for text in texts]
    return _replace_words(example, rng.choice([[*words, *new_words], [*new_words, *words]]))


def sample_crop(example: Example, answer_indices: Iterable[int], word_count: int, rng: Random) -> set[int]:
    """Return the indices outside a horizontal band of about `word_count` words around `answer_indices`."""
    boxes = example.ocr.boxes
    if len(boxes) <= word_count:
        return set()
    centers = (boxes[:, 1] + boxes[:, 3]) / 2
    sorted_centers = np.sort(centers)
    ranks = np.searchsorted(sorted_centers, centers[sorted(answer_indices)])
    # Of an answer that recurs far apart, keep one occurrence and the words that follow it.
    first_rank = int(ranks.min() if np.ptp(ranks) < word_count / 2 else rng.choice(ranks.tolist()))
    last_rank = int(ranks[ranks < first_rank + word_count / 2].max())
    start = max(min(first_rank - int(word_count * rng.uniform(0.2, 0.7)), len(boxes) - word_count), 0)
    stop = min(max(start + word_count, last_rank + 5), len(boxes)) - 1
    margin = np.median(boxes[:, 3] - boxes[:, 1]) / 2
    is_outside = (centers < sorted_centers[start] - margin) | (centers > sorted_centers[stop] + margin)
    return set(np.flatnonzero(is_outside).tolist())


def add_ocr_noise(example: Example, rng: Random) -> Example:
    """Randomly substitute letters, delete spaces, and convert upper case to title case."""
    letter_error_rate, space_error_rate = rng.choice([0, 0.01, 0.03]), rng.choice([0, 0.05, 0.15])
    is_title_case = rng.random() < 0.3
    words: list[Word] = []
    for text, box in _get_words(example):
        text = "".join(
            _OCR_CONFUSIONS.get(character, character) if rng.random() < letter_error_rate else character
            for character in (text.title() if is_title_case and text.isupper() else text)
        )
        if (
            words
            and _is_adjacent(words[-1][1], box)
            and rng.random() < space_error_rate * (1 + 3 * words[-1][0].endswith(":"))
        ):
            previous_text, previous_box = words.pop()
            text, box = previous_text + text, [previous_box[0], box[1], max(box[2], previous_box[2]), box[3]]
        words.append((text, box))
    return _replace_words(example, words)


def _is_adjacent(left_box: Sequence[float], right_box: Sequence[float]) -> bool:
    height = left_box[3] - left_box[1]
    return abs(right_box[0] - left_box[2]) < height and abs(right_box[1] - left_box[1]) < height / 2


def _get_words(example: Example) -> list[Word]:
    return list(zip(example.ocr.texts, example.ocr.boxes.tolist(), strict=True))


def _replace_words(example: Example, words: Sequence[Word]) -> Example:
    boxes = np.array([box for _, box in words], np.float32).reshape(-1, 4)
    return replace(example, ocr=Regions(tuple(text for text, _ in words), boxes))


def sample_repeated[T](items: Sequence[T], count: int, rng: Random) -> list[T]:
    """Sample `count` of `items`, so that their numbers of repetitions differ by at most one."""
    return list(islice(cycle(rng.sample(items, len(items))), count))
