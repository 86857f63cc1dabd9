"""The interface of SSGN's graph layers, built-in and user-defined, and the registry of their classes."""

import importlib
import sys
from dataclasses import dataclass
from pathlib import Path

from keras import ops

from data_tfrecord.errors import InputError
from ssgn_tf.config import GraphConfig
from ssgn_tf.layers.backend import gather_nd, scatter_nd
from ssgn_tf.layers.basic import BuiltLayer
from ssgn_tf.layers.geometry import Tensor
from ssgn_tf.layers.packing import Nodes

EDGE_FEATURE_DIM = 5

LAYER_REGISTRY: dict[str, type[GraphLayer]] = {}


@dataclass(frozen=True)
class Edges:
    """The edges of a batch after pruning, both as a dense mask and as a list that is sorted by example.

    Attributes:
        mask: `(batch_size, receiver_count, sender_count)`; False for a pruned edge and for padding.
        indices: int64 `(edge_count, 3)`, the batch, receiver and sender index of each edge.
        features: `(edge_count, 5)`, from Eq. 1.
    """

    mask: Tensor
    indices: Tensor
    features: Tensor

    @property
    def places(self) -> Tensor:
        """`indices` as int32, which `ops.scatter` needs with a shape from `ops.shape`."""
        return ops.cast(self.indices, "int32")

    def scatter_to_dense(self, values: Tensor) -> Tensor:
        """Scatter `values` `(edge_count,)` to the shape of `mask`, with 0 where there is no edge."""
        return scatter_nd(self.indices, values, ops.shape(self.mask))

    def aggregate_features(self, weights: Tensor) -> Tensor:
        """Compute the weighted sum of each receiver's edge features.

        Args:
            weights: `(batch_size, receiver_count, sender_count)`.

        Returns:
            A tensor of shape `(batch_size, receiver_count, 5)`.
        """
        weighted_features = ops.expand_dims(gather_nd(weights, self.indices), 1) * self.features
        output_shape = [*ops.shape(self.mask)[:2], EDGE_FEATURE_DIM]
        return scatter_nd(self.indices[:, :2], weighted_features, output_shape)


class GraphLayer(BuiltLayer):
    """The base class of a layer that performs one round of message passing over one edge set.

    A subclass creates its weights in `__init__` and implements `call`. The config key `graph.layer` selects
    it as `module:Class`, or by the `name` keyword of its class definition. docs/research.md has an example.

    Args:
        config: The `graph` section of the model's config.
        width: The hidden dimension of the node states.
    """

    def __init_subclass__(cls, name: str = "") -> None:
        super().__init_subclass__()
        LAYER_REGISTRY[name or f"{cls.__module__}:{cls.__name__}"] = cls

    def __init__(self, config: GraphConfig, width: int) -> None:
        super().__init__()

    def call(
        self, *, receivers: Nodes, senders: Nodes, edges: Edges, question: Nodes
    ) -> tuple[Tensor, Tensor]:
        """Update the states of `receivers` from the `senders` that `edges` connects them to.

        Returns:
            The new states, with the shape of `receivers.states`, and the edge weights, with the shape of
            `edges.mask`.
        """
        raise NotImplementedError


def get_layer_class(name: str) -> type[GraphLayer]:
    """Look up a registered `GraphLayer` subclass. Nothing is imported, so a stored config cannot run code.

    Raises:
        InputError: If no subclass is registered under `name`.
    """
    if name not in LAYER_REGISTRY:
        module_name = name.partition(":")[0]
        raise InputError(
            f"graph.layer: {name} is not loaded. If you trust {module_name}, import it first, "
            f"or run: ssgn --import {module_name} COMMAND"
        )
    return LAYER_REGISTRY[name]


def import_layer(name: str | None) -> None:
    """Import the module of the layer `module:Class`. Call this only for a config that the user supplied.

    Raises:
        InputError: If the module is missing or does not define that `GraphLayer` subclass.
    """
    if name and name not in LAYER_REGISTRY:
        import_user_module(name.partition(":")[0])
        if name not in LAYER_REGISTRY:
            raise InputError(f"graph.layer: {name} is not a subclass of GraphLayer that its module defines")


def import_user_module(module_name: str) -> None:
    """Import a module from `sys.path` or, with lower priority, from the working directory.

    Raises:
        InputError: If the module is missing.
    """
    working_directory = str(Path.cwd())
    sys.path.append(working_directory)
    try:
        importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise InputError(f"cannot import {module_name}: {error}") from None
    finally:
        sys.path.remove(working_directory)
