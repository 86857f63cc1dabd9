"""Reads the detector's fc7 layer, which MMF fine-tunes on top of its stored fc6 features."""

from pathlib import Path

import numpy as np

from data_tfrecord.errors import InputError, convert_parse_errors, prefix_errors
from data_tfrecord.example import FloatArray
from data_tfrecord.readers.mmf import pickles


def read_fc7_weights(directory: Path | str) -> tuple[FloatArray, FloatArray]:
    """Return the `(input_dim, output_dim)` kernel in `fc7_w.pkl` and the bias in `fc7_b.pkl`."""
    weight, bias = (_load_array(Path(directory, name)) for name in ("fc7_w.pkl", "fc7_b.pkl"))
    if weight.ndim != 2 or bias.shape != weight.shape[:1]:
        raise InputError(
            f"{directory}: fc7 weights of shape {weight.shape} do not match a bias of shape {bias.shape}"
        )
    return np.ascontiguousarray(weight.T), bias


def _load_array(path: Path) -> FloatArray:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    value = pickles.load_file(path)
    with prefix_errors(path), convert_parse_errors("an array of weights"):
        return np.asarray(value, np.float32)
