"""Options for Grappler, TensorFlow's graph optimizer, that halve the time of a signature's first call."""

from collections.abc import Iterator
from contextlib import contextmanager

from tensorflow.core.protobuf.config_pb2 import ConfigProto
from tensorflow.core.protobuf.rewriter_config_pb2 import RewriterConfig
from tensorflow.python.eager import context

# On these models, the disabled passes and the second iteration change neither the outputs nor the latency.
_REWRITE_OPTIONS = RewriterConfig(
    disable_tfg_optimizer=True,
    layout_optimizer=RewriterConfig.OFF,
    memory_optimization=RewriterConfig.NO_MEM_OPT,
    meta_optimizer_iterations=RewriterConfig.ONE,
)


def build_inference_config() -> ConfigProto:
    """Return the process's settings from `tf.config`, with the Grappler options for inference."""
    config = context.context().config  # The property returns a copy.
    config.graph_options.rewrite_options.MergeFrom(_REWRITE_OPTIONS)
    return config


@contextmanager
def use_inference_config() -> Iterator[None]:
    """Apply the Grappler options for inference to the `tf.function`s that this thread calls in the block.

    `tf.config.optimizer` lacks most of these options, and would also apply them to training.
    """
    eager_context = context.context()
    saved_options = eager_context.function_call_options
    config = ConfigProto.FromString(saved_options.config_proto_serialized)
    config.graph_options.rewrite_options.MergeFrom(_REWRITE_OPTIONS)
    eager_context.function_call_options = context.FunctionCallOptions(saved_options.executor_type, config)
    try:
        yield
    finally:
        eager_context.function_call_options = saved_options
