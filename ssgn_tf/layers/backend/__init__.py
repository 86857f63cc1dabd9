"""The few operations whose `keras.ops` form is slow on TensorFlow, with one module for each backend.

`ops.take` wraps negative indices with eight ops, and `ops.nonzero` returns int32 indices, on which TensorFlow
computes in host memory. On a GPU, each use of them would copy tensors between the host and the device.
`portable.py` documents the functions.
"""

import keras

if keras.backend.backend() == "tensorflow":
    from ssgn_tf.layers.backend import tensorflow as _implementation
else:
    from ssgn_tf.layers.backend import portable as _implementation  # type: ignore[no-redef]

apply_dropout = _implementation.apply_dropout
apply_with_gradient = _implementation.apply_with_gradient
find_true_indices = _implementation.find_true_indices
gather = _implementation.gather
gather_nd = _implementation.gather_nd
has_gpu = _implementation.has_gpu
map_rows = _implementation.map_rows
scatter_nd = _implementation.scatter_nd
