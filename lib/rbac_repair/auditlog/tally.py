"""Counting a log's distinct requests, in memory that follows their number and not the log's length."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec

from rbac_repair.auditlog.entry import Entry, FullEntry
from rbac_repair.auditlog.event import AuditEvent, event_of, succeeded
from rbac_repair.auditlog.timeline import Renewals, Timeline
from rbac_repair.model.request import Request
from rbac_repair.model.span import Span
from rbac_repair.model.subject import Subject

_BATCH = 100_000
"""Below this a worker hands its entries back packed, so that those which several workers saw are interpreted once."""
_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(Entry).decode
_SELECTOR = re.compile(r"[?&](fieldSelector=[^&]*)")


@dataclass(frozen=True)
class Selection:
    """The events to keep; all of them by default."""

    refusals: bool = False
    subjects: tuple[Subject, ...] = ()
    role_names: bool = False
    """Whether to keep the names of created roles and bindings. Only objectRef has them, which is slower to read."""

    def includes(self, request: Request) -> bool:
        return not self.subjects or any(
            each.name in request.groups if each.kind == "Group" else each.user == request.user for each in self.subjects
        )

    def keeps(self, event: AuditEvent) -> bool:
        if self.refusals and event.outcome == "allowed":
            return False
        return self.includes(event.request) or any(map(self.includes, event.implied))

    @cached_property
    def names(self) -> tuple[bytes, ...]:
        """A line with none of these is about none of the subjects. Empty if any line may be."""
        # Only these characters are sure to be written as they are. An export may have no groups to find.
        words = [max(re.split("[^-A-Za-z0-9:@._]", each.user), key=len).encode() for each in self.subjects]
        return tuple(words) if all(words) else ()


class Tally:
    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        self.recognised = 0
        """How many events were parsed, kept or not."""
        self.skipped = 0
        """Lines and records that are cut off, corrupt or something else."""
        self.mended = False
        """Whether some event's URL had to be made from its objectRef."""
        self.damaged = 0
        """Those of the skipped lines that were audit events."""
        self.timeline = Timeline()
        self._pending: Counter[bytes] = Counter()
        self._started: Counter[AuditEvent] = Counter()
        self._finished: Counter[AuditEvent] = Counter()

    def note_times(self, entries: Iterable[FullEntry]) -> None:
        spans = []
        for entry in entries:
            if moment := entry.take_time():
                spans.append(span := Span(moment, moment))
                if lease := entry.own_lease():
                    code = entry.response_status.code if entry.response_status else 0
                    renewal = Renewals([span], accepted=int(code == 200), conflicts=int(code == 409))
                    self.timeline.renewals.setdefault(lease, Renewals()).merge(renewal)
        self.timeline.add(spans)

    def add(self, entries: Sequence[Entry]) -> None:
        self.recognised += len(entries)
        if self.selection.refusals:
            entries = [entry for entry in entries if not succeeded(entry)]
        for entry in entries:
            if "?" in entry.uri:
                entry.uri = _without_query(entry.uri)
        self._pending.update(map(_pack, entries))
        self._bound_pending()

    def _bound_pending(self) -> None:
        # Equal entries are interpreted once. Some differ only in what does not count, such as a generated name.
        if len(self._pending) > _BATCH + 2 * len(self._finished):
            self._settle()

    def add_found(self, found: Iterable[FullEntry | None]) -> int:
        """Add the entries and count the malformed ones. Returns how many there were in all."""
        entries = list(found)
        whole = [entry for entry in entries if entry]
        self.skipped += len(entries) - len(whole)
        self.note_times(whole)
        self.add(whole)
        return len(entries)

    def _settle(self) -> None:
        while self._pending:
            packed, count = self._pending.popitem()
            entry = _unpack(packed)
            if not self.selection.role_names:
                entry.created = ""
            if (event := event_of(entry)) and self.selection.keeps(event):
                counts = self._started if entry.stage == "ResponseStarted" else self._finished
                counts[event] = counts.get(event, 0) + count

    def merge(self, other: Tally) -> None:
        self.recognised += other.recognised
        self.skipped += other.skipped
        self.damaged += other.damaged
        self.timeline.merge(other.timeline)
        self._started.update(other._started)
        self._finished.update(other._finished)
        self._pending.update(other._pending)
        self._bound_pending()

    def events(self) -> Counter[AuditEvent]:
        """How often each happened. A watch is logged when it starts and when it ends, and counts once."""
        self._settle()
        events = self._finished.copy()
        for event, count in self._started.items():
            events[event] = max(count, events[event])
        return events


def _without_query(uri: str) -> str:
    """Of a query, only the field selector matters to an authorizer. The rest differs with every watch."""
    path = uri.partition("?")[0]
    selector = _SELECTOR.search(uri) if "fieldSelector" in uri else None
    return f"{path}?{selector[1]}" if selector else path
