"""The exception for a failed request, with TF-Serving's status code."""

from grpc import StatusCode

from data_tfrecord.errors import OperationError

_MAX_MESSAGE_LENGTH = 1024  # gRPC sends the message as a header, and drops a call whose header is too large.


class ServingError(OperationError):
    """A request that was rejected or that failed.

    Args:
        message: The cause. It is truncated and collapsed to a single line.
        code: The gRPC status code, which is also available as the attribute `code`.
    """

    def __init__(self, message: str, code: StatusCode = StatusCode.INVALID_ARGUMENT) -> None:
        super().__init__(" ".join(message[:_MAX_MESSAGE_LENGTH].split()))
        self.code = code
