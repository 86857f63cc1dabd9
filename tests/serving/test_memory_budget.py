import pytest
from grpc import StatusCode

from serving.errors import ServingError
from serving.server.memory_budget import EXEMPT_BYTES, MemoryBudget


def test_large_request_is_rejected_while_others_fill_the_budget():
    budget = MemoryBudget(capacity=100)
    with budget.open_reservation() as second_reservation:
        with budget.open_reservation() as first_reservation:
            first_reservation.add_bytes(EXEMPT_BYTES + 60)
            second_reservation.add_bytes(EXEMPT_BYTES + 40)
            with pytest.raises(ServingError) as raised:
                second_reservation.add_bytes(1)
            assert (raised.value.code, budget.reserved_bytes) == (StatusCode.UNAVAILABLE, 100)
        second_reservation.add_bytes(1)
    assert budget.reserved_bytes == 0


def test_single_request_may_exceed_the_budget_and_small_requests_are_still_admitted():
    budget = MemoryBudget(capacity=100)
    with budget.open_reservation() as large_reservation, budget.open_reservation() as small_reservation:
        large_reservation.add_bytes(EXEMPT_BYTES + 500)
        with large_reservation.get_codec_lock():
            small_reservation.add_bytes(EXEMPT_BYTES)
            assert small_reservation.get_codec_lock() is not large_reservation.get_codec_lock()
        assert budget.reserved_bytes == 500
