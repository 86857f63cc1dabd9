"""Find the ops of a SavedModel that the stock `tensorflow_model_server` binary does not link."""

from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

# TF-Serving's `model_servers/BUILD` adds TF Text's `ops_lib` to TensorFlow's own ops. These are its
# normalizers and tokenizers. Any other text op is reported as unsupported, because it is unverified.
_LINKED_TEXT_OPS = frozenset(
    {
        "CaseFoldUTF8",
        "FastBertNormalize",
        "FastWordpieceTokenizeWithOffsets",
        "FindSourceOffsets",
        "NormalizeUTF8",
        "NormalizeUTF8WithOffsetsMap",
        "RegexSplitWithOffsets",
        "SentencepieceDetokenizeOp",
        "SentencepieceOp",
        "SentencepieceTokenizeOp",
        "SentencepieceTokenizeWithOffsetsOp",
        "TFText>FastSentencepieceDetokenize",
        "TFText>FastSentencepieceTokenize",
        "TFText>FastWordpieceDetokenize",
        "TFText>WhitespaceTokenizeWithOffsetsV2",
        "UnicodeScriptTokenizeWithOffsets",
        "WhitespaceTokenizeWithOffsets",
        "WordpieceTokenizeWithOffsets",
    }
)
_PYTHON_CALLBACKS = frozenset({"EagerPyFunc", "PyFunc", "PyFuncStateless"})
# XLA is disabled by default, so a model with this attribute loads and then fails every request.
_XLA_ATTRIBUTE = "_XlaMustCompile"


@cache
def load_text_ops() -> None:
    """Load TF Text's kernels without its Python package, which would import all of Keras."""
    package = distribution("tensorflow-text").locate_file("tensorflow_text")
    for library in sorted(Path(str(package)).glob("python/ops/_*.so")):
        tf.load_library(str(library))


def find_unsupported_ops(version_directory: Path | str) -> set[str]:
    """Return the names of the ops and attributes in a SavedModel that stock TF-Serving cannot run."""
    model = SavedModel.FromString(Path(version_directory, "saved_model.pb").read_bytes())
    unsupported = set()
    for meta_graph in model.meta_graphs:
        functions = meta_graph.graph_def.library.function
        nodes = [*meta_graph.graph_def.node, *(node for function in functions for node in function.node_def)]
        function_names = {function.signature.name for function in functions}
        unsupported |= {op for op in {node.op for node in nodes} - function_names if not _is_linked(op)}
        if any(_XLA_ATTRIBUTE in item.attr and item.attr[_XLA_ATTRIBUTE].b for item in (*nodes, *functions)):
            unsupported.add(_XLA_ATTRIBUTE)
    return unsupported


def _is_linked(op: str) -> bool:
    if op in _PYTHON_CALLBACKS or op.startswith("Xla"):
        return False
    return op in _LINKED_TEXT_OPS or hasattr(tf.raw_ops, op)
