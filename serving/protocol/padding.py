"""Concatenate arrays whose trailing dimensions differ."""

from collections.abc import Sequence

import numpy as np

from serving.protocol.tensors import Array

_FILL_VALUES = {"O": b"", "i": -1}  # Integer outputs are indices, in which -1 means none.


def concatenate_padded(arrays: Sequence[Array]) -> Array:
    """Concatenate along axis 0, padding the other axes with -1 for integers, else zero or empty.

    Args:
        arrays: One or more arrays of the same rank and dtype.

    Returns:
        An array whose trailing dimensions are the maxima of those of `arrays`.
    """
    if len(arrays) == 1:
        return arrays[0]
    trailing_shape = tuple(map(max, zip(*(array.shape[1:] for array in arrays), strict=True)))
    dtype = arrays[0].dtype
    result = np.full((sum(map(len, arrays)), *trailing_shape), _FILL_VALUES.get(dtype.kind, 0), dtype)
    start = 0
    for array in arrays:
        result[start : start + len(array)][tuple(map(slice, array.shape))] = array
        start += len(array)
    return result
