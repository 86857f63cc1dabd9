"""Sample the shipped model's questions about photos and screens."""

from dataclasses import replace
from itertools import islice
from pathlib import Path
from random import Random
from statistics import mode

from rapidfuzz.distance import Levenshtein

from benchmarks.default_model import augmentation
from data_tfrecord.example import Example, Regions
from data_tfrecord.readers import read_examples
from data_tfrecord.split import is_validation
from data_tfrecord.synthetic.layout_questions import generate_layout_questions

CLOSED_ANSWERS = ("yes", "no")
VALIDATION_FRACTION = 0.06

_ANSWERABLE_COUNT, _UNANSWERABLE_COUNT, _SCREEN_COUNT, _LAYOUT_QUESTION_COUNT = 10000, 700, 700, 2000
_VALIDATION_COUNT = 250
_REMOVAL_PROBABILITY = 0.03
# A misread answer that is this similar is the label. Below the second value, the answer is not on the page.
_MIN_MISREAD_SIMILARITY, _MAX_ABSENT_SIMILARITY = 0.65, 0.4


def sample_scene_questions(data_directory: Path, rng: Random) -> tuple[list[Example], list[Example]]:
    """Return the training and the validation examples."""

    def read_file(name: str) -> list[Example]:
        return list(read_examples([data_directory / name], features=()))

    examples = read_file("textvqa/train.jsonl") + read_file("coco-text-qa/train.jsonl")
    validation = list(filter(_is_validation_image, examples))
    examples += read_file("textvqa/train-extra.jsonl")
    answerable, unanswerable = [], []
    for example in (example for example in examples if not _is_validation_image(example)):
        if _is_answerable(example):
            answerable.append(example)
            continue
        similarity, nearest_text = _find_nearest_text(example)
        if similarity >= _MIN_MISREAD_SIMILARITY:
            answerable.append(replace(example, answers=(nearest_text,)))
        elif similarity < _MAX_ABSENT_SIMILARITY:
            unanswerable.append(replace(example, answers=("",)))
    training = [
        _augment_example(example, rng.choice(answerable), rng)
        for example in augmentation.sample_repeated(answerable, _ANSWERABLE_COUNT, rng)
    ]
    training += augmentation.sample_repeated(unanswerable, _UNANSWERABLE_COUNT, rng)
    # The shipped model does not run the detector, so it must not depend on objects.
    training = [
        replace(example, objects=Regions()) if rng.random() < 0.5 else example for example in training
    ]
    training += augmentation.sample_repeated(read_file("screenqa/train.jsonl"), _SCREEN_COUNT, rng)
    layouts = [
        layout for layout in read_file("coco-text-layouts/layouts.jsonl") if not _is_validation_image(layout)
    ]
    rng.shuffle(layouts)
    training += islice(generate_layout_questions(layouts, seed=0), _LAYOUT_QUESTION_COUNT)
    return training, rng.sample(validation, min(_VALIDATION_COUNT, len(validation)))


def _augment_example(example: Example, other_example: Example, rng: Random) -> Example:
    """Vary the words that are not in an answer, since each example is repeated."""
    if rng.random() < _REMOVAL_PROBABILITY and (answerless := augmentation.remove_answer(example)):
        return answerless
    labelled_words = set(f"{example.question} {' '.join(example.answers)}".lower().split())
    removal_rate = rng.choice([0, 0.15, 0.3])
    indices = {
        index
        for index, text in enumerate(example.ocr.texts)
        if labelled_words.isdisjoint(_split_words(text)) and rng.random() < removal_rate
    }
    example = augmentation.remove_words(example, indices) if _is_answerable(example) else example
    if not example.ocr.boxes.any() and rng.random() < 0.3:
        example = augmentation.add_words(example, other_example.ocr.texts[-rng.randint(1, 3) :], rng)
    return example


def _is_validation_image(example: Example) -> bool:
    return is_validation(example.image_id, VALIDATION_FRACTION)


def _split_words(text: str) -> set[str]:
    return {form for word in text.lower().split() for form in (word, word.strip(".,:;!?'\""))}


def _is_answerable(example: Example) -> bool:
    words = _split_words(" ".join(example.ocr.texts))
    return any(answer in CLOSED_ANSWERS or set(answer.lower().split()) <= words for answer in example.answers)


def _find_nearest_text(example: Example) -> tuple[float, str]:
    """Return the run of up to three words that is most similar to the most frequent answer."""
    answer, texts = mode(example.answers).lower(), example.ocr.texts
    runs = (" ".join(texts[start : start + length]) for start in range(len(texts)) for length in (1, 2, 3))
    return max(
        ((Levenshtein.normalized_similarity(answer, run.lower()), run) for run in runs), default=(0, "")
    )
