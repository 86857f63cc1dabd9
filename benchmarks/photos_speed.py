"""Measure the OCR's word recall and the CPU time per image, on a directory of ICDAR 2015 images.

Each img_N.jpg must have its annotation, gt_img_N.txt, in the same directory.

    python -m benchmarks.photos_speed DIRECTORY [--detector]
"""

import argparse
import re
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from data_tfrecord.readers import read_examples

ILLEGIBLE_TEXT = "###"


def read_reference_words(image_path: Path) -> list[str]:
    """Return the legible words of an image's annotation, whose lines contain 8 coordinates and a word."""
    lines = image_path.with_name(f"gt_{image_path.stem}.txt").read_text(encoding="utf-8-sig").splitlines()
    return [word for line in lines if line and (word := line.split(",", 8)[8]) != ILLEGIBLE_TEXT]


def count_normalized_words(words: Iterable[str]) -> Counter[str]:
    """Count `words` after lowercasing them and stripping leading and trailing punctuation."""
    return Counter(re.sub(r"^\W+|\W+$", "", word.lower()) for word in words)


def main() -> None:
    """Run OCR on the directory's images, and print the CPU time per image and the word recall."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument(
        "--detector", action="store_true", help="also compute objects and appearance features"
    )
    arguments = parser.parse_args()
    image_paths = sorted(arguments.directory.glob("*.jpg"))
    features = ["ocr_appearance", "object_appearance"] if arguments.detector else []

    example_stream = read_examples(image_paths, features=features)
    examples = [next(example_stream)]  # loads the models
    start_time = time.process_time()
    examples += example_stream
    print(f"CPU seconds per image: {(time.process_time() - start_time) / (len(examples) - 1):.2f}")

    references = [read_reference_words(path) for path in image_paths]
    word_count = sum(map(len, references))
    for name, count_words in (
        ("exact", Counter),
        ("ignoring case and outer punctuation", count_normalized_words),
    ):
        match_count = sum(
            (count_words(words) & count_words(example.ocr.texts)).total()
            for words, example in zip(references, examples, strict=True)
        )
        print(f"recall, {name}: {match_count} of {word_count} ({match_count / word_count:.1%})")


if __name__ == "__main__":
    main()
