"""DETR with a ResNet-50 (Carion et al. 2020), for inference, with the publisher's weights."""

from collections.abc import Mapping
from typing import Any

import keras
import keras_hub
import numpy as np
from keras import layers, ops
from numpy.typing import NDArray

Weights = Mapping[str, NDArray[Any]]

HIDDEN_DIM, NUM_HEADS, NUM_LAYERS = 256, 8, 6
FEATURE_MAP_DIM = 2048
_RESNET_BLOCK_COUNTS = (3, 4, 6, 3)


class Detr(keras.Model):
    """DETR's network, for one image at a time.

    Args:
        weights: The arrays of facebook/detr-resnet-50, by their names in its safetensors file.
    """

    def __init__(self, weights: Weights) -> None:
        super().__init__(dtype="float32")
        self.resnet = _build_resnet(_select_weights(weights, "model.backbone.conv_encoder.model"))
        self.projection = _build_dense(_select_weights(weights, "model.input_projection"))
        self.encoder = [
            _TransformerLayer(_select_weights(weights, f"model.encoder.layers.{i}"))
            for i in range(NUM_LAYERS)
        ]
        self.decoder = [
            _TransformerLayer(_select_weights(weights, f"model.decoder.layers.{i}"))
            for i in range(NUM_LAYERS)
        ]
        self.decoder_norm = _build_layer_norm(_select_weights(weights, "model.decoder.layernorm"))
        self.queries = ops.convert_to_tensor(weights["model.query_position_embeddings.weight"][None])
        self.classifier = _build_dense(_select_weights(weights, "class_labels_classifier"))
        self.box_head = [
            _build_dense(_select_weights(weights, f"bbox_predictor.layers.{i}"), activation)
            for i, activation in enumerate(("relu", "relu", "sigmoid"))
        ]
        self.built = True

    def call(self, pixels: Any) -> tuple[Any, Any, Any]:
        """Run the network on normalized `pixels` of shape `(1, height, width, 3)`.

        Returns:
            The class logits `(1, 100, 92)`, whose last class is "no object"; the boxes `(1, 100, 4)`, as
            center x, center y, width and height in fractions of the image; and the ResNet's feature map
            `(1, height / 32, width / 32, 2048)`.
        """
        feature_map = self.resnet(pixels, training=False)
        positions = _compute_position_encodings(ops.shape(feature_map)[1], ops.shape(feature_map)[2])
        memory = self.projection(ops.reshape(feature_map, (1, -1, FEATURE_MAP_DIM)))
        for layer in self.encoder:
            memory = layer(memory, positions)
        states = ops.zeros_like(self.queries)
        for layer in self.decoder:
            states = layer(states, self.queries, memory, positions)
        boxes = states = self.decoder_norm(states)
        for layer in self.box_head:
            boxes = layer(boxes)
        return self.classifier(states), boxes, feature_map


class _TransformerLayer(layers.Layer):
    """A post-norm transformer layer. Positions are added to queries and keys, never to values."""

    def __init__(self, weights: Weights) -> None:
        super().__init__(dtype="float32")
        self.attention = _build_attention(_select_weights(weights, "self_attn"))
        self.attention_norm = _build_layer_norm(_select_weights(weights, "self_attn_layer_norm"))
        if _select_weights(weights, "encoder_attn"):
            self.cross_attention = _build_attention(_select_weights(weights, "encoder_attn"))
            self.cross_norm = _build_layer_norm(_select_weights(weights, "encoder_attn_layer_norm"))
        self.intermediate_dense = _build_dense(_select_weights(weights, "fc1"), "relu")
        self.output_dense = _build_dense(_select_weights(weights, "fc2"))
        self.norm = _build_layer_norm(_select_weights(weights, "final_layer_norm"))
        self.built = True

    def call(self, states: Any, positions: Any, memory: Any = None, memory_positions: Any = None) -> Any:
        queries = states + positions
        states = self.attention_norm(states + self.attention(queries, value=states, key=queries))
        if memory is not None:
            attended = self.cross_attention(states + positions, value=memory, key=memory + memory_positions)
            states = self.cross_norm(states + attended)
        return self.norm(states + self.output_dense(self.intermediate_dense(states)))


def _compute_position_encodings(height: Any, width: Any) -> Any:
    """Return `(1, height * width, 256)`: the sinusoidal encoding of each cell's row, then of its column."""
    periods = 10_000 ** (np.arange(HIDDEN_DIM // 4, dtype=np.float32) * 4 / HIDDEN_DIM)

    def encode_axis(length: Any) -> Any:
        fractions = ops.cast(ops.arange(length) + 1, "float32") / ops.cast(length, "float32")
        angles = 2 * np.pi * fractions[:, None] / periods
        return ops.reshape(ops.stack([ops.sin(angles), ops.cos(angles)], -1), (-1, HIDDEN_DIM // 2))

    shape = (height, width, HIDDEN_DIM // 2)
    encodings = [
        ops.broadcast_to(encode_axis(height)[:, None], shape),
        ops.broadcast_to(encode_axis(width)[None], shape),
    ]
    return ops.reshape(ops.concatenate(encodings, -1), (1, -1, HIDDEN_DIM))


def _build_resnet(weights: Weights) -> keras.Model:
    resnet = keras_hub.models.ResNetBackbone(
        input_conv_filters=[64],
        input_conv_kernel_sizes=[7],
        stackwise_num_filters=[64, 128, 256, 512],
        stackwise_num_blocks=list(_RESNET_BLOCK_COUNTS),
        stackwise_num_strides=[1, 2, 2, 2],
        block_type="bottleneck_block",
        data_format="channels_last",
        dtype="float32",
    )
    source_names = {"conv1": ("conv1", "bn1")}
    for stack, block_count in enumerate(_RESNET_BLOCK_COUNTS):
        shortcut = f"layer{stack + 1}.0.downsample"
        source_names[f"stack{stack}_block0_0"] = f"{shortcut}.0", f"{shortcut}.1"
        for block in range(block_count):
            source_prefix = f"layer{stack + 1}.{block}"
            source_names |= {
                f"stack{stack}_block{block}_{i}": (f"{source_prefix}.conv{i}", f"{source_prefix}.bn{i}")
                for i in (1, 2, 3)
            }
    for layer_prefix, (convolution, norm) in source_names.items():
        resnet.get_layer(f"{layer_prefix}_conv").set_weights(
            [weights[f"{convolution}.weight"].transpose(2, 3, 1, 0)]
        )
        parameter_names = ("weight", "bias", "running_mean", "running_var")
        resnet.get_layer(f"{layer_prefix}_bn").set_weights(
            [weights[f"{norm}.{name}"] for name in parameter_names]
        )
    return resnet


def _build_attention(weights: Weights) -> layers.Layer:
    layer = layers.MultiHeadAttention(NUM_HEADS, HIDDEN_DIM // NUM_HEADS, dtype="float32")
    layer.build((None, None, HIDDEN_DIM), (None, None, HIDDEN_DIM))
    arrays = [
        weights[f"{name}_proj.{part}"].T for name in ("q", "k", "v", "out") for part in ("weight", "bias")
    ]
    layer.set_weights(
        [array.reshape(variable.shape) for array, variable in zip(arrays, layer.weights, strict=True)]
    )
    return layer


def _build_dense(weights: Weights, activation: str | None = None) -> layers.Layer:
    kernel = weights["weight"].reshape(len(weights["bias"]), -1).T
    layer = layers.Dense(kernel.shape[1], activation, kernel_initializer="zeros", dtype="float32")
    layer.build((None, kernel.shape[0]))
    layer.set_weights([kernel, weights["bias"]])
    return layer


def _build_layer_norm(weights: Weights) -> layers.Layer:
    layer = layers.LayerNormalization(epsilon=1e-5, dtype="float32")
    layer.build((None, None, HIDDEN_DIM))
    layer.set_weights([weights["weight"], weights["bias"]])
    return layer


def _select_weights(weights: Weights, prefix: str) -> Weights:
    return {
        name.removeprefix(f"{prefix}."): array
        for name, array in weights.items()
        if name.startswith(f"{prefix}.")
    }
