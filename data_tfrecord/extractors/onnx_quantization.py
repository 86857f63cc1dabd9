"""Quantize the feed-forward blocks and the output layer of a PP-OCRv6 network to 8-bit integers.

These matrix products are most of the network's cost. The blocks' 1 x 1 convolutions become channels-last
products, for which ONNX Runtime has a kernel that takes a scale for each output channel.
"""

from collections.abc import Callable, Sequence

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from data_tfrecord.example import FloatArray

_CONTRIB_DOMAIN = "com.microsoft"
# A convolution and its bias, the five operators of a GELU, and a second convolution and its bias.
_FEED_FORWARD_OPS = ("Conv", "Add", "Identity", "Identity", "Div", "Erf", "Add", "Mul", "Mul", "Conv", "Add")
_OUTPUT_LAYER_OPS = ("MatMul", "Add", "Identity", "Softmax")
# Below 127, because the AVX2 kernel adds two products in a saturating 16-bit integer.
_MAX_QUANTIZED_WEIGHT = 100


def quantize_model(model: ModelProto, run_model: Callable[[ModelProto], Sequence[FloatArray]]) -> ModelProto:
    """Return a quantized copy of `model`. The scales of its activations are computed in each run.

    Args:
        model: A detection or recognition network.
        run_model: Returns the outputs of a model for a typical input. It is called once, to estimate the
            mean error that rounding adds to the output of each layer, which is subtracted from its bias.
    """
    nodes = list(model.graph.node)
    block_indices = _find_sequences(nodes, _FEED_FORWARD_OPS)
    output_indices = _find_sequences(nodes, _OUTPUT_LAYER_OPS)
    second_offset = len(_FEED_FORWARD_OPS) - 2
    layer_indices = [*block_indices, *(index + second_offset for index in block_indices), *output_indices]
    input_names = [nodes[index].input[0] for index in layer_indices]
    activations = dict(zip(layer_indices, run_model(_replace_outputs(model, input_names)), strict=True))
    initializers = {tensor.name: tensor for tensor in model.graph.initializer}

    def create_layer(index: int, input_name: str, output_name: str) -> NodeProto:
        kernel, bias = (numpy_helper.to_array(initializers[node.input[1]]) for node in nodes[index:][:2])
        if nodes[index].op_type == "Conv":
            kernel, input_mean = kernel[:, :, 0, 0].T, activations[index].mean((0, 2, 3))
        else:
            input_mean = activations[index].mean((0, 1))
        weights = _quantize_weights(kernel, bias.ravel(), input_mean)
        names = [f"{output_name}/{name}" for name in ("kernel", "scale", "bias")]
        for name, array in zip(names, weights, strict=True):
            initializers[name] = numpy_helper.from_array(array, name)
        inputs = [input_name, names[0], names[1], "", names[2]]  # the kernel has no zero point
        return helper.make_node("DynamicQuantizeMatMul", inputs, [output_name], domain=_CONTRIB_DOMAIN)

    # Later nodes are replaced first, so that the earlier indices stay valid.
    for index in reversed(output_indices):
        nodes[index : index + 2] = [create_layer(index, nodes[index].input[0], nodes[index + 1].output[0])]
    for index in reversed(block_indices):
        end_index = index + len(_FEED_FORWARD_OPS)
        name = nodes[end_index - 1].output[0]
        nodes[index:end_index] = [
            helper.make_node("Transpose", nodes[index].input[:1], [f"{name}/input"], perm=(0, 2, 3, 1)),
            create_layer(index, f"{name}/input", f"{name}/hidden"),
            helper.make_node("Gelu", [f"{name}/hidden"], [f"{name}/gelu"], domain=_CONTRIB_DOMAIN),
            create_layer(index + second_offset, f"{name}/gelu", f"{name}/output"),
            helper.make_node("Transpose", [f"{name}/output"], [name], perm=(0, 3, 1, 2)),
        ]
    used_names = {name for node in nodes for name in node.input}
    tensors = [tensor for name, tensor in initializers.items() if name in used_names]
    quantized_model = helper.make_model(
        helper.make_graph(nodes, model.graph.name, model.graph.input, model.graph.output, tensors),
        ir_version=model.ir_version,
        opset_imports=[*model.opset_import, helper.make_opsetid(_CONTRIB_DOMAIN, 1)],
    )
    quantized_model.metadata_props.extend(model.metadata_props)
    return quantized_model


def _find_sequences(nodes: Sequence[NodeProto], op_types: tuple[str, ...]) -> list[int]:
    """Return the start index of each run of `nodes` that has the given `op_types`."""
    node_types = tuple(node.op_type for node in nodes)
    return [index for index in range(len(nodes)) if node_types[index : index + len(op_types)] == op_types]


def _replace_outputs(model: ModelProto, output_names: Sequence[str]) -> ModelProto:
    result = ModelProto()
    result.CopyFrom(model)
    del result.graph.output[:]
    result.graph.output.extend(
        helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in output_names
    )
    return result


def _quantize_weights(kernel: FloatArray, bias: FloatArray, input_mean: FloatArray) -> list[np.ndarray]:
    """Return the int8 `kernel` `(input_dim, output_dim)`, its scales, and the corrected `bias`."""
    scales = np.maximum(np.abs(kernel).max(0) / _MAX_QUANTIZED_WEIGHT, np.finfo(np.float32).tiny)
    levels = np.round(kernel / scales)
    return [levels.astype(np.int8), scales, bias + input_mean @ (kernel - levels * scales)]
