"""What `check` says about probations."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from datetime import datetime, timedelta

from rbac_repair.access.live import Cluster
from rbac_repair.changes.probation.pure.record import PURPOSE, Probation, Probations, read_probations
from rbac_repair.changes.probation.pure.roles import SEE_THE_ROLES, Slot, slots_in
from rbac_repair.changes.probation.store import ours
from rbac_repair.model.codes import Codes
from rbac_repair.model.errors import ClusterError
from rbac_repair.model.objects import HOME, Ref, is_ours
from rbac_repair.model.report import Cause, Finding
from rbac_repair.model.stored import moment_text, now
from rbac_repair.model.subject import Subject
from rbac_repair.model.words import first_few
from rbac_repair.rbac.evaluation.policy import Policy

_RECENT = timedelta(days=1)
_CLOCK_SKEW = timedelta(minutes=5)
_SECONDS = 5.0


def check_probations(cluster: Cluster, policy: Policy) -> list[Finding]:
    """What is under probation, and what has been given back. It makes no request unless `policy` shows a probation."""
    running, faults = _read(cluster, policy)
    removed = [each for each in running if each.binding not in policy.objects]
    return [*faults, *_under_probation(removed), *_given_back(policy, {each.binding for each in removed}, now())]


def _read(cluster: Cluster, policy: Policy) -> Probations:
    roles = (obj for ref, obj in policy.objects.items() if ref.kind == "ClusterRole")
    anchors = [obj for obj in roles if is_ours(obj, PURPOSE)]
    try:
        with cluster.within(_SECONDS):
            return read_probations(ours(cluster, "ConfigMap", PURPOSE, HOME) if anchors else (), anchors, now())
    except ClusterError as error:
        return Probations([], [Finding(Codes.UNREAD, "warning", f"The probations were not checked. {error}")])


def _under_probation(probations: Iterable[Probation]) -> Iterator[Finding]:
    by_run: dict[tuple[datetime, str], list[str]] = defaultdict(list)
    for each in probations:
        by_run[each.until, each.backup].append(str(each.binding))
    for (until, backup), bindings in sorted(by_run.items()):
        message = f"The removal of {first_few(sorted(bindings))} is under probation until {moment_text(until)}."
        details = {"bindings": sorted(bindings), "until": moment_text(until), "backup": backup}
        yield Finding(Codes.PROBATION, "info", message, evidence="confirmed", details=details)


def _given_back(policy: Policy, under_probation: Container[Ref], moment: datetime) -> Iterator[Finding]:
    """A warning for a day, and a note for the rest of the probation. After that the roles are like any others."""
    held: dict[tuple[Ref, Subject], dict[Slot, datetime]] = defaultdict(dict)
    for slot, at in slots_in(policy).items():
        if slot.role_binding in policy.objects and at - moment <= _CLOCK_SKEW:
            held[slot.binding, slot.subject][slot] = at
    for (binding, subject), slots in sorted(held.items()):
        last = max(slots.values())
        is_recent = moment - last < _RECENT
        if is_recent or binding in under_probation:
            listed = sorted(str(each) for slot in slots for each in slot.held(policy))
            yield Finding(
                Codes.GIVEN_BACK,
                "warning" if is_recent else "info",
                f"{subject} got back {first_few(listed)}, because it was refused without {binding}.",
                SEE_THE_ROLES,
                "confirmed",
                details={
                    "subject": str(subject),
                    "binding": str(binding),
                    "permissions": listed,
                    "at": moment_text(last),
                },
                cause=Cause("Given back under probation", item=f"{first_few(listed, 1)} for {subject}"),
            )
