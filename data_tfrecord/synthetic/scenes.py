"""Generated street scenes whose questions can be answered only from the layout.

The words are sampled at random and shuffled, so neither their spelling nor their order predicts an answer.
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

LABELS = ("bus", "truck", "sign", "door", "bottle", "shirt", "poster", "van", "box", "banner", "book", "wall")
WORDS = """
    OPEN SALE EXIT STOP CAFE HOTEL PIZZA MARKET Express Central North South Bakery Fresh Royal Garden
    Station Metro Coffee Books Museum Harbour Bridge Airport Taxi Police Dairy Motors Cinema Library
    Pharmacy Parking 24h No.7 9.500,00 $4.99 12:30 A-113 1984 50% Müller Café O'Neill's
""".split()  # noqa: SIM905
WIDTH, HEIGHT = 960, 640
_COLUMN_COUNT, _ROW_COUNT = 3, 2

Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class _SceneObject:
    label: str
    box: Box
    lines: list[list[tuple[str, Box]]]  # Lines from top to bottom; words from left to right.

    @property
    def text(self) -> str:
        return " ".join(word for line in self.lines for word, _ in line)


def scenes(count: int, seed: int) -> Iterator[dict[str, Any]]:
    """Generate scenes, each with a single question.

    Args:
        count: The number of scenes.
        seed: The random seed. A scene depends only on the seed and its index.

    Yields:
        Rows in the JSON Lines example format.
    """
    for question_id in range(1, count + 1):
        rng = random.Random(f"{seed}/{question_id}")
        objects = _generate_objects(rng)
        words = [word for scene_object in objects for line in scene_object.lines for word in line]
        questions_by_type = [pairs for pairs in _generate_questions(objects, rng) if pairs]
        question, answer = rng.choice(rng.choice(questions_by_type))
        yield {
            "question_id": question_id,
            "question": question,
            "answers": [answer],
            "image_id": f"scene-{seed}-{question_id}",
            "width": WIDTH,
            "height": HEIGHT,
            "ocr": [{"text": text, "box": _round_box(box)} for text, box in rng.sample(words, len(words))],
            "objects": [
                {"label": scene_object.label, "box": _round_box(scene_object.box)} for scene_object in objects
            ],
        }


def _generate_objects(rng: random.Random) -> list[_SceneObject]:
    object_count = rng.randint(2, 4)
    cell_width, cell_height = WIDTH / _COLUMN_COUNT, HEIGHT / _ROW_COUNT
    words = iter(rng.sample(WORDS, len(WORDS)))
    labels = rng.sample(LABELS, object_count)
    cell_indices = rng.sample(range(_COLUMN_COUNT * _ROW_COUNT), object_count)
    objects = []
    for label, cell_index in zip(labels, cell_indices, strict=True):
        width, height = rng.uniform(0.65, 0.9) * cell_width, rng.uniform(0.4, 0.7) * cell_height
        left = cell_index % _COLUMN_COUNT * cell_width + rng.uniform(0, cell_width - width)
        top = cell_index // _COLUMN_COUNT * cell_height + rng.uniform(0, cell_height - height)
        word_counts = rng.choice([[1], [2], [1, 1], [1, 1], [2], [3], [1, 1, 1]])
        line_spacing = rng.uniform(0.22, 0.3) * height
        text_top = top + rng.uniform(0.05, 0.95) * (height - line_spacing * len(word_counts))
        lines = []
        for line_index, word_count in enumerate(word_counts):
            word_spacing = rng.uniform(0.26, 0.31) * width
            x, y = left + (width - word_spacing * word_count) / 2, text_top + line_index * line_spacing
            boxes = [
                (x + index * word_spacing, y, x + (index + 0.9) * word_spacing, y + 0.8 * line_spacing)
                for index in range(word_count)
            ]
            lines.append([(next(words), box) for box in boxes])
        objects.append(_SceneObject(label, (left, top, left + width, top + height), lines))
    return objects


def _generate_questions(objects: list[_SceneObject], rng: random.Random) -> list[list[tuple[str, str]]]:
    """Return the (question, answer) pairs of each question type. Text questions have twice the weight."""
    text_questions, vertical_questions, horizontal_questions, label_questions = [], [], [], []
    for scene_object in objects:
        template = rng.choice(["what is written on the {}?", "what does the {} say?"])
        text_questions.append((template.format(scene_object.label), scene_object.text))
        for upper_line, lower_line in pairwise(scene_object.lines):
            vertical_questions += [
                (f"what is below {upper_line[0][0]}?", lower_line[0][0]),
                (f"what is above {lower_line[0][0]}?", upper_line[0][0]),
            ]
        for line in scene_object.lines:
            label_questions += [(f"what is {word} written on?", scene_object.label) for word, _ in line]
            for (left_word, _), (right_word, _) in pairwise(line):
                horizontal_questions += [
                    (f"what is right of {left_word}?", right_word),
                    (f"what is left of {right_word}?", left_word),
                ]
    return [text_questions, text_questions, vertical_questions, horizontal_questions, label_questions]


def _round_box(box: Box) -> list[float]:
    return [round(coordinate, 1) for coordinate in box]
