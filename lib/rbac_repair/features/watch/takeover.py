"""What earlier revisions of the charm remembered of a unit's audit log, as rows of the record of use."""

from __future__ import annotations

from contextlib import suppress

import msgspec

from rbac_repair.model.errors import InputError
from rbac_repair.model.request import Request
from rbac_repair.model.stored import Moment, read_record
from rbac_repair.usage.pure.event import AuditEvent
from rbac_repair.usage.pure.uses import Uses

VERSION = 1


class _Seen(msgspec.Struct):
    rows: list[tuple[AuditEvent, int, Moment]] = []
    """Each with its count and its last time."""


class _LogMemory(msgspec.Struct):
    seen: _Seen
    first_seen: list[tuple[Request, int]] = []
    """When the clients that had no role of their own first asked each thing."""


def take_over(text: str, uses: Uses) -> None:
    """The memory left out most that RBAC allowed, so its rows count as use, and its times never as coverage.

    For the same reason its place in the log is of no use: the watcher reads all the files that are left.
    """
    # It was a cache, which its owner also dropped when damaged. That must not keep the watcher from starting.
    with suppress(InputError):
        memory = read_record(text, _LogMemory, VERSION, "The memory of the audit log")
        firsts = {request: first for request, first in memory.first_seen if first}
        for event, count, moment in memory.seen.rows:
            last = int(moment.timestamp())
            uses.include(event, count, min(firsts.get(event.request, last), last), last)
        for request in firsts.keys() - {event.request for event, *_ in memory.seen.rows}:
            uses.include(AuditEvent(request, "allowed"), 1, firsts[request], firsts[request])
