"""A listening socket that accepts no more connections than the process has open files for."""

from __future__ import annotations

import resource
import socket
from contextlib import suppress
from typing import Any

from rbac_repair.features.record.pure.losses import Loss, Losses

MOST_CONNECTIONS = 10_000
"""A tenant decides how many its pods open, and must not fill our memory."""
_SPARE_FILES = 128
"""For our own calls, without which no pod could be evicted at the end."""


class Listener(socket.socket):
    """At the limit on open files asyncio would stop accepting, and callers would wait with nothing said."""

    def __init__(self, bound: socket.socket, losses: Losses) -> None:
        super().__init__(fileno=bound.detach())
        self._losses = losses
        self._accepted: list[socket.socket] = []

    def accept(self) -> tuple[socket.socket, Any]:
        try:
            connection, peer = super().accept()
        except (BlockingIOError, InterruptedError, ConnectionAbortedError):
            raise
        except OSError:
            self._losses[Loss.NO_ROOM] += 1
            raise
        if len(self._accepted) >= _room():
            self._accepted = [each for each in self._accepted if each.fileno() >= 0]
        # Only when it is needed, so that a recorded command inherits the limit that it would have had.
        if len(self._accepted) >= _room():
            _raise_the_limit()
        if len(self._accepted) >= _room():
            connection.close()
            self._losses[Loss.NO_ROOM] += 1
            raise ConnectionAbortedError
        self._accepted.append(connection)
        return connection, peer


def _room() -> int:
    """Each connection has another to the API server."""
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return MOST_CONNECTIONS if soft == resource.RLIM_INFINITY else min(MOST_CONNECTIONS, (soft - _SPARE_FILES) // 2)


def _raise_the_limit() -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * MOST_CONNECTIONS + _SPARE_FILES
    if _room() < MOST_CONNECTIONS:
        with suppress(OSError, ValueError):
            soft = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
