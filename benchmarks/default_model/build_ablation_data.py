"""Write the small data sets of the graph ablation in docs/research.md.

python -m benchmarks.default_model.build_ablation_data DATA_DIRECTORY DEFAULT_DATA_DIRECTORY OUTPUT_DIRECTORY
"""

from itertools import islice
from pathlib import Path

import typer

from data_tfrecord.readers import read_examples
from data_tfrecord.records import Records, write_records

_TRAINING_COUNT, _VALIDATION_COUNT = 2400, 50
_FORM_QUESTION_STRIDE = 4


def build_ablation_data(data_directory: Path, default_data_directory: Path, output_directory: Path) -> None:
    """Write `train` and `validation` from the shipped model's records with boxes, and `forms` from FUNSD."""
    for name, count in (("train", _TRAINING_COUNT), ("validation", _VALIDATION_COUNT)):
        examples = Records(default_data_directory / name).examples()
        examples_with_boxes = (example for example in examples if example.ocr.boxes.any())
        write_records(islice(examples_with_boxes, count), output_directory / name)
    forms = read_examples([data_directory / "funsd/dev.jsonl"], ["question", "answers"], features=())
    write_records(islice(forms, 0, None, _FORM_QUESTION_STRIDE), output_directory / "forms")


if __name__ == "__main__":
    typer.run(build_ablation_data)
