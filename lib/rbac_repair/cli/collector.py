"""Keeping the garbage collector away from a large policy."""

from __future__ import annotations

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """For a short job. Roles and bindings hold no cycles, and scanning them takes as long as decoding them."""
    was_enabled = gc.isenabled()
    gc.disable()
    # Python would otherwise scan all that is left once more on its way out.
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
