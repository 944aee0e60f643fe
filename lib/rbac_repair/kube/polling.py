"""Waiting for a cluster to catch up."""

from __future__ import annotations

import time
from collections.abc import Iterator


def polling(seconds: float, pause: float = 0.1) -> Iterator[None]:
    """Yields at once, then after each pause, and once more when the time is up.

    A long look, such as a list of thousands of pods, is work for the server too, so the pause is at least as long.
    """
    end = time.monotonic() + seconds
    while (started := time.monotonic()) < end:
        yield
        now = time.monotonic()
        time.sleep(max(0.0, min(max(pause, now - started), end - now)))
    yield
