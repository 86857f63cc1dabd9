"""Decouple the paths in stored weight files from Python names.

Keras stores a sublayer under the name of the attribute that holds it, and finds attributes with `dir`. It
uses the sublayer's class name instead in two cases: for an item of a list or dict, and for an attribute of a
`keras.Model` that sorts after "layers". A layer's own variables are stored by index. Renaming a sublayer
attribute or a layer class therefore makes existing runs and `.keras` files unreadable, unless
`keep_stored_names` declares the stored name. tests/compatibility checks the path of every weight.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import keras


def keep_stored_names[L: keras.Layer](
    class_name: str | None = None, /, **attribute_names: str
) -> Callable[[type[L]], type[L]]:
    """Create a class decorator that sets the names under which Keras stores a layer and its sublayers.

    Args:
        class_name: The class name in stored paths. It replaces `__name__`; `__qualname__` is unchanged.
        **attribute_names: The stored name of each sublayer attribute, by its Python name.

    Example:

    ```python
    @keep_stored_names("OldClassName", output_dense="old_attribute_name")
    class NewClassName(BuiltLayer): ...
    ```
    """

    def decorate_class(layer_class: Any) -> Any:
        for python_name, stored_name in attribute_names.items():
            setattr(layer_class, stored_name, property(attrgetter(python_name)))
        list_attributes = layer_class.__dir__
        layer_class.__dir__ = lambda layer: set(list_attributes(layer)) - set(attribute_names)
        layer_class.__name__ = class_name or layer_class.__name__
        return layer_class

    return decorate_class
