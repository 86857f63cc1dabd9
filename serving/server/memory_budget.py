"""Bound the memory that concurrent requests hold outside the graph: bodies, inputs and outputs."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from grpc import StatusCode

from serving.errors import ServingError
from serving.server.heap import trim_heap

BUDGET_BYTES = 128 * 2**20
# These bytes of each request are not charged to the budget, so small requests are never rejected.
# The number of request threads bounds the total.
EXEMPT_BYTES = 512 * 2**10


class MemoryBudget:
    """The bytes that all requests may hold together. A single request may exceed `capacity`."""

    def __init__(self, capacity: int = BUDGET_BYTES) -> None:
        self.capacity = capacity
        self.reserved_bytes = 0
        self.codec_lock = threading.Lock()
        self._lock = threading.Lock()

    @contextmanager
    def open_reservation(self) -> Iterator[Reservation]:
        """Yield an empty reservation for one request, and release it on exit."""
        reservation = Reservation(self)
        try:
            yield reservation
        finally:
            if reservation.byte_count > EXEMPT_BYTES:
                trim_heap()
            self.resize_reservation(reservation, 0)

    def resize_reservation(self, reservation: Reservation, byte_count: int) -> None:
        """Set the size of `reservation`, or raise `ServingError` (UNAVAILABLE) if it is over budget."""
        charged_bytes = max(byte_count - EXEMPT_BYTES, 0)
        with self._lock:
            other_bytes = self.reserved_bytes - max(reservation.byte_count - EXEMPT_BYTES, 0)
            if charged_bytes and other_bytes and other_bytes + charged_bytes > self.capacity:
                raise ServingError("too many large requests are in progress", StatusCode.UNAVAILABLE)
            self.reserved_bytes = other_bytes + charged_bytes
            reservation.byte_count = byte_count


@dataclass
class Reservation:
    """The bytes that one request holds."""

    budget: MemoryBudget
    byte_count: int = 0

    def add_bytes(self, byte_count: int) -> None:
        """Reserve `byte_count` more bytes, or raise `ServingError` (UNAVAILABLE)."""
        self.budget.resize_reservation(self, self.byte_count + byte_count)

    def get_codec_lock(self) -> AbstractContextManager[object]:
        """Return the lock to hold while decoding or encoding, which needs several times the reserved bytes.

        Large requests share one lock, and small requests need none.
        """
        return self.budget.codec_lock if self.byte_count > EXEMPT_BYTES else nullcontext()
