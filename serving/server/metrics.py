"""The embedded server's Prometheus metrics. No label contains text from a request."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from grpc import StatusCode
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from serving.errors import ServingError

_LATENCY_BUCKETS = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60)
_ROW_COUNT_BUCKETS = (1, 2, 4, 8, 16, 32, 64)


class Metrics:
    """The collectors of one server, in their own `registry`."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "ssgn_requests", "Predict and answer requests.", ["api", "code"], registry=registry
        )
        self._request_seconds = Histogram(
            "ssgn_request_seconds", "Request latency.", ["api"], buckets=_LATENCY_BUCKETS, registry=registry
        )
        self.batch_rows = Histogram(
            "ssgn_batch_rows", "Rows per batch.", buckets=_ROW_COUNT_BUCKETS, registry=registry
        )
        self.queued_requests = Gauge("ssgn_queued_requests", "Requests awaiting a batch.", registry=registry)
        self.pending_images = Gauge(
            "ssgn_pending_images", "Answer requests that are uploading, queued or running.", registry=registry
        )
        self.reserved_bytes = Gauge("ssgn_reserved_bytes", "Memory of large requests.", registry=registry)
        self.model_version = Gauge("ssgn_model_version", "The served version number.", registry=registry)

    @contextmanager
    def track_request(self, api: str) -> Iterator[None]:
        """Record the latency and the status code of the block under the label `api`."""
        start_time, code = time.perf_counter(), StatusCode.INTERNAL
        try:
            yield
            code = StatusCode.OK
        except ServingError as error:
            code = error.code
            raise
        finally:
            self._requests.labels(api, code.name).inc()
            self._request_seconds.labels(api).observe(time.perf_counter() - start_time)
