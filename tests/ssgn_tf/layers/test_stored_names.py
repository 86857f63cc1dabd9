"""These tests fail if Keras changes how it derives the paths in a weights file."""

import keras
import numpy as np
import pytest

from ssgn_tf.layers.basic import BuiltLayer, dense
from ssgn_tf.layers.stored_names import keep_stored_names


class OriginalLayer(BuiltLayer):
    def __init__(self):
        super().__init__()
        self.original_dense = dense(2, 3)
        self.original_list = [dense(3, 3), dense(3, 3)]


class UndeclaredLayer(BuiltLayer):
    """`OriginalLayer` after a rename. One new name sorts before the original one, and one after it."""

    def __init__(self):
        super().__init__()
        self.input_dense = dense(2, 3)
        self.stacked_layers = [dense(3, 3), dense(3, 3)]


@keep_stored_names("OriginalLayer", input_dense="original_dense", stacked_layers="original_list")
class RenamedLayer(UndeclaredLayer):
    pass


def build_model(layer_class):
    model = keras.Model()
    model.blocks = [layer_class(), layer_class()]
    model.built = True
    return model


@pytest.mark.parametrize(
    ("source_class", "target_class"), [(OriginalLayer, RenamedLayer), (RenamedLayer, OriginalLayer)]
)
def test_renamed_layer_has_the_file_format_of_the_original(source_class, target_class, tmp_path):
    source, target = build_model(source_class), build_model(target_class)
    source.save_weights(tmp_path / "model.weights.h5")
    target.load_weights(tmp_path / "model.weights.h5")
    assert len(target.weights) == 12
    for actual, expected in zip(target.get_weights(), source.get_weights(), strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_rename_without_stored_names_cannot_load_the_original_file(tmp_path):
    build_model(OriginalLayer).save_weights(tmp_path / "model.weights.h5")
    with pytest.raises(ValueError, match="could not be loaded"):
        build_model(UndeclaredLayer).load_weights(tmp_path / "model.weights.h5")
