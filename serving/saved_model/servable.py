"""One version of a model, loaded in a v1 session as TF-Serving loads it."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tensorflow as tf
from grpc import StatusCode
from numpy.typing import ArrayLike
from tensorflow.core.framework.types_pb2 import DT_STRING
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef, SignatureDef, TensorInfo
from tensorflow.python.saved_model import constants, loader_impl

from data_tfrecord.errors import InputError
from serving.errors import ServingError
from serving.protocol import signatures
from serving.protocol.tensors import Arrays
from serving.saved_model.linked_ops import load_text_ops
from serving.saved_model.session import SignatureCallable, SubgraphSession


class Servable:
    """A SavedModel in a v1 session, because `tf.saved_model.load` accepts exports that TF-Serving rejects.

    It is thread-safe, and does not read the SavedModel's files again after the constructor. The first call
    of a signature optimizes its graph, or reads the result from the user's cache.

    Args:
        path: The directory of one version.

    Attributes:
        signatures: The `SignatureDef` of each public signature name.
        signature_defs: All signatures, including those that TensorFlow adds for its loader.

    Raises:
        InputError: If the SavedModel cannot be loaded.
    """

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        load_text_ops()
        try:
            meta_graph = loader_impl.SavedModelLoader(str(path)).get_meta_graph_def_from_tags(["serve"])
            self._session = SubgraphSession(meta_graph.graph_def)
            self._initialize_resources(meta_graph)
        except Exception as error:  # Damaged files raise anything from KeyError to DataLossError.
            raise InputError(f"{path}: cannot load the SavedModel: {_get_root_cause(error)}") from None
        # Copy the signatures, because a submessage keeps the whole MetaGraphDef in memory.
        self.signature_defs = {
            name: SignatureDef.FromString(signature.SerializeToString())
            for name, signature in meta_graph.signature_def.items()
        }
        self.signatures = signatures.filter_public_signatures(self.signature_defs)
        self._callables: dict[str, SignatureCallable] = {}
        self._callables_lock = threading.Lock()

    def run(self, signature: str, inputs: Mapping[str, ArrayLike]) -> Arrays:
        """Validate `inputs` against the signature named `signature`, and run it.

        Args:
            signature: The signature's name.
            inputs: Arrays or nested lists `(row_count, ...)`. Strings may be `str` or `bytes`.

        Returns:
            An array `(row_count, ...)` for each output. Strings are `bytes`.
        """
        definition = signatures.find_signature(self.signatures, signature)
        return self.run_validated(signature, signatures.validate_inputs(definition, inputs))

    def run_validated(self, signature_name: str, inputs: Arrays) -> Arrays:
        """Run a signature on the result of `signatures.validate_inputs`."""
        self.prepare_signature(signature_name)
        with _convert_op_errors():
            return self._callables[signature_name](inputs)

    def prepare_signature(self, signature_name: str) -> None:
        """Load the graph of a signature, which its first call does otherwise."""
        if signature_name in self._callables:
            return
        with self._callables_lock, _convert_op_errors():
            if signature_name not in self._callables:
                signature = self.signatures[signature_name]
                self._callables[signature_name] = self._session.create_callable(signature)

    def _initialize_resources(self, meta_graph: MetaGraphDef) -> None:
        """Restore the variables, and then run the op that fills the lookup tables."""
        if meta_graph.HasField("saver_def"):
            saver = meta_graph.saver_def
            checkpoint_path = self.path / constants.VARIABLES_DIRECTORY / constants.VARIABLES_FILENAME
            self._run_op(saver.restore_op_name, {saver.filename_tensor_name: os.fsencode(checkpoint_path)})
        if init_op_name := _find_init_op_name(meta_graph):
            self._run_op(init_op_name, loader_impl.get_asset_tensors(str(self.path), meta_graph))

    def _run_op(self, op_name: str, paths_by_tensor_name: Mapping[str, bytes]) -> None:
        signature = SignatureDef(
            inputs={name: TensorInfo(name=name, dtype=DT_STRING) for name in paths_by_tensor_name},
            outputs={op_name: TensorInfo(name=op_name)},
        )
        inputs = {name: np.array(path, object) for name, path in paths_by_tensor_name.items()}
        self._session.create_callable(signature)(inputs)


def _find_init_op_name(meta_graph: MetaGraphDef) -> str | None:
    """TensorFlow 2 names the op in a signature, and TensorFlow 1 in a collection."""
    key = constants.INIT_OP_SIGNATURE_KEY
    if key in meta_graph.signature_def:
        return meta_graph.signature_def[key].outputs[key].name
    for key in (constants.MAIN_OP_KEY, constants.LEGACY_INIT_OP_KEY):
        if key in meta_graph.collection_def:
            return meta_graph.collection_def[key].node_list.value[0]
    return None


@contextmanager
def _convert_op_errors() -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        code = next(code for code in StatusCode if code.value[0] == error.error_code)
        raise ServingError(_get_root_cause(error), code) from None


def _get_root_cause(error: Exception) -> str:
    """Return the innermost message, without the stack trace of the code that built the graph."""
    while isinstance(error.__context__, tf.errors.OpError):
        error = error.__context__
    lines = (error.message if isinstance(error, tf.errors.OpError) else str(error)).splitlines()
    return " ".join(line.strip() for line in lines if not line.lstrip().startswith("[[")).strip()[:500]
