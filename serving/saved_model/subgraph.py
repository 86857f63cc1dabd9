"""Extract and optimize the part of a graph that one signature runs."""

from itertools import chain

from tensorflow.core.framework.attr_value_pb2 import NameAttrList
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.protobuf.config_pb2 import ConfigProto
from tensorflow.core.protobuf.device_properties_pb2 import NamedDevice
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef, SignatureDef
from tensorflow.python.framework import op_def_registry
from tensorflow.python.grappler import cluster, tf_optimizer

_CPU_DEVICE = "/device:CPU:0"


def build_subgraph(
    graph: GraphDef, signature: SignatureDef, scope: str, config: ConfigProto, *, is_cpu_only: bool
) -> GraphDef:
    """Run Grappler on the nodes of `graph` that `signature` requires.

    Subgraphs with different scopes can be imported into one session, and then share variables and tables.

    Args:
        graph: The graph of a SavedModel.
        signature: The tensors to feed, and the tensors or ops to run.
        scope: The prefix of the new names. The tensor `name:0` of `signature` becomes `scope/name:0`.
        config: The Grappler options.
        is_cpu_only: Whether to place every node on the CPU. Grappler fuses only ops whose device is known.
    """
    meta_graph = MetaGraphDef(graph_def=_prune_graph(graph, signature), signature_def={"subgraph": signature})
    for node in meta_graph.graph_def.node:
        _set_shared_name(node)
        node.attr.pop("_class", None)  # It names nodes that may be pruned.
    if is_cpu_only:
        for node in _list_nodes(meta_graph.graph_def):
            node.device = _CPU_DEVICE
    # A virtual cluster, because the default cluster starts a session and holds a global lock.
    devices = cluster.Cluster(devices=[NamedDevice(name=_CPU_DEVICE, properties={"type": "CPU"})])
    subgraph = tf_optimizer.OptimizeGraph(config, meta_graph, verbose=False, cluster=devices)
    _rename_nodes(subgraph, signature, scope)
    _rename_functions(subgraph, scope)
    return subgraph


def _prune_graph(graph: GraphDef, signature: SignatureDef) -> GraphDef:
    """Grappler prunes too, but only after it has spent a second on copies of the whole function library."""
    pruned_graph = GraphDef(versions=graph.versions)
    unused_nodes = {node.name: node for node in graph.node}
    pending_names = _list_node_names(signature)
    while pending_names:
        if node := unused_nodes.pop(pending_names.pop(), None):
            pruned_graph.node.append(node)
            pending_names.extend(map(_get_node_name, node.input))
    unused_functions = {function.signature.name: function for function in graph.library.function}
    pending_nodes = list(pruned_graph.node)
    while pending_nodes:
        node = pending_nodes.pop()
        for name in (node.op, *(reference.name for reference in _list_function_references(node))):
            if function := unused_functions.pop(name, None):
                pruned_graph.library.function.append(function)
                pending_nodes.extend(function.node_def)
    return pruned_graph


def _list_node_names(signature: SignatureDef) -> list[str]:
    return [_get_node_name(info.name) for info in (*signature.inputs.values(), *signature.outputs.values())]


def _get_node_name(reference: str) -> str:
    """A reference is `name`, `name:output_index`, or `^name` for a control dependency."""
    return reference.removeprefix("^").partition(":")[0]


def _list_function_references(node: NodeDef) -> list[NameAttrList]:
    references = chain.from_iterable((value.func, *value.list.func) for value in node.attr.values())
    return [reference for reference in references if reference.name]


def _list_nodes(graph: GraphDef) -> list[NodeDef]:
    return list(chain(graph.node, *(function.node_def for function in graph.library.function)))


def _set_shared_name(node: NodeDef) -> None:
    """A resource without a shared name belongs to its node, of which each subgraph has a copy."""
    op_definition = op_def_registry.get(node.op)
    if op_definition and any(attribute.name == "shared_name" for attribute in op_definition.attr):
        node.attr["shared_name"].s = node.attr["shared_name"].s or node.name.encode()


def _rename_nodes(graph: GraphDef, signature: SignatureDef, scope: str) -> None:
    """Shorten the names of inlined nodes, which are most of the graph's bytes, and add `scope`."""
    names = {
        node.name: f"{scope}/{index}/{node.name.rpartition('/')[2]}" for index, node in enumerate(graph.node)
    }
    names |= {name: f"{scope}/{name}" for name in _list_node_names(signature)}

    def rename_input(reference: str) -> str:
        name = _get_node_name(reference)
        return reference.replace(name, names[name], 1)

    for node in graph.node:
        node.name = names[node.name]
        node.input[:] = [rename_input(reference) for reference in node.input]
        node.ClearField("experimental_debug_info")
        node.attr.pop("_class", None)  # It holds old names. The placer colocates a resource's users anyway.
        node.attr.pop("_output_shapes", None)  # Grappler does not update it, and an import validates it.


def _rename_functions(graph: GraphDef, scope: str) -> None:
    """Grappler rewrites the functions that it does not inline, so their bodies differ between subgraphs."""
    names = {
        function.signature.name: f"{function.signature.name}_{scope}" for function in graph.library.function
    }
    for function in graph.library.function:
        function.signature.name = names[function.signature.name]
    for node in _list_nodes(graph):
        node.op = names.get(node.op, node.op)
        for reference in _list_function_references(node):
            reference.name = names.get(reference.name, reference.name)
