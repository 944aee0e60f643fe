"""The requests that a check judges beside the components' needs, from audit logs here and on other machines."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta

import msgspec

from rbac_repair.access.source import Source
from rbac_repair.diagnosis.observe import Observation
from rbac_repair.features.reconcile.decisions import can_be_filed, is_for_the_node_role
from rbac_repair.features.reconcile.lasting_roles import Outlook
from rbac_repair.features.reconcile.log_memory import Row, Seen, fairly, is_recent, remembered
from rbac_repair.model.codes import Codes
from rbac_repair.model.errors import InputError
from rbac_repair.model.request import Request
from rbac_repair.model.stored import Moment, clipped, moment_text, now, read_record, record_text
from rbac_repair.model.words import first_few
from rbac_repair.usage.evidence import LOG_READS, READS, Evidence, own_log_path
from rbac_repair.usage.pure.coverage import DAY, Gap
from rbac_repair.usage.pure.event import AuditEvent
from rbac_repair.usage.reader import UsageRecord

VERSION = 1
_MOST_SHARED_ROWS = 300
_MOST_SHARED_BYTES = 200_000
_MOST_SHARED_NAMES = 500
# Juju can be set to run update-status as seldom as once an hour.
_STALE_AFTER = timedelta(minutes=75)


@dataclass
class CheckedLogs:
    evidence: Evidence
    callers: set[str] = field(default_factory=set)
    gaps: list[Gap] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    """What else is not covered, and holds nothing up."""
    unreported: list[str] = field(default_factory=list)
    of_gone_pods: int = 0
    """Requests that `log` no longer holds."""
    outlooks: list[Outlook] = field(default_factory=list)
    asked: dict[Request, int] = field(default_factory=dict)
    """What this machine remembers of clients' work beside `log`, and since when."""

    @property
    def log(self) -> UsageRecord:
        return self.evidence.log


@dataclass
class SharedLogs:
    """How callers on several control-plane machines, such as a charm's units, pool their API servers' logs.

    `check` reads the new part of the log that its `flags_file` names, counts the others' summaries too, and sets
    `memory`, `summary` and `digest` for the caller to keep and to pass on.
    """

    name: str
    memory: str = ""
    """From this machine's last check."""
    others: Mapping[str, str] = field(default_factory=dict)
    """Each other machine's last summary by its name; empty for one that has given none."""
    summary: str = field(default="", init=False)
    """At most 200 kB."""
    digest: str = field(default="", init=False)
    """Changes when the summary says something new, and not with its times and counts."""


class _Summary(msgspec.Struct, kw_only=True):
    version: int = VERSION
    at: Moment
    seen: Seen | None = None
    fault: str = ""
    """Why there is no log. With neither this nor `seen`, no API server runs there."""


def logs_in(source: Source, log: UsageRecord, min_span: float) -> CheckedLogs:
    """From logs that were read whole, here."""
    evidence = Evidence(source, log)
    skipped = any(finding.code == Codes.SKIPPED for finding in log.findings)
    callers = {event.request.user for event in log.events if event.request.resource}
    caveats = ["the lines or files that were skipped"] if skipped else []
    return CheckedLogs(evidence, callers, list(evidence.gaps(min_span)) if log.spans else [], caveats)


def shared_logs_of(shared: SharedLogs, observation: Observation, seconds: float, min_span: float) -> CheckedLogs:
    own, asked = _own_summary(shared, observation, seconds)
    _share(shared, own, {account.user for _, account in observation.unbound_workloads})
    enforced = observation.mode.switched
    checked_logs = CheckedLogs(Evidence(observation.source, UsageRecord(Counter(), [])), asked=asked)
    events, spans, timelines = Counter[AuditEvent](), [], []
    for name, summary in sorted({**dict(_summaries(shared.others)), shared.name: own}.items()):
        if silence := _silence(name, summary, enforced):
            checked_logs.gaps.append(silence)
            checked_logs.unreported.append(name)
        elif summary:
            checked_logs.gaps += _gaps(name, summary, enforced)
        if summary and (seen := summary.seen) and seen.enforced == enforced:
            ended = {row.event for row in seen.rows if not is_recent(row.last)} if enforced else _corrected(seen.rows)
            events.update({row.event: row.count for row in seen.rows if row.event not in ended})
            if ended and not enforced:
                users = first_few(sorted({event.request.user for event in ended}))
                checked_logs.caveats.append(f"requests of {users} that no role can allow, last seen over a day ago")
            spans.append((name, seen.span))
            timelines.append(seen.timeline)
            checked_logs.callers |= seen.callers
            checked_logs.of_gone_pods += seen.of_gone_pods
            checked_logs.outlooks.append(seen.outlook)
    checked_logs.evidence = Evidence(observation.source, UsageRecord(events, [], tuple(spans), tuple(timelines)))
    checked_logs.gaps += checked_logs.evidence.missing_time(min_span) if spans else ()
    return checked_logs


def _corrected(rows: list[Row]) -> set[AuditEvent]:
    """Nobody can approve or deny these requests, so they count only while their clients go on making them."""
    requests = (row.event.request for row in rows)
    kubelets = {each.user for each in requests if each.namespace == "kube-node-lease" and each.verb not in READS}
    old = (row.event for row in rows if now() - row.last > DAY)
    return {each for each in old if not (can_be_filed(each.request, kubelets) or is_for_the_node_role(each.request))}


def _own_summary(shared: SharedLogs, observation: Observation, seconds: float) -> tuple[_Summary, dict[Request, int]]:
    flags = observation.flags
    if flags is None:
        return _Summary(at=now()), {}
    if not flags.audit_log:
        return _Summary(at=now(), fault="writes no audit log"), {}
    try:
        memory = remembered(shared.memory, observation, own_log_path(flags), seconds)
    except InputError:
        return _Summary(at=now(), fault=clipped(f"cannot read {flags.audit_log}", 200)), {}
    shared.memory = record_text(memory)
    return _Summary(at=now(), seen=memory.seen), dict(memory.first_seen)


def _share(shared: SharedLogs, own: _Summary, unbound: set[str]) -> None:
    """Of the callers, only accounts without a binding matter to the others."""
    limit, seen = _MOST_SHARED_ROWS, own.seen
    while True:
        if own.seen:
            rows, cut_users = fairly(own.seen.rows, limit)
            callers, cut_users = (
                _few(names, limit) for names in (own.seen.callers & unbound, own.seen.cut_users | cut_users)
            )
            outlook = own.seen.outlook.shortened(limit + 1)
            seen = msgspec.structs.replace(own.seen, rows=rows, callers=callers, cut_users=cut_users, outlook=outlook)
        shared.summary = record_text(msgspec.structs.replace(own, seen=seen))
        if len(shared.summary) <= _MOST_SHARED_BYTES or not limit:
            break
        limit //= 2
    news = seen and (
        seen.enforced,
        seen.has_reads,
        seen.behind,
        seen.missed,
        sorted(seen.timeline.renewals),
        sorted(seen.cut_users),
        [each.subject for each in seen.outlook.trials if each.new],
        [each.user for each in seen.outlook.makers],
        sorted(repr(row.event) for row in seen.rows),
    )
    shared.digest = hashlib.sha256(repr((own.fault, news)).encode()).hexdigest()[:16]


def _few(names: set[str], limit: int) -> set[str]:
    return {clipped(name, 300) for name in sorted(names)[: min(limit + 1, _MOST_SHARED_NAMES)]}


def _summaries(texts: Mapping[str, str]) -> Iterable[tuple[str, _Summary | None]]:
    for name, text in texts.items():
        try:
            yield name, read_record(text, _Summary, VERSION, name)
        except InputError:
            yield name, None


def _silence(name: str, summary: _Summary | None, enforced: bool) -> Gap | None:
    if summary is None or (summary.seen and summary.seen.enforced != enforced):
        return Gap(Codes.INCOMPLETE, f"{name} has not reported", "Wait for its next hook.")
    if now() - summary.at > _STALE_AFTER:
        return Gap(
            Codes.INCOMPLETE, f"{name} has not reported since {moment_text(summary.at)}", "See why in juju status."
        )
    return None


def _gaps(name: str, summary: _Summary, enforced: bool) -> Iterable[Gap]:
    if summary.fault:
        yield Gap(
            Codes.NO_AUDIT_LOG, f"{name} {summary.fault}", "Give its API server --audit-log-path and an audit policy."
        )
    elif (seen := summary.seen) and seen.missed and now() - seen.missed[1] < DAY:
        step = "Have its API server keep more rotated logs. The gap stops counting after a day."
        yield Gap(Codes.INCOMPLETE, f"a part of the audit log of {name} {seen.missed[0]}", step)
    elif seen and seen.behind:
        yield Gap(Codes.INCOMPLETE, f"{name} is still reading its audit log", "Wait for its next hook.")
    elif seen and not enforced and not seen.has_reads:
        yield Gap(Codes.INCOMPLETE, f"the audit log of {name} holds no reads", LOG_READS)
    elif seen and seen.cut_users:
        yield Gap(
            Codes.INCOMPLETE,
            f"{name} lists only some requests of {first_few(sorted(seen.cut_users))}",
            "Approve or deny those. Its next hook then lists more.",
            frozenset(seen.cut_users),
        )
