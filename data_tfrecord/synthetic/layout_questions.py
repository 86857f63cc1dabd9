"""Generated questions about word positions, for pre-training on unlabelled layouts."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from data_tfrecord.example import Example, Regions

MAX_QUESTIONS_PER_LAYOUT = 3
_MAX_ANSWER_WORDS = 6
_MAX_ANCHOR_WORDS = 4  # The words of a layout that neighbor and line questions refer to.
_MIN_HEIGHT_RATIO = 1.25  # The height of the largest word over that of the second largest.
_MAX_GAP_RATIO = 1.5  # The gap to a word's neighbor over the word's height.

type _QuestionAnswer = tuple[str, str]


class _Region(NamedTuple):
    text: str
    left: float
    top: float
    right: float
    bottom: float

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def center(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def contains_center(self, other: _Region) -> bool:
        x, y = other.center
        return self.left <= x <= self.right and self.top <= y <= self.bottom

    def compute_gaps(self, other: _Region) -> dict[str, float]:
        """Return `{direction: gap}` if `other` is in this region's row or column, and otherwise `{}`."""
        (x, y), (other_x, other_y) = self.center, other.center
        if 2 * abs(other_y - y) < min(self.height, other.height):
            return (
                {"right of": other.left - self.right} if other_x > x else {"left of": self.left - other.right}
            )
        if other.left < self.right and self.left < other.right:
            return {"below": other.top - self.bottom} if other_y > y else {"above": self.top - other.bottom}
        return {}


def generate_layout_questions(layouts: Iterable[Example], seed: int) -> Iterator[Example]:
    """Generate up to `MAX_QUESTIONS_PER_LAYOUT` questions of different types for each image.

    Args:
        layouts: Examples with words and boxes. Only the first example of each `image_id` is used.
        seed: The random seed.

    Yields:
        Copies of the layouts, numbered from 1, with a question and an answer made of the layout's words.
    """
    question_ids, image_ids = count(1), set()
    for layout in layouts:
        if layout.image_id in image_ids:
            continue
        image_ids.add(layout.image_id)
        for question, answer in _sample_questions(layout, random.Random(f"{seed}/{layout.image_id}")):
            yield replace(layout, question=question, answers=(answer,), question_id=next(question_ids))


def _sample_questions(layout: Example, rng: random.Random) -> list[_QuestionAnswer]:
    words = _select_regions_with_boxes(layout.ocr)
    text_counts = Counter(word.text.casefold() for word in words)
    unique_words = [word for word in words if text_counts[word.text.casefold()] == 1]
    anchors = rng.sample(unique_words, min(len(unique_words), _MAX_ANCHOR_WORDS))
    words_by_label = _group_words_by_label(words, _select_regions_with_boxes(layout.objects))
    generators = [
        _generate_object_text_questions(words_by_label),
        _generate_object_number_questions(words_by_label),
        _generate_largest_word_questions(words, words_by_label),
        _generate_neighbor_questions(anchors, words),
        _generate_line_questions(anchors, words),
    ]
    pairs_by_type = [
        [(question, answer) for question, answer in generator if len(answer.split()) <= _MAX_ANSWER_WORDS]
        for generator in generators
    ]
    candidates = [rng.choice(pairs) for pairs in pairs_by_type if pairs]
    return rng.sample(candidates, min(len(candidates), MAX_QUESTIONS_PER_LAYOUT))


def _select_regions_with_boxes(regions: Regions) -> list[_Region]:
    entries = zip(regions.texts, regions.boxes.tolist(), strict=True)
    return [_Region(text, *box) for text, box in entries if any(box) and text.strip()]


def _group_words_by_label(words: list[_Region], objects: list[_Region]) -> dict[str, list[_Region]]:
    """Map each label to the words on its objects. A single-word layout has only trivial questions."""
    objects_by_label = defaultdict(list)
    for region in objects:
        objects_by_label[region.text].append(region)
    words_by_label = {
        label: [word for word in words if any(region.contains_center(word) for region in regions)]
        for label, regions in objects_by_label.items()
    }
    return {label: group for label, group in words_by_label.items() if group and len(words) > 1}


def _generate_object_text_questions(words_by_label: dict[str, list[_Region]]) -> Iterator[_QuestionAnswer]:
    for label, words in words_by_label.items():
        if len(words) <= _MAX_ANSWER_WORDS and len({word.text for word in words}) == len(words):
            words_in_reading_order = sorted(
                words,
                key=lambda word: sum(
                    "left of" in word.compute_gaps(other) or other.center[1] <= word.top for other in words
                ),
            )
            for template in ("what is written on the {}?", "what does the {} say?"):
                yield template.format(label), " ".join(word.text for word in words_in_reading_order)


def _generate_object_number_questions(words_by_label: dict[str, list[_Region]]) -> Iterator[_QuestionAnswer]:
    for label, words in words_by_label.items():
        if len(numbers := {word.text for word in words if word.text.isdecimal()}) == 1:
            (number,) = numbers
            for template in ("what number is on the {}?", "what is the number of the {}?"):
                yield template.format(label), number


def _generate_largest_word_questions(
    words: list[_Region], words_by_label: dict[str, list[_Region]]
) -> Iterator[_QuestionAnswer]:
    words_by_suffix = {"": words} | {f" on the {label}": group for label, group in words_by_label.items()}
    for suffix, group in words_by_suffix.items():
        ranked_words = sorted(group, key=lambda word: -word.height)
        if len(ranked_words) > 1 and ranked_words[0].height > _MIN_HEIGHT_RATIO * ranked_words[1].height:
            yield f"what is the largest word{suffix}?", ranked_words[0].text


def _find_neighbor(word: _Region, direction: str, words: list[_Region]) -> _Region | None:
    """Return the nearest word in `direction`, or None if it is too distant or ambiguous."""
    candidates = sorted(
        (gap, other)
        for other in words
        if other != word
        and (gap := word.compute_gaps(other).get(direction)) is not None
        and gap < _MAX_GAP_RATIO * word.height
    )
    has_tie = len(candidates) > 1 and candidates[1][0] - candidates[0][0] < word.height / 2
    if direction in ("above", "below") and has_tie:
        return None  # Two words of the adjacent line overlap this word horizontally.
    return candidates[0][1] if candidates else None


def _generate_neighbor_questions(anchors: list[_Region], words: list[_Region]) -> Iterator[_QuestionAnswer]:
    for anchor in anchors:
        for direction in ("right of", "left of", "below", "above"):
            if neighbor := _find_neighbor(anchor, direction, words):
                yield f"what is {direction} {anchor.text}?", neighbor.text


def _generate_line_questions(anchors: list[_Region], words: list[_Region]) -> Iterator[_QuestionAnswer]:
    for anchor in anchors:
        line = [anchor]
        while len(line) <= _MAX_ANSWER_WORDS and (neighbor := _find_neighbor(line[0], "left of", words)):
            line.insert(0, neighbor)
        while len(line) <= _MAX_ANSWER_WORDS and (neighbor := _find_neighbor(line[-1], "right of", words)):
            line.append(neighbor)
        if len(line) > 1:
            yield f"what does the line with {anchor.text} say?", " ".join(word.text for word in line)
