"""The embedded server's limits on one request. The graph enforces `data_tfrecord.limits` on each row."""

from serving.errors import ServingError

MAX_REQUEST_BYTES = 64 * 2**20
MAX_REQUEST_VALUES = MAX_REQUEST_BYTES // 4
# Strings and nested messages use far more memory when parsed than when serialized. The limit allows
# `MAX_BATCH_ROWS` rows with the maximum numbers of words and objects.
MAX_REQUEST_ENTRIES = 400_000
MAX_JSON_VALUES = 2_000_000
MAX_TENSOR_RANK = 8
MAX_BATCH_ROWS = 64
MAX_GRPC_RESPONSE_VALUES = 2**26
MAX_JSON_RESPONSE_VALUES = 2**23

# The limits of the `:answer` endpoint.
MAX_UPLOAD_BYTES = 32 * 2**20
MAX_UPLOAD_PAGES = 20
MAX_PAGE_PIXELS = 62_000_000
MAX_QUESTIONS = 32
MAX_QUESTION_BYTES = 1024


def validate_count(count: int, limit: int, unit: str) -> None:
    """Raise `ServingError` if `count`, a number of `unit` such as "rows", exceeds `limit`."""
    if count > limit:
        raise ServingError(f"{count:,} {unit}: the limit for one request is {limit:,}")
