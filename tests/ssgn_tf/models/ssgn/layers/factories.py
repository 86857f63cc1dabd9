"""Inputs for the tests of single graph layers."""

import tensorflow as tf

from ssgn_tf.layers.packing import Nodes, Packing


def make_nodes(states):
    """Create a batch of one example from `states` `(node_count, hidden_dim)`."""
    return Nodes(
        tf.constant(states, tf.float32), Packing.from_lengths(tf.constant([len(states)]), len(states))
    )
