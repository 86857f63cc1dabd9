"""Packed sequences, so that dense layers spend no computation on padding.

Node states are stored packed, as `(row_count, hidden_dim)` with one row per node of the batch. They are
unpacked to the padded layout `(batch_size, sequence_length, hidden_dim)` only for attention.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from keras import ops

from ssgn_tf.layers.backend import find_true_indices, gather, gather_nd
from ssgn_tf.layers.geometry import Tensor


@dataclass(frozen=True)
class Packing:
    """The mapping between a padded tensor `(batch_size, sequence_length, ...)` and packed `(row_count, ...)`.

    The stored indices are int64, because TensorFlow keeps int32 tensors in host memory. The int32 properties
    are for arithmetic with counts, ids and shapes.

    Attributes:
        mask: `(batch_size, sequence_length)`; False for padding.
        pack_indices: `(row_count, 2)`, the example and the position of each packed row.
        unpack_indices: `(batch_size, sequence_length)`, the packed row of each entry. Padding has an
            arbitrary valid index.
    """

    mask: Tensor
    pack_indices: Tensor
    unpack_indices: Tensor

    @classmethod
    def from_lengths(cls, lengths: Tensor, sequence_length: Tensor) -> Packing:
        """Create the packing of sequences of `lengths` `(batch_size,)`, padded to `sequence_length`."""
        return cls.from_mask(ops.arange(sequence_length, dtype="int32") < lengths[:, None])

    @classmethod
    def from_mask(cls, mask: Tensor) -> Packing:
        """Create the packing of the entries where `mask` `(batch_size, sequence_length)` is True."""
        # Entry (0, 0) is packed even if it is padding, so that `unpack_indices` is valid for an empty batch.
        is_packed = ops.concatenate([ops.ones([1], "bool"), ops.reshape(mask, [-1])[1:]])
        shape = ops.shape(mask)
        unpack_indices = ops.reshape(ops.cumsum(ops.cast(is_packed, "int64")) - 1, shape)
        return cls(mask, find_true_indices(ops.reshape(is_packed, shape)), unpack_indices)

    @classmethod
    def concatenate(cls, packings: Sequence[Packing]) -> Packing:
        """Concatenate `packings`: packed rows along axis 0, and padded tensors along axis 1."""
        pack_indices, unpack_indices = [packings[0].pack_indices], [packings[0].unpack_indices]
        position_offset = row_offset = 0
        for previous, packing in pairwise(packings):
            position_offset += ops.shape(previous.mask)[1]
            row_offset += previous.row_count
            offsets = ops.cast(ops.stack([0, position_offset, row_offset]), "int64")
            pack_indices.append(packing.pack_indices + offsets[:2])
            unpack_indices.append(packing.unpack_indices + offsets[2])
        mask = ops.concatenate([packing.mask for packing in packings], axis=1)
        return cls(mask, ops.concatenate(pack_indices), ops.concatenate(unpack_indices, axis=1))

    @property
    def row_count(self) -> Tensor:
        """The number of packed rows, a scalar."""
        return ops.shape(self.pack_indices)[0]

    @property
    def batch_indices(self) -> Tensor:
        """The example of each packed row, int32 `(row_count,)`."""
        return ops.cast(self.pack_indices[:, 0], "int32")

    @property
    def positions(self) -> Tensor:
        """The position of each packed row in its example, int32 `(row_count,)`."""
        return ops.cast(self.pack_indices[:, 1], "int32")

    def pack(self, padded: Tensor) -> Tensor:
        """Convert `(batch_size, sequence_length, ...)` to `(row_count, ...)`."""
        return gather_nd(padded, self.pack_indices)

    def unpack(self, packed: Tensor) -> Tensor:
        """Convert `(row_count, ...)` to `(batch_size, sequence_length, ...)`.

        Padding holds copies of arbitrary rows, so the caller must apply `mask`.
        """
        return gather(packed, self.unpack_indices)

    def unpack_heads(self, packed: Tensor, num_heads: int) -> Tensor:
        """Convert `(row_count, hidden_dim)` to `(batch_size, num_heads, sequence_length, head_dim)`.

        A single gather replaces an unpack and a transpose.
        """
        head_offsets = ops.convert_to_tensor(np.arange(num_heads, dtype=np.int64)[:, None])
        indices = ops.expand_dims(self.unpack_indices, 1) * num_heads + head_offsets
        return gather(ops.reshape(packed, [-1, packed.shape[1] // num_heads]), indices)

    def pack_heads(self, padded: Tensor) -> Tensor:
        """Invert `unpack_heads`."""
        _, num_heads, _, head_dim = padded.shape
        head_offsets = ops.convert_to_tensor(np.outer(range(num_heads), [0, 1, 0]), "int64")
        examples, positions = self.pack_indices[:, :1], self.pack_indices[:, 1:]
        first_head_indices = ops.stack([examples, ops.zeros_like(examples), positions], axis=-1)
        return ops.reshape(gather_nd(padded, first_head_indices + head_offsets), [-1, num_heads * head_dim])


class SingleTokenPacking(Packing):
    """The packing of one token per example, as in a decoding step. It has no padding and needs no gather."""

    @classmethod
    def from_batch_size(cls, batch_size: Tensor) -> SingleTokenPacking:
        """Create the packing of `batch_size` sequences of length 1."""
        mask = ops.ones([batch_size, 1], "bool")
        pack_indices = find_true_indices(mask)
        return cls(mask, pack_indices, pack_indices[:, :1])

    def unpack(self, packed: Tensor) -> Tensor:
        return ops.expand_dims(packed, 1)

    def unpack_heads(self, packed: Tensor, num_heads: int) -> Tensor:
        return ops.reshape(packed, [-1, num_heads, 1, packed.shape[1] // num_heads])

    def pack_heads(self, padded: Tensor) -> Tensor:
        return ops.reshape(padded, [-1, padded.shape[1] * padded.shape[3]])


@dataclass(frozen=True)
class Nodes:
    """The packed states of a batch of nodes.

    Attributes:
        states: `(row_count, hidden_dim)`.
        packing: The mapping between `states` and the padded batch.
    """

    states: Tensor
    packing: Packing

    @classmethod
    def concatenate(cls, segments: Sequence[Nodes]) -> Nodes:
        """Concatenate each example's sequences from `segments`, in order."""
        if len(segments) == 1:
            return segments[0]
        states = ops.concatenate([segment.states for segment in segments])
        return cls(states, Packing.concatenate([segment.packing for segment in segments]))

    def split(self, segments: Sequence[Nodes]) -> list[Nodes]:
        """Invert `concatenate(segments)`: divide these states among the packings of `segments`."""
        if len(segments) == 1:
            return [self]
        outputs, start = [], 0
        for segment in segments:
            outputs.append(segment.with_states(self.states[start : start + segment.packing.row_count]))
            start += segment.packing.row_count
        return outputs

    def with_states(self, states: Tensor) -> Nodes:
        """Return the same nodes with new `states`."""
        return Nodes(states, self.packing)

    def grid(self) -> Tensor:
        """Unpack the states to `(batch_size, sequence_length, hidden_dim)`. Padding is arbitrary."""
        return self.packing.unpack(self.states)
