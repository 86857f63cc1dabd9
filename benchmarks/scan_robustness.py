"""Measure the decrease in a model's ANLS when scans are rotated, skewed or embedded in a PDF.

DOCUMENTS is a JSON Lines file whose rows have `image` and `fields`. The words of each variant are written to
OUTPUT_DIRECTORY and reused by later runs. Without --model, nothing is scored.

    python -m benchmarks.scan_robustness DOCUMENTS OUTPUT_DIRECTORY --model default
"""

import argparse
import io
import json
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

from PIL import Image

from data_tfrecord.example import Example, ImageSource
from data_tfrecord.extractors.image_decoding import load_image
from data_tfrecord.extractors.image_features import ImageFeatureExtractor
from data_tfrecord.readers import read_examples
from data_tfrecord.storage import atomic
from ssgn_tf.metrics.scores import compute_anls

# The values are the suffixes of the output filenames.
ORIGINAL, ROTATED, SKEWED, PDF = "scans", "turned", "tilted", "pdf"
VARIANTS = (ORIGINAL, ROTATED, SKEWED, PDF)
ROTATIONS = (90, 180, 270)
SKEW_ANGLES = (-4, 3, -2, 1, 4, -3, 2, -1)


def transform_scan(image_path: Path, variant: str, row_index: int) -> Path | bytes:
    """Return one of the `VARIANTS` of a scan. `row_index` selects the angle. Pixels are stored as JPEG."""
    if variant == ORIGINAL:
        return image_path
    image = load_image(image_path)
    if variant == ROTATED:
        image = image.rotate(-ROTATIONS[row_index % len(ROTATIONS)], expand=True)
    elif variant == SKEWED:
        angle = SKEW_ANGLES[row_index % len(SKEW_ANGLES)]
        image = image.rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
    image.save(buffer := io.BytesIO(), "PDF" if variant == PDF else "JPEG", quality=95, resolution=200)
    return buffer.getvalue()


def write_variant(documents_path: Path, variant: str, output_path: Path) -> None:
    """Write the rows of `documents_path` with the size and the words of each scan in place of `image`."""
    extractor = ImageFeatureExtractor()
    rows = [json.loads(line) for line in documents_path.read_text(encoding="utf-8").splitlines()]
    cpu_times, rotation_counts = [], Counter[int]()
    for row_index, row in enumerate(rows):
        source = transform_scan(documents_path.parent / row.pop("image"), variant, row_index)
        start_time = time.process_time()
        example = extractor.extract(Example(image=ImageSource(source)), read_words=True, detect_objects=False)
        cpu_times.append(time.process_time() - start_time)
        rotation_counts[example.rotation] += 1
        boxes = example.ocr.boxes.astype(float).round(2).tolist()
        words = [{"text": text, "box": box} for text, box in zip(example.ocr.texts, boxes, strict=True)]
        row |= {"width": example.width, "height": example.height, "ocr": words}
    atomic.write_text(output_path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
    print(f"{variant}: {fmean(cpu_times):.2f} CPU seconds per scan; rotations {dict(rotation_counts)}")


def measure_anls(model: str, paths: Iterable[Path]) -> list[float]:
    """Return the mean ANLS of `model` on each of `paths`."""
    from ssgn_tf.pipeline import load_pipeline

    mean_scores = []
    with load_pipeline(model) as pipeline:
        for path in paths:
            examples = list(read_examples(path, ["question", "answers"], pipeline.features))
            pairs = zip(pipeline.answer_examples(examples), examples, strict=True)
            mean_scores.append(
                fmean(compute_anls(answer.answer, example.answers) for answer, example in pairs)
            )
    return mean_scores


def main() -> None:
    """Write the missing variant files, and print the ANLS on each variant if --model is set."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("documents", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--model", help="a run, a .keras file, an export or `default`")
    parser.add_argument("--variants", nargs="*", choices=VARIANTS[1:], default=VARIANTS[1:])
    arguments = parser.parse_args()
    prefix = arguments.documents.stem.removesuffix(f"-{ORIGINAL}")
    paths = {
        variant: arguments.output_directory / f"{prefix}-{variant}.jsonl"
        for variant in (ORIGINAL, *arguments.variants)
    }
    for variant, path in paths.items():
        if not path.exists():
            write_variant(arguments.documents, variant, path)
    if arguments.model:
        scores = dict(zip(paths, measure_anls(arguments.model, paths.values()), strict=True))
        for variant, score in scores.items():
            print(f"{variant}: ANLS {score:.3f} ({score - scores[ORIGINAL]:+.3f})")


if __name__ == "__main__":
    main()
