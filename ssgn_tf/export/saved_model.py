"""Write a SavedModel for stock TF-Serving, and verify it against the model before it is published."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from data_tfrecord.example import Example
from data_tfrecord.storage import proto
from serving.protocol.signatures import DEFAULT_SIGNATURE, EXAMPLES_SIGNATURE
from serving.protocol.tensors import Arrays
from serving.saved_model.linked_ops import find_unsupported_ops
from serving.saved_model.manifest import ExportManifest
from serving.saved_model.repository import publish_version
from serving.saved_model.servable import Servable
from serving.saved_model.warmup import write_warmup
from ssgn_tf.export.signatures import Signatures


def export_model(
    signatures: Signatures, resources: Sequence[object], samples: Sequence[Example], base_path: Path
) -> Path:
    """Publish a SavedModel as the next version under `base_path`.

    Args:
        signatures: The functions to export.
        resources: The variables and lookup tables that the signatures read.
        samples: Examples for the verification and for the warm-up requests.
        base_path: The directory of the model's numbered versions.

    Returns:
        The directory of the new version.
    """
    serialized = np.array([proto.serialize(example) for example in samples], object)
    batch = signatures.parse(tf.constant(serialized))
    requests = {
        DEFAULT_SIGNATURE: {name: batch[name].numpy() for name in signatures.spec},
        EXAMPLES_SIGNATURE: {"examples": serialized},
    }

    def write_version(directory: Path) -> None:
        # Track the variables directly: a module that holds the Keras model fails in TF-Serving's loader.
        module = tf.Module()
        module.resources = list(resources)
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, str(directory), signatures.functions, options)
        write_warmup(directory, requests.items())
        ExportManifest(version=ExportManifest.VERSION).write(directory)
        if unsupported_ops := find_unsupported_ops(directory):
            raise RuntimeError(f"stock TF-Serving cannot run these ops: {', '.join(sorted(unsupported_ops))}")
        _verify_outputs(Servable(directory), signatures, serialized)

    return publish_version(base_path, write_version)


def _verify_outputs(servable: Servable, signatures: Signatures, serialized: NDArray[np.object_]) -> None:
    """Compare the export's `serve_examples` with the model. The other signatures call the same function."""
    inputs = {"examples": serialized}
    outputs = servable.run(EXAMPLES_SIGNATURE, inputs)
    if any(outputs["error"]):
        raise RuntimeError(f"the export rejected a sample example: {max(outputs['error']).decode()}")
    if _has_same_predictions(outputs, signatures.run_eagerly(signatures.parse(tf.constant(serialized)))):
        return
    # Eager ops round differently from fused ops, notably in bfloat16. Tracing is slow but has the same ops.
    if not _has_same_predictions(outputs, signatures.run(EXAMPLES_SIGNATURE, inputs)):
        raise RuntimeError(f"the outputs of the export's {EXAMPLES_SIGNATURE} differ from the model's")


def _has_same_predictions(actual: Arrays, expected: Arrays) -> bool:
    has_same_answers = np.array_equal(actual["answer"], expected["answer"])
    return has_same_answers and np.allclose(actual["confidence"], expected["confidence"], atol=1e-3)
