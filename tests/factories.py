"""Factories for tiny models and examples, and helpers that the tests share."""

import json
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import tensorflow as tf

from data_tfrecord.fields import from_mapping
from data_tfrecord.storage import proto
from data_tfrecord.synthetic.features import generate_random_example
from ssgn_tf.config_files import load_config
from ssgn_tf.tasks import SSGN

SHARED = Path(__file__).parents[2] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared/data is absent")

TINY_OVERRIDES = (
    "text={preset: null, layers: 1, width: 16, heads: 2}",
    "network={width: 16, heads: 2, encoder_layers: 1, decoder_layers: 2}",
    "graph.edge_width=12",
    "inputs={appearance_width: 8, fasttext_width: 6}",
    "train.batch_size=4",
)
# The time to trace or export a model grows with its number of layers, and not with their width.
SHALLOW_OVERRIDES = ("text.layers=0", "network={encoder_layers: 0, decoder_layers: 1}", "graph.stages=[]")


def build_model(config, examples, *overrides, noise_stddev=0.0):
    """Build a tiny SSGN. `noise_stddev` perturbs the weights, so that zero biases cannot mask a bug."""
    model = SSGN.for_data(load_config(config, [*TINY_OVERRIDES, *overrides]), lambda: examples)
    rng = np.random.default_rng(0)
    for weight in model.weights:
        weight.assign(weight.numpy() + rng.normal(0, noise_stddev, weight.shape))
    return model


def make_random_example(seed, object_count=6, word_count=5):
    return generate_random_example(
        seed, object_count=object_count, word_count=word_count, appearance_width=8, fasttext_width=6
    )


def make_example(ocr=(), objects=(), question="what is it?", **fields):
    """`ocr` and `objects` are texts, or (text, box) pairs."""

    def build_entries(items, key):
        return [item if isinstance(item, str) else {key: item[0], "box": item[1]} for item in items]

    layout = {
        "width": 400,
        "height": 300,
        "ocr": build_entries(ocr, "text"),
        "objects": build_entries(objects, "label"),
    }
    return from_mapping({"question": question, "answers": ["yes"], **layout, **fields})


def serialize_examples(examples):
    return tf.constant([proto.serialize(example) for example in examples])


def make_training_batch(model, examples, step=0):
    return model.preprocess_training_batch(tf.constant(step), serialize_examples(examples))


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def run_cli(*arguments, status=0, **options):
    """Run the command as a user does."""
    command = [Path(sys.executable).with_name("ssgn"), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == status, result.stderr
    return result


def read_checkpoint(run_directory):
    """Return every weight and optimizer variable of the last checkpoint, by path."""
    arrays = {}
    with h5py.File(run_directory / "last.weights.h5") as file:
        file.visititems(lambda name, item: arrays.update({name: item[()]} if hasattr(item, "shape") else {}))
    return arrays


def assert_same_checkpoint(run_directory, expected_directory, tolerance):
    actual, expected = read_checkpoint(run_directory), read_checkpoint(expected_directory)
    assert actual.keys() == expected.keys()
    assert any(name.startswith("optimizer") for name in actual)
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, rtol=0, atol=tolerance, err_msg=name)
