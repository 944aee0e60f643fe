"""The one measure of evidence: for how long, and how lately, the requests of every API server were seen."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple

from rbac_repair.model.api_servers import ApiServers
from rbac_repair.model.codes import Code, Codes
from rbac_repair.model.command import Text, joined, suggest
from rbac_repair.model.report import Finding, stop
from rbac_repair.model.span import Span, duration_text
from rbac_repair.model.stored import moment_text, now
from rbac_repair.model.words import first_few
from rbac_repair.usage.pure.timeline import Hole, Timeline, merged

DAY = timedelta(days=1)
"""Evidence must be this long unless a person says otherwise, and is old once it ends this long ago."""
MIN_SPAN = "24h"

# An event is stamped before it is written, so the files of one server can overlap by a moment.
_OVERLAP = timedelta(seconds=2)
EVERY_LOG = joined(
    "Each API server logs only its own requests.", suggest("Give each one's log with {}.", audit_log=True)
)


class Gap(NamedTuple):
    """Something that the evidence does not show, as a clause, and what would close it."""

    code: Code
    clause: str
    step: Text
    users: frozenset[str] = frozenset()
    """Whose requests are missing, if that is known."""
    seconds: float | None = None
    """How long the evidence is, if that is what it lacks."""

    def as_stop(self) -> Finding:
        details = {} if self.seconds is None else {"seconds": self.seconds}
        return stop(self.code, f"Some requests may be missing: {self.clause}.", self.step, details=details)


@dataclass
class _ServerLog:
    """Files that follow one another, and so can be those of one server."""

    lease: str
    times: list[Span] = field(default_factory=list)
    starts: set[str] = field(default_factory=set)


class LogCoverage:
    def __init__(self, timelines: Sequence[Timeline], servers: ApiServers, *, separate: int = 0) -> None:
        """`separate` is how many of the logs are known to come from different servers."""
        self._servers, self._separate = servers, separate
        shared = {lease for each in timelines for lease, renewals in each.renewals.items() if renewals.is_shared}
        self._count = max(len(servers.hosts) + len(shared & servers.hosts.keys()), servers.addresses, 1)
        self._logs = _by_server(timelines, may_share=self._count > len(servers.hosts))
        self._span = Span.over(each.span for each in timelines)
        self._holes = sorted(hole for each in timelines for hole in each.holes)
        self._unbroken = _without(_overlap([log.times for log in self._logs], self._count), self._holes)

    @property
    def latest(self) -> Span | None:
        """The last stretch of time in which no server's requests are missing."""
        return self._unbroken[-1] if self._unbroken else None

    def gaps(self, min_span: float) -> Iterator[Gap]:
        unread, end = self._unread(), self.latest or self._span
        if unread:
            yield Gap(Codes.INCOMPLETE, f"no audit log was read of {first_few(unread)}", EVERY_LOG)
        if end is None:
            yield Gap(Codes.OLD_LOG, "the audit log does not say when it was written", "Export it with its times.")
        elif now() - end.last > DAY:
            clause = f"the audit log ends at {moment_text(end.last)}, over a day ago"
            yield Gap(Codes.OLD_LOG, clause, "Give each API server's present log, and check its audit flags.")
        seconds = self.latest.seconds if self.latest else 0
        if end and not unread and seconds < min_span:
            clause = f"the audit log covers {duration_text(seconds)} of the {duration_text(min_span)} required"
            lower = suggest("If every client has done all its work in that time, lower {}.", min_span=True)
            hole = self.last_hole()
            step = joined(hole or self._why_short(), "Wait." if hole else "Add the rotated logs, or wait.", lower)
            yield Gap(Codes.SHORT_LOG, clause, step, seconds=seconds)

    def _unread(self) -> list[str]:
        """The running servers of which there is no log at all, by name where that is known."""
        leases = {log.lease for log in self._logs} - {""}
        if leases and (hosts := sorted(host for lease, host in self._servers.hosts.items() if lease not in leases)):
            return hosts
        if leases and self._servers.hosts:
            read = sum(log.lease in self._servers.hosts for log in self._logs)
        else:
            read = max(len(self._logs), self._separate, 1)
        return [f"{self._count - read} of the {self._count} API servers"] if read < self._count else []

    def last_hole(self) -> str:
        """A sentence, if a gap in the record of use is what cuts the evidence short."""
        hole = max(self._holes, key=lambda each: each.span.last, default=None)
        is_latest = hole and not (self.latest and hole.span.last < self.latest.first)
        return f"The record of use has {hole}." if is_latest else ""

    def _why_short(self) -> str:
        if not (self.latest and self._span) or self.latest.first - self._span.first < timedelta(minutes=1):
            return ""
        whose = "At least one API server's log" if self._count > 1 else "The log"
        since = f"from {moment_text(self._unbroken[-2].last)} " if len(self._unbroken) > 1 else ""
        return (
            f"{whose} holds nothing {since}up to {moment_text(self.latest.first)}, so what came before does not count."
        )


def _by_server(timelines: Sequence[Timeline], *, may_share: bool) -> list[_ServerLog]:
    """Files with one Lease, or with none, are one server's unless they cover the same time and are no copies."""
    logs: list[_ServerLog] = []
    parts = [(times, lease, each.start) for each in timelines for lease, times in each.by_server().items() if times]
    for times, lease, start in sorted(parts):
        alike = [log for log in logs if log.lease == lease]
        copies = (log for log in alike if start in log.starts or (lease and not may_share))
        earlier = (log for log in alike if _ends_before(log.times[-1], times[0]))
        if (log := next(copies, None) or next(earlier, None)) is None:
            logs.append(log := _ServerLog(lease))
        log.times = merged([*log.times, *times])
        log.starts.update(filter(None, [start]))
    return logs


def _ends_before(one: Span, other: Span) -> bool:
    return one.last - other.first <= min(_OVERLAP, (one.last - one.first) / 10)


def _overlap(logs: Sequence[Sequence[Span]], count: int) -> list[Span]:
    """The times that at least so many of the logs cover. Servers that have since been replaced count too."""
    edges = sorted(edge for times in logs for span in times for edge in ((span.first, False), (span.last, True)))
    spans, present = [], 0
    for moment, is_end in edges:
        present += -1 if is_end else 1
        if not is_end and present == count:
            spans.append(Span(moment, moment))
        elif is_end and present == count - 1:
            spans[-1] = Span(spans[-1].first, moment)
    return merged(spans)


def _without(spans: list[Span], holes: Sequence[Hole]) -> list[Span]:
    for hole, _ in holes:
        parts = (
            (Span(each.first, min(each.last, hole.first)), Span(max(each.first, hole.last), each.last))
            if each.first <= hole.last and hole.first <= each.last
            else (each,)
            for each in spans
        )
        spans = [part for pair in parts for part in pair if len(pair) == 1 or part.first < part.last]
    return spans
