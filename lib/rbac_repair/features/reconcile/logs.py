"""The requests that a check judges beside the components' needs, from audit logs or from the record of use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from rbac_repair.access.source import Source
from rbac_repair.features.reconcile.recent_refusals import is_recent
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import joined, suggest
from rbac_repair.model.stored import moment_text, now
from rbac_repair.usage.cluster_record import read_watchers
from rbac_repair.usage.evidence import Evidence
from rbac_repair.usage.pure.coverage import Gap
from rbac_repair.usage.pure.sheet import SILENT_AFTER, Watcher
from rbac_repair.usage.reader import UsageRecord

_WAIT = suggest("Wait, then run: {}", "check")
_REVIVE = joined("Start it, or see its own log for the cause.", suggest("Or give the logs with {}.", audit_log=True))


@dataclass
class CheckedLogs:
    evidence: Evidence
    callers: set[str] = field(default_factory=set)
    only_refusals: bool = False
    """Whether `callers` and the log leave out all that was allowed."""
    gaps: list[Gap] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    """What else is not covered, and holds nothing up."""
    unreported: list[str] = field(default_factory=list)
    """The watchers that should be saving the record, and are not."""

    @property
    def log(self) -> UsageRecord:
        return self.evidence.log


def all_requests_in(source: Source, log: UsageRecord, min_span: float) -> CheckedLogs:
    evidence = Evidence(source, log)
    skipped = any(finding.code == Codes.SKIPPED for finding in log.findings)
    caveats = ["the lines or files that were skipped"] if skipped else []
    gaps = list(evidence.gaps(min_span)) if log.spans else []
    return CheckedLogs(evidence, _callers(log), gaps=gaps, caveats=caveats)


def recent_refusals_in(source: Source, log: UsageRecord, min_span: float) -> CheckedLogs:
    """From a log of refusals that says when each was last seen."""
    recent = (event for event, last in log.last_seen.items() if event.outcome == "denied" and is_recent(last))
    evidence = Evidence(
        source,
        log._replace(
            events=Counter({event: log.events[event] for event in recent}),
            cut_users={user: since for user, since in log.cut_users.items() if is_recent(since)},
        ),
    )
    holes = (hole for each in log.timelines for hole in each.holes if is_recent(hole.span.last.timestamp()))
    gaps = [Gap(Codes.INCOMPLETE, f"some recent requests were not seen, because {each.cause}", "") for each in holes]
    if log.spans:
        gaps += (*evidence.unread_parts(), *evidence.missing_time(min_span), *evidence.cut_users(min_span))
    return CheckedLogs(evidence, _callers(log), only_refusals=True, gaps=gaps)


def note_watchers(checked_logs: CheckedLogs, expected: Mapping[str, str]) -> None:
    """Put what is wrong with the watchers before the gaps that it causes. `expected` is as `check` takes it."""
    evidence = checked_logs.evidence
    # A record without any event is not taken for a log, though its watchers can say why it has none.
    watchers = evidence.log.watchers or (read_watchers(live) if expected and (live := evidence.source.live) else ())
    silences = _silences(evidence, watchers, expected)
    checked_logs.unreported += silences
    gaps = (Gap(Codes.INCOMPLETE, f"the watcher of {name} {why}", _REVIVE) for name, why in silences.items())
    checked_logs.gaps[:0] = (*gaps, *_faults(watchers))


def _callers(log: UsageRecord) -> set[str]:
    return {event.request.user for event in log.events if event.request.resource}


def _silences(evidence: Evidence, watchers: Iterable[Watcher], expected: Mapping[str, str]) -> dict[str, str]:
    """The record also holds the parts of machines that have gone. Nobody misses those while every server is seen."""
    silences = dict.fromkeys(expected, "has not saved the record of use yet")
    for watcher in watchers:
        silences.pop(watcher.name, None)
        if now() - watcher.saved > SILENT_AFTER:
            seen = evidence.coverage.latest
            is_missed = not seen or (now() - seen.last > SILENT_AFTER and seen.last - watcher.saved < SILENT_AFTER)
            if is_missed or watcher.name in expected:
                silences[watcher.name] = f"has not saved the record of use since {moment_text(watcher.saved)}"
    return dict(sorted((silences | {name: fault for name, fault in expected.items() if fault}).items()))


def _faults(watchers: Iterable[Watcher]) -> Iterator[Gap]:
    for watcher in (each for each in watchers if now() - each.saved <= SILENT_AFTER):
        for fault in watcher.faults:
            step = "Give its API server --audit-log-path and an audit policy."
            yield Gap(Codes.NO_AUDIT_LOG, f"{watcher.name} {fault}", step)
        if watcher.behind:
            yield Gap(Codes.INCOMPLETE, f"{watcher.name} is still reading its audit log", _WAIT)
