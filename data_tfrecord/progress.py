"""Progress on stderr: a bar on a terminal, and a line at intervals in a log file."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

_LOG_INTERVAL_SECONDS = 15


class _LineWriter:
    """Writes each redraw of a bar as a line of its own."""

    def write(self, text: str) -> None:
        if line := text.strip():
            print(line, file=sys.stderr, flush=True)


def create_progress_bar(
    description: str, items: Iterable[Any] | None = None, *, total: int | None = None, initial: int = 0
) -> tqdm:
    """Create a progress bar. It appears after a delay, so that a short task prints nothing.

    Args:
        description: The text before the bar.
        items: The items to iterate over. Without them, call `update` on the bar.
        total: The number of items, if it is known.
        initial: The number of items that are already processed.
    """
    options: dict[str, Any] = {"delay": 1}
    if not sys.stderr.isatty():
        interval = _LOG_INTERVAL_SECONDS
        options = {"file": _LineWriter(), "delay": interval, "mininterval": interval, "ncols": 0}
    return tqdm(items, description, total, leave=False, initial=initial, miniters=1, **options)
