"""A failure here means that Keras has changed. test_distribution.py checks that training is still correct."""

import inspect

import keras
import pytest

from ssgn_tf.optimization.keras_internals import list_layers


@pytest.mark.parametrize(
    ("keras_class", "method_name", "parameters", "caller_name"),
    [
        (keras.Model, "_maybe_symbolic_build", ["iterator", "data_batch"], "fit"),
        (keras.optimizers.Optimizer, "_all_reduce_sum_gradients", ["grads_and_vars"], "_backend_update_step"),
        (
            keras.optimizers.Optimizer,
            "_backend_update_step",
            ["grads", "trainable_variables", "learning_rate"],
            "_backend_apply_gradients",
        ),
        (keras.optimizers.Adam, "_get_variable_index", ["variable"], "update_step"),
    ],
)
def test_private_method_has_the_expected_parameters_and_caller(
    keras_class, method_name, parameters, caller_name
):
    assert list(inspect.signature(getattr(keras_class, method_name)).parameters)[1:] == parameters
    assert f"self.{method_name}(" in inspect.getsource(getattr(keras_class, caller_name))


def test_list_layers_includes_nested_layers():
    dense_layer = keras.layers.Dense(1)
    model = keras.Sequential([keras.Sequential([dense_layer])])
    assert dense_layer in list_layers(model)
