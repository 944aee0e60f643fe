"""What one API server's log has shown so far, so that each hook reads only the new part."""

from __future__ import annotations

import hashlib
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import msgspec

from rbac_repair.diagnosis.logged_requests import checks_of, evaluate_requests
from rbac_repair.diagnosis.observe import Observation
from rbac_repair.features.reconcile.lasting_roles import DrawnRoles, Outlook
from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import Ref, role_of
from rbac_repair.model.permission import MANY, MOST_NAMES
from rbac_repair.model.request import Request
from rbac_repair.model.span import Span
from rbac_repair.model.stored import Moment, now, read_record
from rbac_repair.model.subject import ACCOUNT_PREFIX
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.rbac.evaluation.widening import is_changing
from rbac_repair.usage.evidence import READS
from rbac_repair.usage.log_tail import Place, read_on
from rbac_repair.usage.pure.event import AuditEvent
from rbac_repair.usage.pure.scanning import scan_lines, times_in
from rbac_repair.usage.pure.tally import Selection, Tally
from rbac_repair.usage.pure.timeline import Timeline

VERSION = 1
RECENT = timedelta(minutes=15)
"""A client that was refused this recently is being refused now. A crashing pod tries again within five minutes."""
_MOST_ROWS = 3000
_MOST_ROWS_EACH = 200
_MOST_CALLERS = 20_000
_MOST_BATCHES = 200
_MOST_STRETCHES = 10
_BEFORE_ALL_FILES = Place(first_line="", offset=0, modified=0)


class Row(msgspec.Struct, array_like=True):
    event: AuditEvent
    count: int
    last: Moment


class Seen(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Before the switch, the requests that RBAC may refuse. After it, those that were refused lately."""

    enforced: bool
    rows: list[Row] = msgspec.field(default_factory=list)
    span: Span | None = None
    timeline: Timeline = msgspec.field(default_factory=Timeline)
    missed: tuple[str, Moment] | None = None
    """Why a part of the log was last not read, and when that was noticed."""
    has_reads: bool = False
    callers: set[str] = msgspec.field(default_factory=set)
    """The service accounts that asked for any resource before the switch, or have been refused since."""
    of_gone_pods: int = 0
    cut_users: set[str] = msgspec.field(default_factory=set, name="crowded")
    """The users with more such requests than `rows` holds."""
    behind: bool = False
    """Whether time ran out before the end of the log."""
    outlook: Outlook = msgspec.field(default_factory=Outlook)


class LogMemory(msgspec.Struct, kw_only=True):
    """Only a cache: whenever it cannot be trusted, the logs are read again."""

    version: int = VERSION
    seen: Seen
    place: Place | None = None
    kubernetes: str = ""
    relied_on: list[tuple[Ref, str]] = msgspec.field(default_factory=list)
    """The bindings that allowed the requests which are not kept, each with a digest of what it gave."""
    first_seen: list[tuple[Request, int]] = msgspec.field(default_factory=list)
    """Before the switch, when the clients with roles from a log, or in need of them, first asked each thing."""


def remembered(text: str, observation: Observation, log: Path, seconds: float) -> LogMemory:
    """The memory in `text`, brought up to date with the log and with today's policy."""
    end = time.monotonic() + seconds
    memory, earlier = _still_true(text, observation)
    seen = memory.seen
    rows = {row.event: row for row in seen.rows}
    seen.behind = False
    times: dict[AuditEvent, int] = {}

    def missed(why: str) -> None:
        seen.missed = why, now()

    for block, place in read_on(log, memory.place, missed):
        for tally in _tallies(block, seen):
            _count(tally, seen, rows, times)
        memory.place = place
        if time.monotonic() > end:
            seen.behind = True
            break
    seen.timeline.keep_last(_MOST_STRETCHES)
    _keep_what_matters(memory, observation, {row.event: row for row in earlier} | rows)
    if not seen.enforced:
        _look_ahead(memory, observation, times)
    return memory


def _still_true(text: str, observation: Observation) -> tuple[LogMemory, list[Row]]:
    """Where the logs must be read again, also the earlier rows: some may have been rotated away."""
    enforced = observation.mode.switched
    fresh = LogMemory(seen=Seen(enforced=enforced), kubernetes=observation.version)
    fresh.place = None if enforced else _BEFORE_ALL_FILES
    with suppress(InputError):
        memory = read_record(text, LogMemory, VERSION, "The memory of the audit log")
        if enforced and not memory.seen.enforced:
            fresh.place, fresh.seen.timeline = memory.place, memory.seen.timeline
            fresh.seen.callers, fresh.seen.missed = memory.seen.callers, memory.seen.missed
        if enforced:
            return memory if memory.seen.enforced else fresh, []
        policy = observation.effective
        changed = any(_digest(policy, binding) != digest for binding, digest in memory.relied_on)
        # A grant to a user with too many requests makes room for its other requests.
        room = any(
            row.event.request.user in memory.seen.cut_users and policy.allows(row.event.request)
            for row in memory.seen.rows
        )
        if not memory.seen.enforced:
            # The first and the last time, which are all that some memories hold, do not show what lies between.
            has_times = memory.seen.timeline.logged or not memory.seen.span
            holds = has_times and not (changed or room) and memory.kubernetes == observation.version
            fresh.seen.missed = memory.seen.missed
            return (memory, []) if holds else (fresh, memory.seen.rows)
    return fresh, []


def _tallies(block: bytes, seen: Seen) -> Iterator[Tally]:
    """After the switch only refusals matter, and when each happened, so they are counted in small batches."""
    if not seen.enforced:
        batches = [block]
    else:
        lines = block.splitlines(keepends=True)
        refusals = [line for line in lines if b"orbid" in line]
        size = len(refusals) // _MOST_BATCHES + 1
        batches = [b"".join(refusals[at : at + size]) for at in range(0, len(refusals), size)]
        yield times_in(block)
    for batch in batches:
        tally = Tally(Selection(refusals=seen.enforced))
        scan_lines([batch], tally)
        yield tally


def _count(tally: Tally, seen: Seen, rows: dict[AuditEvent, Row], times: dict[AuditEvent, int]) -> None:
    span = tally.timeline.span
    seen.timeline.merge(tally.timeline)
    seen.span, last = Span.over((seen.span, span)), span.last if span else now()
    events = tally.events()
    for event, first in ({} if seen.enforced else tally.first_seen({each.request.user for each in events})).items():
        times.setdefault(event, first)
    for event, count in events.items():
        user = event.request.user
        seen.has_reads |= event.request.verb in READS
        if user.startswith(ACCOUNT_PREFIX) and event.request.resource and len(seen.callers) < _MOST_CALLERS:
            seen.callers.add(user)
        if event.outcome == "denied" or not seen.enforced:
            rows[event] = Row(event, count + (rows[event].count if event in rows else 0), last)


def _keep_what_matters(memory: LogMemory, observation: Observation, rows: Mapping[AuditEvent, Row]) -> None:
    seen, policy = memory.seen, observation.effective
    current = [row for row in rows.values() if not seen.enforced or is_recent(row.last)]
    verdicts = evaluate_requests(observation, {row.event: row.count for row in current})
    seen.of_gone_pods += sum(verdicts.counts[request] for request in verdicts.of_gone_pods)
    unsettled = verdicts.refused | (verdicts.undecided.keys() - verdicts.of_gone_pods)
    kept, relied_on = [], dict(memory.relied_on)
    for row in current:
        requests = list(checks_of(row.event, observation))
        if not unsettled.isdisjoint(requests):
            kept.append(row)
        elif not seen.enforced:
            grants = (next(policy.reasons(request), None) for request in requests)
            for binding in {found[0].binding for found in grants if found} - relied_on.keys():
                relied_on[binding] = _digest(policy, binding)
    memory.relied_on = list(relied_on.items())
    seen.rows, cut_users = fairly(kept, _MOST_ROWS)
    seen.cut_users = cut_users if seen.enforced else set(sorted(seen.cut_users | cut_users)[:_MOST_ROWS])


def _look_ahead(memory: LogMemory, observation: Observation, times: Mapping[AuditEvent, int]) -> None:
    """Where there are too many requests to keep, the earliest stay, so the others count as new each time."""
    drawn, asked = DrawnRoles(observation), dict(memory.first_seen)
    users = drawn.users(times, (*asked, *(row.event.request for row in memory.seen.rows)))
    names = Counter(replace(each, name="") for each in asked)
    for request, first in drawn.asked(times, users).items():
        if request not in asked:
            nameless = replace(request, name="")
            names[nameless] += 1
            is_one_of_many = request.name and (names[nameless] > MOST_NAMES or is_changing(request.name))
            asked.setdefault(replace(request, name=MANY) if is_one_of_many else request, first)
    logged = memory.seen.timeline.logged
    memory.seen.outlook = drawn.outlook(asked, logged[-1] if logged else None)
    memory.first_seen = sorted(asked.items(), key=lambda pair: pair[1])[:_MOST_ROWS]


def fairly(rows: list[Row], limit: int) -> tuple[list[Row], set[str]]:
    """At most so many rows, with every user's first before anyone's second; and the users who lose some."""
    counts: Counter[str] = Counter()
    ranked = []
    for row in rows:
        counts[row.event.request.user] += 1
        ranked.append((counts[row.event.request.user], row))
    ranked.sort(key=lambda pair: pair[0])
    room = min(limit, sum(rank <= _MOST_ROWS_EACH for rank, _ in ranked))
    return [row for _, row in ranked[:room]], {row.event.request.user for _, row in ranked[room:]}


def is_recent(moment: datetime) -> bool:
    return now() - moment < RECENT


def _digest(policy: Policy, binding: Ref) -> str:
    obj = policy.objects.get(binding) or {}
    content = [obj.get("subjects"), policy.rules(role_of(obj))]
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:16]
