"""Return free heap memory to the operating system."""

import ctypes

_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)  # Specific to glibc.


def trim_heap() -> None:
    """Release the free pages of all malloc arenas. Call it after freeing large allocations.

    glibc keeps freed memory in the arena of the thread that allocated it. Without trimming, the peaks of
    requests that ran at different times on different threads would accumulate.
    """
    if _malloc_trim:
        _malloc_trim(0)
