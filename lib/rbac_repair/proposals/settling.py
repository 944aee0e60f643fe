"""Whether a record has settled: roles drawn from its earlier part are tried on its later part."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from rbac_repair.model.codes import Codes
from rbac_repair.model.permission import Permission, minimal, uncovered
from rbac_repair.model.report import Cause, Finding, Severity
from rbac_repair.model.request import Request
from rbac_repair.model.span import Span, duration_text
from rbac_repair.model.subject import Subject
from rbac_repair.model.words import first_few
from rbac_repair.proposals.learning import Background
from rbac_repair.proposals.omissions import why_omitted, why_unfit
from rbac_repair.proposals.proposer import propose_for_requests

_LATER_SHARE = 0.25
_WAIT = "Its roles may lack what it asks next. Wait until the log shows more of its work, then run this again."


class Trial(NamedTuple):
    subject: Subject
    new: list[str]
    """What it asked in the later part, and the earlier part's roles would have refused."""
    seconds: float
    """How long the later part is."""

    def finding(self, *, waived: bool) -> Finding:
        details = {"subject": str(self.subject), "permissions": self.new, "seconds": self.seconds}
        later = f"the last {duration_text(self.seconds)} of the log"
        if not self.new:
            message = f"{self.subject} has settled: roles drawn from its earlier requests allow all of {later}."
            cause = Cause(f"Settled, with nothing new in {later}", item=str(self.subject))
            return Finding(Codes.SETTLED, "info", message, details=details, cause=cause)
        message = f"{self.subject} still asks for new kinds of things. In {later} it began to {first_few(self.new)}."
        cause = Cause(f"Still asking for new kinds of things in {later}", item=f"{self.subject} ({self.new[0]})")
        severity: Severity = "info" if waived else "warning"
        return Finding(Codes.UNSETTLED, severity, message, "" if waived else _WAIT, details=details, cause=cause)


def trials(
    needed: Collection[Request],
    first_seen: Mapping[Request, int],
    span: Span | None,
    background: Background,
    *,
    exact: bool = False,
) -> Iterator[Trial]:
    """One for each subject of the `needed` requests. `first_seen` has all that their callers asked, with its time."""
    if span is None:
        return
    seconds = span.seconds * _LATER_SHARE
    cut = span.last.timestamp() - seconds
    later: dict[Subject, set[Request]] = defaultdict(set)
    earlier = []
    for request in needed:
        caller, permission = Subject.of_user(request.user), Permission.of(request)
        if not (caller.is_node or why_unfit(request, permission, ()) or why_omitted(caller, permission, True)):
            late = later[background.holders.get((caller, permission), caller)]
            if first_seen.get(request, 0) > cut:
                late.add(request)
            else:
                earlier.append(request)
    # Work in new namespaces is a choice for a person, and has a finding of its own.
    callers = {Subject.of_user(request.user) for requests in later.values() for request in requests}
    before = [request for request, time in first_seen.items() if time <= cut]
    drawn = propose_for_requests(
        earlier if callers else [],
        replace(background, requests=before, new_namespaces=callers),
        allow_risky=True,
        exact=exact,
    )
    for subject, requests in sorted(later.items()):
        groups = set.intersection(*(set(each.groups) for each in requests)) if requests else set()
        given = drawn.gives(subject).union(*(drawn.gives(Subject("Group", name)) for name in groups))
        new = minimal(uncovered(map(Permission.of, requests), given))
        yield Trial(subject, sorted(map(str, new)), seconds)
