"""The compact format of a shipped model: only what training changed.

The text encoder is stored as a quantized difference from its pretrained weights, which come from the Hugging
Face Hub together with the word pieces. The other weights are stored in float16. Arrays are named by their
index in `network.weights`.
"""

from pathlib import Path

import numpy as np

from data_tfrecord.storage import atomic
from data_tfrecord.storage.manifest import Manifest
from ssgn_tf.config_files import load_ssgn_config, to_yaml
from ssgn_tf.models.ssgn.config import SSGNConfig
from ssgn_tf.models.ssgn.pretrained import copy_bert_weights
from ssgn_tf.models.ssgn.vocabulary import SSGNVocabulary
from ssgn_tf.optimization.pretrained import Bert
from ssgn_tf.tasks import SSGN

_CONFIG_FILE, _WEIGHTS_FILE = "config.yaml", "weights.npz"
_QUANTIZATION_LEVELS = 31  # on each side of zero, per column


class PresetManifest(Manifest):
    """The values of a shipped model that are neither in its config nor in its weights."""

    FILE = "preset.json"
    KIND = "preset"
    VERSION = 1

    answer_words: tuple[str, ...]
    calibration_count: int | None


def save_preset(model: SSGN, directory: Path) -> None:
    """Write `model`, which must have a pretrained text encoder, to `directory` in the compact format."""
    base_model = _build_base_model(model.config, model.vocabulary.answer_words)
    encoder_weight_ids = {id(weight) for weight in model.network.text.weights}
    arrays = {}
    for index, (weight, base_weight) in enumerate(
        zip(model.network.weights, base_model.network.weights, strict=True)
    ):
        if id(weight) not in encoder_weight_ids:
            arrays[f"values_{index}"] = weight.numpy().astype(np.float16)
        elif (difference := weight.numpy() - base_weight.numpy()).any():
            scales = np.abs(difference).max(0).clip(1e-12) / _QUANTIZATION_LEVELS
            arrays[f"difference_{index}"] = np.round(difference / scales).astype(np.int8)
            arrays[f"scales_{index}"] = scales
    with atomic.write_atomically(directory) as temporary_directory:
        temporary_directory.mkdir()
        np.savez_compressed(temporary_directory / _WEIGHTS_FILE, allow_pickle=False, **arrays)
        atomic.write_text(temporary_directory / _CONFIG_FILE, to_yaml(model.config))
        PresetManifest(
            version=PresetManifest.VERSION,
            answer_words=model.vocabulary.answer_words,
            calibration_count=model.calibration_count,
        ).write(temporary_directory)


def load_preset(directory: Path) -> SSGN:
    """Load a model that `save_preset` wrote. The first call downloads its pretrained text encoder."""
    manifest = PresetManifest.read(directory)
    model = _build_base_model(load_ssgn_config(directory / _CONFIG_FILE), manifest.answer_words)
    model.calibration_count = manifest.calibration_count
    with np.load(directory / _WEIGHTS_FILE) as arrays:
        for index, weight in enumerate(model.network.weights):
            if f"values_{index}" in arrays:
                weight.assign(arrays[f"values_{index}"].astype(np.float32))
            elif f"difference_{index}" in arrays:
                weight.assign_add(arrays[f"difference_{index}"] * arrays[f"scales_{index}"])
    return model


def _build_base_model(config: SSGNConfig, answer_words: tuple[str, ...]) -> SSGN:
    assert config.text.preset is not None
    bert = Bert(config.text.preset)
    vocabulary = SSGNVocabulary(
        word_pieces=bert.word_pieces, lower_case=bert.lower_case, answer_words=answer_words
    )
    model = SSGN(config, vocabulary)
    copy_bert_weights(bert, model.network.text)
    return model
