"""Write the training and validation records of the shipped model, from `train` splits and generated pages.

python -m benchmarks.default_model.build_data DATA_DIRECTORY OUTPUT_DIRECTORY
"""

from collections import Counter
from dataclasses import replace
from itertools import chain
from pathlib import Path
from random import Random

import typer

from benchmarks.default_model import document_data, scene_data
from data_tfrecord.records import write_records

_GENERATED_PAGE_COUNT, _GENERATED_VALIDATION_PAGE_COUNT = 5600, 20


def build_data(data_directory: Path, output_directory: Path) -> None:
    """Write the records `train` and `validation` under `output_directory`."""
    rng = Random(0)
    scene_examples, validation = scene_data.sample_scene_questions(data_directory, rng)
    pages = [[example] for example in scene_examples]
    word_counts = Counter(word for example in scene_examples for word in example.question.split())
    for source in document_data.DOCUMENT_SOURCES:
        training_documents, validation_documents = document_data.read_documents(data_directory / source.path)
        for document in training_documents:
            word_counts.update({text.lower() for text in document.page.ocr.texts})
        source_pages = list(document_data.sample_training_pages(training_documents, source, rng))
        print(f"{source.path}: {sum(map(len, source_pages)):,} questions")
        pages += source_pages
        validation += document_data.sample_validation_questions(validation_documents, source, rng)
    extra_words = sorted(
        word
        for word, count in word_counts.items()
        if count >= 3 and len(word) > 2 and word.isalpha() and word.islower()
    )
    pages += document_data.generate_pages(_GENERATED_PAGE_COUNT, 0, extra_words)
    validation += chain(*document_data.generate_pages(_GENERATED_VALIDATION_PAGE_COUNT, 1, extra_words))
    rng.shuffle(pages)
    # Training batches questions by image_id, so each variant of a page needs its own.
    training = [
        replace(example, image_id=f"{example.image_id}/{index}")
        for index, examples in enumerate(pages)
        for example in examples
    ]
    # The sources contain a few duplicate pages under different ids.
    training_layouts = {example.layout_key for example in training}
    validation = [example for example in validation if example.layout_key not in training_layouts]
    for name, examples in (("train", training), ("validation", validation)):
        renumbered = (replace(example, question_id=index) for index, example in enumerate(examples))
        print(f"{name}: {len(write_records(renumbered, output_directory / name)):,} examples")
    closed_answers = "".join(f"{word}\n" for word in scene_data.CLOSED_ANSWERS)
    (output_directory / "closed_answers.txt").write_text(closed_answers)


if __name__ == "__main__":
    typer.run(build_data)
