"""BERT's post-norm transformer block, which the text encoder, the joint encoder and the decoder all use."""

from collections.abc import Sequence
from typing import NamedTuple

from keras import ops

from ssgn_tf.layers.basic import BuiltLayer, Dropout, LayerNorm, compute_attention_bias, dense, gelu
from ssgn_tf.layers.geometry import Tensor
from ssgn_tf.layers.packing import Nodes, SingleTokenPacking
from ssgn_tf.layers.stored_names import keep_stored_names
from ssgn_tf.models.ssgn.layers.feed_forward import apply_in_slices, benefits_from_slicing


class KeyValueCache(NamedTuple):
    """The projected keys and values of one sequence.

    Attributes:
        keys: `(batch_size, num_heads, key_length, head_dim)`.
        values: Same shape as `keys`.
        bias: Added to the attention logits `(batch_size, num_heads, query_length, key_length)`, to which
            it broadcasts. It masks padding and, in the decoder, future positions.
    """

    keys: Tensor
    values: Tensor
    bias: Tensor


@keep_stored_names(attention_output_dense="mix", intermediate_dense="expand", output_dense="contract")
class TransformerBlock(BuiltLayer):
    """Multi-head attention and a feed-forward network, each with a residual connection and a LayerNorm.

    `compute_cache` is separate from `call`, so that the decoder can reuse keys and values across steps.

    Args:
        hidden_dim: The size of the states. The feed-forward network is four times as wide.
        num_heads: The number of attention heads.
    """

    def __init__(self, hidden_dim: int, num_heads: int) -> None:
        super().__init__()
        self.hidden_dim = hidden_dim
        self.num_heads = num_heads
        self.query = dense(hidden_dim, hidden_dim)
        self.key = dense(hidden_dim, hidden_dim)
        self.value = dense(hidden_dim, hidden_dim)
        self.attention_output_dense = dense(hidden_dim, hidden_dim)
        self.intermediate_dense = dense(hidden_dim, 4 * hidden_dim)
        self.output_dense = dense(4 * hidden_dim, hidden_dim)
        self.attention_norm = LayerNorm(hidden_dim)
        self.output_norm = LayerNorm(hidden_dim)

    def compute_cache(self, nodes: Nodes, bias: Tensor | None = None) -> KeyValueCache:
        """Project `nodes` to keys and values. The default `bias` masks their padding."""
        keys = nodes.packing.unpack_heads(self.key(nodes.states), self.num_heads)
        values = nodes.packing.unpack_heads(self.value(nodes.states), self.num_heads)
        if bias is None:
            bias = compute_attention_bias(nodes.packing.mask, keys.dtype)[:, None, None]
        return KeyValueCache(keys, values, bias)

    def call(self, *, nodes: Nodes, caches: Sequence[KeyValueCache], dropout: Dropout) -> Nodes:
        """Update `nodes` by attending to the concatenation of `caches`."""
        scale = (self.hidden_dim // self.num_heads) ** -0.5
        queries = nodes.packing.unpack_heads(self.query(nodes.states) * scale, self.num_heads)
        logits = [ops.matmul(queries, ops.swapaxes(cache.keys, 2, 3)) + cache.bias for cache in caches]
        weights = dropout(ops.softmax(ops.concatenate(logits, axis=-1)))
        attention_output = nodes.packing.pack_heads(_aggregate_values(weights, caches))
        states = self.attention_norm(nodes.states + dropout(self.attention_output_dense(attention_output)))
        # A decoding step has too few rows to make up for copying the slices of the weights.
        if benefits_from_slicing(4 * self.hidden_dim) and not isinstance(nodes.packing, SingleTokenPacking):
            feedforward_output = apply_in_slices(states, self.intermediate_dense, self.output_dense)
        else:
            feedforward_output = self.output_dense(gelu(self.intermediate_dense(states)))
        return nodes.with_states(self.output_norm(states + dropout(feedforward_output)))


def _aggregate_values(weights: Tensor, caches: Sequence[KeyValueCache]) -> Tensor:
    """Sum one product per cache. Concatenating the values would copy the prefix at every decoding step."""
    first_cache, *remaining_caches = caches
    if not remaining_caches:
        return ops.matmul(weights, first_cache.values)
    key_length = ops.shape(first_cache.values)[2]
    first_output = ops.matmul(weights[..., :key_length], first_cache.values)
    return first_output + _aggregate_values(weights[..., key_length:], remaining_caches)


class Encoder(BuiltLayer):
    """A stack of transformer blocks with bidirectional self-attention.

    Args:
        num_layers: The number of blocks; 0 gives the identity.
        hidden_dim: The size of the states.
        num_heads: The number of attention heads.
    """

    def __init__(self, num_layers: int, hidden_dim: int, num_heads: int) -> None:
        super().__init__()
        self.blocks = [TransformerBlock(hidden_dim, num_heads) for _ in range(num_layers)]

    def call(
        self,
        *,
        segments: Sequence[Nodes],
        dropout: Dropout,
        first_layer: int = 0,
        last_layer: int | None = None,
        attention_mask: Tensor | None = None,
    ) -> list[Nodes]:
        """Apply `blocks[first_layer:last_layer]` to the concatenation of `segments`, and split it again.

        `attention_mask` `(batch_size, query_length, key_length)` replaces the mask of the padding.
        """
        nodes = Nodes.concatenate(segments)
        bias = None
        if attention_mask is not None:
            bias = compute_attention_bias(ops.expand_dims(attention_mask, 1), self.compute_dtype)
        for block in list(self.blocks)[first_layer:last_layer]:
            nodes = block(nodes=nodes, caches=[block.compute_cache(nodes, bias)], dropout=dropout)
        return nodes.split(segments)
