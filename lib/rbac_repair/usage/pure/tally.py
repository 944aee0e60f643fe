"""Counting a log's distinct requests, in memory that follows their number and not the log's length."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec

from rbac_repair.model.permission import MOST_NAMES
from rbac_repair.model.request import Request
from rbac_repair.model.span import Span
from rbac_repair.model.subject import Subject
from rbac_repair.usage.pure.entry import Entry, FullEntry
from rbac_repair.usage.pure.event import AuditEvent, event_of, succeeded
from rbac_repair.usage.pure.folding import fold
from rbac_repair.usage.pure.timeline import Renewals, Timeline

_BATCH = 50_000
"""Equal entries are counted in their packed form, and taken apart only when there are so many distinct ones."""
_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(Entry).decode
_SELECTOR = re.compile(r"[?&](fieldSelector=[^&]*)")


@dataclass(frozen=True)
class Selection:
    """The events to keep; all of them by default."""

    refusals: bool = False
    subjects: tuple[Subject, ...] = ()
    kept_names: frozenset[str] | None = None
    """With the names that rules list, any others that a client uses many of are folded. None folds nothing."""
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
        self.completed_urls = False
        """Whether some event's URL had to be made from its objectRef."""
        self.damaged = 0
        """Those of the skipped lines that were audit events."""
        self.timeline = Timeline()
        self._pending: Counter[bytes] = Counter()
        self._alike: dict[bytes, dict[bytes, int]] = {}
        """Entries that differ only in a name, under the entry with that name folded. With many, only that is left."""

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
        if len(self._pending) > _BATCH:
            self.settle()

    def add_found(self, found: Iterable[FullEntry | None]) -> int:
        """Add the entries and count the malformed ones. Returns how many there were in all."""
        entries = list(found)
        whole = [entry for entry in entries if entry]
        self.skipped += len(entries) - len(whole)
        self.note_times(whole)
        self.add(whole)
        return len(entries)

    def settle(self) -> None:
        kept_names, role_names = self.selection.kept_names, self.selection.role_names
        for packed, count in self._pending.items():
            entry = _unpack(packed)
            if entry.created and not role_names:
                entry.created = ""
                packed = _pack(entry)
            self._count(_pack(entry) if kept_names is not None and fold(entry, kept_names) else packed, packed, count)
        self._pending.clear()

    def _count(self, folded: bytes, packed: bytes, count: int) -> None:
        """The outcome is the same in whatever order the entries come."""
        alike = self._alike.get(folded)
        if alike is None:
            self._alike[folded] = {packed: count}
        elif folded in alike:
            alike[folded] += count
        else:
            alike[packed] = alike.get(packed, 0) + count
            if len(alike) > MOST_NAMES or packed == folded:
                self._alike[folded] = {folded: sum(alike.values())}

    def merge(self, other: Tally) -> None:
        self.recognised += other.recognised
        self.skipped += other.skipped
        self.damaged += other.damaged
        self.timeline.merge(other.timeline)
        other.settle()
        if not self._alike:
            self._alike = other._alike
            return
        for folded, alike in other._alike.items():
            for packed, count in alike.items():
                self._count(folded, packed, count)

    def events(self) -> Counter[AuditEvent]:
        """How often each happened. A watch is logged when it starts and when it ends, and counts once."""
        self.settle()
        started, finished = Counter[AuditEvent](), Counter[AuditEvent]()
        for alike in self._alike.values():
            for packed, count in alike.items():
                entry = _unpack(packed)
                if (event := event_of(entry)) and self.selection.keeps(event):
                    counts = started if entry.stage == "ResponseStarted" else finished
                    counts[event] = counts.get(event, 0) + count
        for event, count in started.items():
            finished[event] = max(count, finished[event])
        return finished


def _without_query(uri: str) -> str:
    """Of a query, only the field selector matters to an authorizer. The rest differs with every watch."""
    path = uri.partition("?")[0]
    selector = _SELECTOR.search(uri) if "fieldSelector" in uri else None
    return f"{path}?{selector[1]}" if selector else path
