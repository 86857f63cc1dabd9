"""Training failures that the input did not cause."""

from data_tfrecord.errors import OperationError


class TrainingDivergedError(OperationError):
    """The loss or a weight is no longer finite."""


class WorkerLostError(OperationError):
    """Another worker of the cluster stopped or became unreachable."""
