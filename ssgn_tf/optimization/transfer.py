"""Copy a trained model's weights into a model with different vocabularies, for fine-tuning."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import keras
import numpy as np
from numpy.typing import ArrayLike

from data_tfrecord.errors import InputError
from ssgn_tf.config import ModelConfig
from ssgn_tf.config_overrides import diff_configs


class VocabularyWeight(NamedTuple):
    """A weight whose shape depends on the training data.

    Attributes:
        weight: The variable.
        names: For each leading axis of `weight`, the label of each index, such as a vocabulary's words.
    """

    weight: keras.Variable
    names: Sequence[Sequence[Hashable]]


def validate_same_architecture(source: ModelConfig, target: ModelConfig) -> None:
    """Raise `InputError` if the configs differ in `model` or in one of `ARCHITECTURE_KEYS`."""
    key_prefixes = ("model ", *target.ARCHITECTURE_KEYS)
    if differences := [line for line in diff_configs(source, target) if line.startswith(key_prefixes)]:
        raise InputError(
            f"the init_from model has a different architecture: {'; '.join(differences)}. "
            "Use its config.yaml as the config"
        )


def transfer_weights(
    source: keras.Model,
    target: keras.Model,
    source_vocabulary_weights: Sequence[VocabularyWeight],
    target_vocabulary_weights: Sequence[VocabularyWeight],
) -> None:
    """Copy the weights of `source` to `target`, which must have the same architecture.

    In a vocabulary weight, entries are matched by name. Those that `source` lacks keep their initial values.

    Args:
        source: The trained backbone.
        target: The new backbone.
        source_vocabulary_weights: The data-dependent weights of `source`.
        target_vocabulary_weights: The corresponding weights of `target`, in the same order.
    """
    for source_entry, target_entry in zip(source_vocabulary_weights, target_vocabulary_weights, strict=True):
        _copy_matching_entries(source_entry, target_entry)
    copied_ids = {id(entry.weight) for entry in target_vocabulary_weights}
    for source_weight, target_weight in zip(source.weights, target.weights, strict=True):
        if id(target_weight) not in copied_ids:
            target_weight.assign(source_weight)


def set_rows(weight: keras.Variable, rows: Mapping[int, ArrayLike]) -> None:
    """Assign each of `rows` to the row of `weight` at its index."""
    values = weight.numpy()
    for index, row in rows.items():
        values[index] = row
    weight.assign(values)


def _copy_matching_entries(source: VocabularyWeight, target: VocabularyWeight) -> None:
    source_indices, target_indices = [], []
    for source_names, target_names in zip(source.names, target.names, strict=True):
        source_index_by_name = {name: index for index, name in enumerate(source_names)}
        target_indices.append(
            [index for index, name in enumerate(target_names) if name in source_index_by_name]
        )
        source_indices.append(
            [source_index_by_name[name] for name in target_names if name in source_index_by_name]
        )
    values = target.weight.numpy()
    values[np.ix_(*target_indices)] = source.weight.numpy()[np.ix_(*source_indices)]
    target.weight.assign(values)
