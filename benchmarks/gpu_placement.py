"""Count the loop iterations and the host/device copies of a `paper` training step on a GPU, without a GPU.

The step is traced as for a GPU. An op runs on the GPU if TensorFlow's kernel registry has a GPU kernel for
its dtypes, and that kernel declares which of its arguments stay in host memory. A tensor is copied once if
any consumer needs it in the other memory. Ops on constants count as folded and `Identity` ops as
removed, but no other Grappler pass is assumed. The count includes the batch's own tensors, and omits the
synchronization inside a kernel, such as that of `Where`.

    python -m benchmarks.gpu_placement
"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

import tensorflow as tf
from tensorflow.python.framework import kernels

from benchmarks.paper_examples import generate_typical_examples
from benchmarks.paper_jobs import build_paper_model
from data_tfrecord.storage import proto
from ssgn_tf.layers.device import use_device_type

type Memory = Literal["host", "device"]

_HOST_DTYPES = (tf.string, tf.resource)
_LOOP_OPS = ("While", "StatelessWhile")
_BRANCH_OPS = ("If", "StatelessIf")
_CALL_OPS = ("PartitionedCall", "StatefulPartitionedCall")
# These ops have no kernel of their own for a list of dtypes: they keep int32 tensors in host memory.
_FORWARDING_OPS = ("Placeholder", "IdentityN", *_LOOP_OPS, *_BRANCH_OPS, *_CALL_OPS)


class Copy(NamedTuple):
    """A tensor that is copied to the memory `destination`."""

    tensor: tf.Tensor
    destination: Memory


@cache
def _list_gpu_kernels(op_type: str) -> list[Any]:
    registered = kernels.get_registered_kernels_for_op(op_type).kernel
    # Like the placer, prefer a GPU kernel to one that is registered for every accelerator.
    return [
        kernel
        for device_type in ("GPU", "DEFAULT")
        for kernel in registered
        if kernel.device_type == device_type and not kernel.label
    ]


def _find_gpu_kernel(op: tf.Operation) -> Any:
    def is_satisfied(constraint: Any) -> bool:
        allowed = constraint.allowed_values.list
        allowed_values = [*map(tf.as_dtype, allowed.type), *allowed.s, *allowed.i, *allowed.b]
        return set(tf.nest.flatten(op.get_attr(constraint.name))) <= set(allowed_values)

    candidates = _list_gpu_kernels(op.type)
    return next((kernel for kernel in candidates if all(map(is_satisfied, kernel.constraint))), None)


@cache
def _list_memories(op: tf.Operation, side: Literal["input", "output"]) -> list[Memory]:
    """Return the memory that holds each input or output of `op`."""
    tensors = op.inputs if side == "input" else op.outputs
    if op.type in _FORWARDING_OPS:
        return ["host" if tensor.dtype in (tf.int32, *_HOST_DTYPES) else "device" for tensor in tensors]
    kernel = None if "CPU" in op.device else _find_gpu_kernel(op)
    if kernel is None:
        return ["host"] * len(tensors)
    argument_names = []
    for argument in getattr(op.op_def, f"{side}_arg"):
        tensor_count = op.get_attr(argument.number_attr) if argument.number_attr else 1
        if argument.type_list_attr:
            tensor_count = len(op.get_attr(argument.type_list_attr))
        argument_names += [argument.name] * tensor_count
    return [
        "host" if name in kernel.host_memory_arg or tensor.dtype in _HOST_DTYPES else "device"
        for name, tensor in zip(argument_names, tensors, strict=True)
    ]


@cache
def _is_constant(op: tf.Operation) -> bool:
    if not op.inputs:
        return op.type == "Const"
    return not op.op_def.is_stateful and all(_is_constant(tensor.op) for tensor in op.inputs)


def _list_executed_ops(graph: tf.Graph) -> list[tf.Operation]:
    """Return the ops that the outputs and the side effects of a function's `graph` depend on."""
    pending = [*(output.op for output in graph.outputs), *graph.control_outputs]
    visited = set(pending)
    while pending:
        op = pending.pop()
        predecessors = {*(tensor.op for tensor in op.inputs), *op.control_inputs} - visited
        visited |= predecessors
        pending += predecessors
    return [op for op in graph.get_operations() if op in visited]


def _skip_identities(tensor: tf.Tensor) -> tf.Tensor:
    return _skip_identities(tensor.op.inputs[0]) if tensor.op.type == "Identity" else tensor


def _get_callee(op: tf.Operation, attribute_name: str) -> tf.Graph:
    return op.graph._get_function(op.get_attr(attribute_name).name).graph


def iter_copies(
    graph: tf.Graph,
    count_iterations: Callable[[tf.Operation], int],
    *,
    has_host_inputs: bool = False,
    has_host_outputs: bool = False,
) -> Iterator[Copy]:
    """Yield the copies of one call of a function, including those of the functions that it calls.

    Args:
        graph: The graph of a concrete function.
        count_iterations: Maps a loop op to its number of iterations.
        has_host_inputs: Whether the arguments are in host memory, as the outputs of tf.data are.
        has_host_outputs: Whether the host reads the results, as it does a loop's condition.
    """
    executed_ops = [op for op in _list_executed_ops(graph) if op.type != "Identity" and not _is_constant(op)]
    reads = [read for op in executed_ops for read in zip(op.inputs, _list_memories(op, "input"), strict=True)]
    if has_host_outputs:
        reads += [(tensor, "host") for tensor in graph.outputs]
    copies = {}
    for read_tensor, destination in reads:
        tensor = _skip_identities(read_tensor)
        source = _list_memories(tensor.op, "output")[tensor.value_index]
        if has_host_inputs and tensor.op.type == "Placeholder":
            source = "host"
        elif _is_constant(tensor.op):  # A constant is stored where it is used, unless it is int32.
            source = "host" if tensor.dtype == tf.int32 else destination
        if source != destination:
            copies[tensor.name] = Copy(tensor, destination)
    yield from copies.values()
    for op in executed_ops:
        for name in (attribute.name for attribute in op.op_def.attr if attribute.type == "func"):
            is_condition = name == "cond"
            call_count = count_iterations(op) + is_condition if op.type in _LOOP_OPS else 1
            callee = _get_callee(op, name)
            yield from call_count * list(iter_copies(callee, count_iterations, has_host_outputs=is_condition))


def _find_loop_bound(loop: tf.Operation) -> tf.Tensor:
    """Return `bound` for a loop that counts from zero while `index < bound`."""
    condition = _get_callee(loop, "cond")
    comparison = _skip_identities(condition.outputs[0]).op
    if comparison.type != "Less":
        raise ValueError(
            f"Expected the condition `index < bound` in {loop.name}. Received: {comparison.type}"
        )
    return loop.inputs[[tensor.name for tensor in condition.inputs].index(comparison.inputs[1].name)]


def count_loop_iterations(graph: tf.Graph, arguments: Sequence[tf.Tensor]) -> dict[str, int]:
    """Evaluate the trip count of each loop of a function's `graph`, without running any loop."""
    loops = [op for op in _list_executed_ops(graph) if op.type in _LOOP_OPS]
    bounds = [_find_loop_bound(loop) for loop in loops]
    graph_def = graph.as_graph_def()
    for node in graph_def.node:  # Control inputs would make a bound wait for the whole forward pass.
        node.input[:] = [name for name in node.input if not name.startswith("^")]
    graph_def = tf.compat.v1.graph_util.extract_sub_graph(graph_def, [bound.op.name for bound in bounds])
    node_names = {node.name for node in graph_def.node}
    feeds = {
        placeholder.name: argument.numpy()
        for placeholder, argument in zip(graph.inputs, arguments, strict=False)  # The rest are variables.
        if placeholder.op.name in node_names
    }
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph_def, name="")
        counts = session.run([bound.name for bound in bounds], feeds)
    return {loop.name: int(count) for loop, count in zip(loops, counts, strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--set", action="append", default=[], help="A config override, as KEY=VALUE.")
    parser.add_argument("--list", action="store_true", help="Also list the copied tensors on stderr.")
    arguments = parser.parse_args()
    if not _list_gpu_kernels("MatMul"):
        sys.exit("This build of TensorFlow registers no GPU kernels.")

    model = build_paper_model(*arguments.set)
    model.compile()
    examples = generate_typical_examples(None, model.config.train.batch_size)
    preprocess = tf.function(model.preprocess_training_batch, autograph=False).get_concrete_function(
        tf.TensorSpec([], tf.int32), tf.TensorSpec([None], tf.string)
    )
    batch = preprocess(tf.constant(0), tf.constant(list(map(proto.serialize, examples))))
    specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, preprocess.structured_outputs)
    with use_device_type("gpu"):
        train_step = tf.function(model.train_step, autograph=False).get_concrete_function(specs)

    iteration_counts = count_loop_iterations(train_step.graph, tf.nest.flatten(batch))
    copies = list(
        iter_copies(train_step.graph, lambda loop: iteration_counts[loop.name], has_host_inputs=True)
    )
    if arguments.list:
        for tensor, destination in copies:
            consumer_types = ", ".join(sorted({op.type for op in tensor.consumers()}))
            print(f"to {destination}: {tensor.name} {tensor.dtype.name} ({consumer_types})", file=sys.stderr)
    copy_counts = Counter(copy.destination for copy in copies)
    measurements = {
        "batch_size": len(examples),
        "loop_iterations": sum(iteration_counts.values()),
        "copies": len(copies),
        "copies_to_device": copy_counts["device"],
        "copies_to_host": copy_counts["host"],
    }
    print(json.dumps(measurements))


if __name__ == "__main__":
    main()
