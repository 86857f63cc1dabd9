"""A v1 session that imports the optimized subgraph of each signature when it is first required."""

import hashlib
from collections.abc import Callable

import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.types_pb2 import DT_INVALID
from tensorflow.core.protobuf.config_pb2 import CallableOptions, OptimizerOptions
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.framework import c_api_util

from serving.protocol.tensors import Arrays
from serving.saved_model.grappler import build_inference_config
from serving.saved_model.subgraph import build_subgraph
from serving.saved_model.subgraph_cache import get_or_build_subgraph

type SignatureCallable = Callable[[Arrays], Arrays]


class SubgraphSession:
    """Runs signatures of `graph`, which share its variables and tables.

    Args:
        graph: The graph of a SavedModel.
    """

    def __init__(self, graph: GraphDef) -> None:
        self._serialized_graph = graph.SerializeToString(deterministic=True)  # smaller than the message
        self._graph_digest = hashlib.sha256(self._serialized_graph).digest()
        self._grappler_config = build_inference_config()
        self._is_cpu_only = not tf.config.get_visible_devices("GPU")
        config = build_inference_config()
        config.graph_options.place_pruned_graph = True  # Otherwise each import places all earlier subgraphs.
        # With a GPU, the session must still run Grappler, to fuse ops after it has placed them.
        if self._is_cpu_only:
            config.graph_options.rewrite_options.disable_meta_optimizer = True
            config.graph_options.optimizer_options.opt_level = OptimizerOptions.L0
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
        self._imported_scopes: set[str] = set()

    def create_callable(self, signature: SignatureDef) -> SignatureCallable:
        """Return a thread-safe function that runs `signature`. This method itself is not thread-safe.

        An output without a dtype names an op, which is run for its side effects.
        """
        scope = hashlib.sha256(signature.SerializeToString(deterministic=True)).hexdigest()[:8]
        if scope not in self._imported_scopes:
            self._import_graph(self._load_subgraph(signature, scope))
            self._imported_scopes.add(scope)
        input_names = sorted(signature.inputs)
        output_names = sorted(name for name, info in signature.outputs.items() if info.dtype != DT_INVALID)
        # This wraps the C++ `Session::MakeCallable`. With feeds, the public `make_callable` uses `run`.
        function = self._session._make_callable_from_options(
            CallableOptions(
                feed=[f"{scope}/{signature.inputs[name].name}" for name in input_names],
                fetch=[f"{scope}/{signature.outputs[name].name}" for name in output_names],
                target=[
                    f"{scope}/{info.name}" for info in signature.outputs.values() if info.dtype == DT_INVALID
                ],
            )
        )
        return lambda inputs: dict(
            zip(output_names, function(*(inputs[name] for name in input_names)), strict=True)
        )

    def _load_subgraph(self, signature: SignatureDef, scope: str) -> bytes:
        def build_serialized_subgraph() -> bytes:
            graph = GraphDef.FromString(self._serialized_graph)
            return build_subgraph(
                graph, signature, scope, self._grappler_config, is_cpu_only=self._is_cpu_only
            ).SerializeToString()

        key_parts = [
            self._graph_digest,
            signature.SerializeToString(deterministic=True),
            self._grappler_config.graph_options.SerializeToString(deterministic=True),
            repr((scope, self._is_cpu_only)).encode(),
        ]
        return get_or_build_subgraph(key_parts, build_serialized_subgraph)

    def _import_graph(self, serialized_graph: bytes) -> None:
        """`tf.import_graph_def` would also create a Python object for every node, which takes seconds."""
        options = c_api_util.ScopedTFImportGraphDefOptions()
        with c_api_util.tf_buffer(serialized_graph) as buffer, self._session.graph._c_graph.get() as c_graph:
            c_api_util.ScopedTFImportGraphDefResults(
                pywrap_tf_session.TF_GraphImportGraphDefWithResults(c_graph, buffer, options.options)
            )
