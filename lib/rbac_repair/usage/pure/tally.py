"""Counting a log's distinct requests, in memory that follows their number and not the log's length."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec

from rbac_repair.model.permission import MOST_NAMES
from rbac_repair.model.request import Request
from rbac_repair.model.span import Span
from rbac_repair.model.subject import MASTERS, Subject
from rbac_repair.usage.pure.entry import Entry, FullEntry
from rbac_repair.usage.pure.event import AuditEvent, event_of, succeeded
from rbac_repair.usage.pure.folding import fold_message, fold_url, is_kubelet
from rbac_repair.usage.pure.timeline import Renewals, Timeline

_Urls = dict[str, dict[str, int]]
"""The counts of URLs that differ only in a name, under the URL with that name folded. With many, only that is left."""

_Firsts = dict[str, int]
"""When each URL was first seen, in seconds since 1970. It is 0 for an entry that gives no time."""

_BATCH = 400_000
"""Names are folded after so many entries, so that an entry that repeats among them is folded only once."""
_MOST_PACKED = 50_000
"""A batch ends early when so many of its entries differ in more than their URLs, since those take more memory."""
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
    exact_times = False
    """Whether each entry needs its own time, and not that of its block."""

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
        self._pending: dict[bytes, tuple[dict[str, int], _Firsts | None]] = {}
        self._pending_count = 0
        self._counted: defaultdict[bytes, _Urls] = defaultdict(dict)
        """By the rest of the entry, packed. Apart from their URLs, few of a log's entries differ."""
        self._firsts: defaultdict[bytes, _Firsts] = defaultdict(dict)
        """Like `_counted`, by the URL with its name folded."""

    def note_times(self, entries: Iterable[FullEntry]) -> list[int]:
        """Returns each entry's time, for `add`."""
        spans, seconds = [], []
        for entry in entries:
            moment = entry.take_time()
            seconds.append(int(moment.timestamp()) if moment else 0)
            if moment:
                spans.append(span := Span(moment, moment))
                if lease := entry.own_lease():
                    code = entry.response_status.code if entry.response_status else 0
                    renewal = Renewals([span], accepted=int(code == 200), conflicts=int(code == 409))
                    self.timeline.renewals.setdefault(lease, Renewals()).merge(renewal)
        self.timeline.add(spans)
        return seconds

    def add(self, entries: Sequence[Entry], times: Iterable[int]) -> None:
        self.recognised += len(entries)
        timed: Iterable[tuple[Entry, int]] = zip(entries, times, strict=False)
        if self.selection.refusals:
            timed = [pair for pair in timed if not succeeded(pair[0])]
        pending = self._pending
        for entry, time in timed:
            uri, entry.uri = entry.uri, ""
            if "?" in uri:
                uri = with_selector_only(uri)
            packed = _pack(entry)
            try:
                counts, firsts = pending[packed]
            except KeyError:
                counts, firsts = pending[packed] = {}, {} if _may_get_a_role(entry) else None
            counts[uri] = counts.get(uri, 0) + 1
            if firsts is not None and time < firsts.setdefault(uri, time):
                firsts[uri] = time
        self._pending_count += len(entries)
        if self._pending_count > _BATCH or len(pending) > _MOST_PACKED:
            self.settle()

    def add_found(self, found: Iterable[FullEntry | None]) -> int:
        """Add the entries and count the malformed ones. Returns how many there were in all."""
        entries = list(found)
        whole = [entry for entry in entries if entry]
        self.skipped += len(entries) - len(whole)
        self.add(whole, self.note_times(whole))
        return len(entries)

    def settle(self) -> None:
        for packed, (uris, firsts) in self._pending.items():
            self._settle(packed, uris, firsts)
        self._pending.clear()
        self._pending_count = 0

    def _settle(self, packed: bytes, uris: dict[str, int], firsts: _Firsts | None) -> None:
        entry, kept_names = _unpack(packed), self.selection.kept_names
        if entry.created and not self.selection.role_names:
            entry.created = ""
            packed = _pack(entry)
        of_kubelet, status = is_kubelet(entry), entry.response_status
        for uri, count in uris.items():
            folded, name = (uri, "") if kept_names is None else fold_url(uri, kept_names, of_kubelet)
            key = packed
            if name and status and status.message:
                entry.response_status = fold_message(status, name)
                key = _pack(entry)
            _count(self._counted[key], folded, uri, count)
            if firsts and firsts[uri] < self._firsts[key].setdefault(folded, firsts[uri]):
                self._firsts[key][folded] = firsts[uri]

    def merge(self, other: Tally) -> None:
        self.recognised += other.recognised
        self.skipped += other.skipped
        self.damaged += other.damaged
        self.timeline.merge(other.timeline)
        other.settle()
        for packed, theirs in other._counted.items():
            if (ours := self._counted.setdefault(packed, theirs)) is not theirs:
                for folded, alike in theirs.items():
                    for uri, count in alike.items():
                        _count(ours, folded, uri, count)
        for packed, times in other._firsts.items():
            if (known := self._firsts.setdefault(packed, times)) is not times:
                known.update([(folded, time) for folded, time in times.items() if time <= known.get(folded, time)])

    def first_seen(self, users: Container[str]) -> dict[AuditEvent, int]:
        """When these users, or callers acting as them, first did each thing under any name."""
        self.settle()
        found: dict[AuditEvent, int] = {}
        for packed, times in self._firsts.items():
            entry = _unpack(packed)
            if any(user and user.username in users for user in (entry.user, entry.impersonated_user)):
                for folded, time in times.items():
                    for event, _ in _events_of(entry, folded, self._counted[packed][folded], None):
                        if event:
                            found[event] = min(time, found.get(event, time))
        return found

    def events(self, allows_any_name: Callable[[AuditEvent], bool] | None = None) -> Counter[AuditEvent]:
        """How often each happened. A watch is logged when it starts and when it ends, and counts once.

        Where `allows_any_name` holds for an event with its name folded, even a few names are counted together.
        """
        self.settle()
        started, finished = Counter[AuditEvent](), Counter[AuditEvent]()
        for packed, urls in self._counted.items():
            entry = _unpack(packed)
            counts = started if entry.stage == "ResponseStarted" else finished
            for folded, alike in urls.items():
                for event, count in _events_of(entry, folded, alike, allows_any_name):
                    if event and self.selection.keeps(event):
                        counts[event] = counts.get(event, 0) + count
        for event, count in started.items():
            finished[event] = max(count, finished[event])
        return finished


def _may_get_a_role(entry: Entry) -> bool:
    """Only then does it matter when a request was first made. Most of a log is from kubelets and the API server."""
    return bool(entry.impersonated_user) or not (is_kubelet(entry) or MASTERS in (entry.user.groups or ()))


def _count(urls: _Urls, folded: str, uri: str, count: int) -> None:
    """The outcome is the same in whatever order the URLs come."""
    alike = urls.get(folded)
    if alike is None:
        urls[folded] = {uri: count}
    elif folded in alike:
        alike[folded] += count
    else:
        alike[uri] = alike.get(uri, 0) + count
        if len(alike) > MOST_NAMES or uri == folded:
            urls[folded] = {folded: sum(alike.values())}


def _events_of(
    entry: Entry, folded: str, alike: dict[str, int], allows_any_name: Callable[[AuditEvent], bool] | None
) -> Iterator[tuple[AuditEvent | None, int]]:
    if allows_any_name and len(alike) > 1:
        entry.uri = folded
        if (event := event_of(entry)) and allows_any_name(event):
            yield event, sum(alike.values())
            return
    for uri, count in alike.items():
        entry.uri = uri
        yield event_of(entry), count


def with_selector_only(uri: str) -> str:
    """Of a query, only the field selector matters to an authorizer. The rest differs with every watch."""
    path = uri.partition("?")[0]
    selector = "fieldSelector" in uri and _SELECTOR.search(uri)
    return f"{path}?{selector[1]}" if selector else path
