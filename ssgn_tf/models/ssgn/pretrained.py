"""Copy pretrained BERT and fc7 weights into SSGN's layers."""

from collections.abc import Sequence

import keras
import numpy as np

from data_tfrecord.errors import InputError, prefix_errors
from data_tfrecord.readers.mmf import fc7
from ssgn_tf.models.ssgn.config import MAX_QUESTION_TOKENS, TextEncoderConfig
from ssgn_tf.models.ssgn.layers.text_encoder import TextEncoder
from ssgn_tf.optimization.pretrained import Bert


def validate_text_config(bert: Bert, config: TextEncoderConfig) -> None:
    """Raise `InputError` unless a text encoder of `config` can hold the first layers of `bert`."""
    if (config.width, config.heads) != (bert.hidden_dim, bert.num_heads) or config.layers > bert.num_layers:
        raise InputError(
            f"{config.preset} needs text.width {bert.hidden_dim}, text.heads {bert.num_heads} "
            f"and text.layers of at most {bert.num_layers}. Received: text.width={config.width}, "
            f"text.heads={config.heads}, text.layers={config.layers}"
        )


def copy_bert_weights(bert: Bert, text_encoder: TextEncoder) -> None:
    """Assign the embeddings and the first transformer layers of `bert` to `text_encoder`."""
    (token_embeddings,) = bert.layer_weights["token_embedding"]
    (position_embeddings,) = bert.layer_weights["position_embedding"]
    (segment_embeddings,) = bert.layer_weights["segment_embedding"]
    text_encoder.table.assign(token_embeddings[: text_encoder.table.shape[0]])
    text_encoder.positions.assign(position_embeddings[:MAX_QUESTION_TOKENS] + segment_embeddings[0])
    if text_encoder.segment_offset is not None:
        text_encoder.segment_offset.assign(segment_embeddings[-1:] - segment_embeddings[0])
    text_encoder.norm.set_weights(bert.layer_weights["embeddings_layer_norm"])
    for index, block in enumerate(text_encoder.encoder.blocks):
        layers_in_bert_order = (
            *(block.query, block.key, block.value, block.attention_output_dense),
            *(block.attention_norm, block.output_norm, block.intermediate_dense, block.output_dense),
        )
        variables = [variable for layer in layers_in_bert_order for variable in layer.weights]
        for variable, array in zip(variables, bert.layer_weights[f"transformer_layer_{index}"], strict=True):
            variable.assign(np.reshape(array, variable.shape))


def load_fc7(directory: str, layers: Sequence[keras.Layer]) -> None:
    """Assign the fc7 weights in `directory`, which are in MMF's format, to each of the dense `layers`.

    Raises:
        InputError: If the files are missing or their shape differs from that of a layer.
    """
    with prefix_errors("inputs.fc7"):
        kernel, bias = fc7.read_fc7_weights(directory)
        for layer in layers:
            if kernel.shape != layer.kernel.shape:
                raise InputError(
                    f"{directory}: the kernel has shape {kernel.shape}, "
                    f"but inputs.appearance_width is {layer.units}"
                )
            layer.set_weights([kernel, bias])
