"""Check that both backbones give TensorFlow's logits under Keras' torch backend, on the CPU.

Each built-in config below gets random weights at its full size, and a batch of generated examples from the
TensorFlow preprocessor. The script prints the largest absolute difference of each as JSON, and exits with
an error if one exceeds the tolerance.

    python -m benchmarks.torch_agreement --python build/baseline-env/bin/python
"""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from benchmarks.timing import run_command
from data_tfrecord.example import Example
from data_tfrecord.fields import from_mapping
from data_tfrecord.storage import proto
from data_tfrecord.storage.temporary import create_temporary_directory
from data_tfrecord.synthetic.features import generate_random_example
from ssgn_tf.config_files import load_config
from ssgn_tf.tasks import SSGN, GraphVQA

_TOLERANCE = 1e-3
_WEIGHT_NOISE_STDDEV = 0.02  # Without noise, weights that start at zero would hide a difference.
_SSGN_OVERRIDES = ["text.preset=null", "answers.vocabulary_file=null"]
_GRAPH_VQA_OVERRIDES = ["question={vectors: null, min_count: 1}", "answers.min_count=1"]


def generate_pages() -> list[Example]:
    """Generate pages of different sizes. The last has several text windows and two questions."""
    sizes = (100, 13), (3, 0), (0, 4), (5, 150)
    pages = [generate_random_example(seed, *counts) for seed, counts in enumerate(sizes)]
    return [*pages, replace(pages[-1], question="what is the total?")]


def generate_scene(seed: int) -> Example:
    """Generate a scene of overlapping objects, with a question whose dependency parse is a chain."""
    rng = np.random.default_rng(seed)
    words = ["is", "there", "a", "blue", "circle", "in", "the", "box"][: 4 + seed]
    objects = [
        {
            "label": str(rng.choice(["box", "blue circle", "black square"])),
            "box": [left, top, left + size, top + size],
            "depth": int(rng.integers(3)),
            "pose": rng.normal(size=10).tolist(),
        }
        for left, top, size in (10 * rng.integers(1, 6, (2 + seed, 3))).tolist()
    ]
    parse = [{"word": word, "head": index, "relation": "dep"} for index, word in enumerate(words)]
    scene = {"width": 100, "height": 100, "objects": objects}
    return from_mapping({"question": " ".join(words), "parse": parse, "answer": words[-1], **scene})


def write_case(
    directory: Path, task_class: Any, overrides: Sequence[str], examples: Sequence[Example]
) -> NDArray[np.float32]:
    """Write the model of the config `directory.name` and its inputs, and return TensorFlow's logits."""
    model = task_class.for_data(load_config(directory.name, overrides), lambda: examples)
    for weight in model.trainable_weights:
        weight.assign_add(tf.random.normal(weight.shape, stddev=_WEIGHT_NOISE_STDDEV))
    inputs, _ = model.preprocess_training_batch(0, tf.constant(list(map(proto.serialize, examples))))
    directory.mkdir()
    (directory / "model.json").write_text(json.dumps({"task": task_class.__name__, **model.get_config()}))
    np.savez(directory / "weights.npz", *model.network.get_weights())
    np.savez(directory / "inputs.npz", **inputs)
    return model(inputs).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--python", type=Path, required=True, help="An interpreter with PyTorch and Keras.")
    arguments = parser.parse_args()
    tf.config.set_visible_devices([], "GPU")
    pages, scenes = generate_pages(), [generate_scene(seed) for seed in range(5)]
    cases = {
        "paper": (SSGN, _SSGN_OVERRIDES, pages),
        "default": (SSGN, _SSGN_OVERRIDES, pages),
        "graph-vqa-abstract": (GraphVQA, _GRAPH_VQA_OVERRIDES, scenes),
        "graph-vqa-nlvr": (GraphVQA, _GRAPH_VQA_OVERRIDES, scenes),
    }
    with create_temporary_directory() as directory:
        expected = {name: write_case(directory / name, *case) for name, case in cases.items()}
        command = (
            arguments.python,
            "-m",
            "benchmarks.torch_backbone",
            "logits",
            *map(directory.joinpath, cases),
        )
        run_command(*command, KERAS_BACKEND="torch", KERAS_TORCH_DEVICE="cpu")
        differences = {
            name: float(np.abs(np.load(directory / name / "logits.npy") - logits).max())
            for name, logits in expected.items()
        }
    print(json.dumps(differences))
    if not all(difference <= _TOLERANCE for difference in differences.values()):
        sys.exit(f"The logits under the torch backend differ from TensorFlow's by more than {_TOLERANCE}.")


if __name__ == "__main__":
    main()
