"""The events that were sent to us and are not counted yet."""

from __future__ import annotations

import os
import sys
import threading
from collections import deque
from collections.abc import Iterator

WEBHOOK, STANDARD_INPUT = "the webhook", "standard input"
MOST_BATCH_BYTES = 16 << 20
_MOST_BYTES = 32 << 20
_OVERHEAD = 1024
_FULL = "events came faster than the watcher could count them"


class Inbox:
    """A sender never waits for us. What finds no room is dropped, and noted."""

    def __init__(self) -> None:
        self.news = threading.Event()
        self.dropped = 0
        self._lock = threading.Lock()
        self._bytes = 0
        self._batches: deque[tuple[str, bytes]] = deque()
        self._losses: dict[str, str] = {}

    def __bool__(self) -> bool:
        return bool(self._batches)

    def reserve(self, size: int) -> bool:
        """Room for bytes that are still arriving; a negative size gives it back."""
        with self._lock:
            fits = size < 0 or self._bytes + size <= _MOST_BYTES
            self._bytes += size if fits else 0
        return fits

    def put(self, source: str, batch: bytes) -> None:
        if self.reserve(len(batch) + _OVERHEAD):
            self._batches.append((source, batch))
            self.news.set()
        else:
            self.drop(source)

    def drop(self, source: str, cause: str = _FULL) -> None:
        with self._lock:
            self.dropped += 1
            self._losses[source] = cause

    def batches(self) -> Iterator[tuple[str, bytes]]:
        while self._batches:
            source, batch = self._batches.popleft()
            self.reserve(-len(batch) - _OVERHEAD)
            yield source, batch

    def losses(self) -> dict[str, str]:
        """Why each source has lost events since the last call."""
        with self._lock:
            losses, self._losses = self._losses, {}
        return losses


def forward_standard_input(inbox: Inbox) -> None:
    """Until it ends, as whole lines. The API server itself may be at the other end of the pipe."""
    rest = b""
    while chunk := os.read(sys.stdin.fileno(), 1 << 20):
        lines, end, rest = (rest + chunk).rpartition(b"\n")
        if end:
            inbox.put(STANDARD_INPUT, lines + end)
        if len(rest) > MOST_BATCH_BYTES:
            inbox.drop(STANDARD_INPUT, "a line was longer than any event")
            rest = b""
    if rest:
        inbox.put(STANDARD_INPUT, rest + b"\n")
