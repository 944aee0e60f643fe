"""What an audit log shows of one binding, and whether that is enough to remove it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from rbac_repair.diagnosis.observe import Observation
from rbac_repair.features.narrow.pure.plan import binding_alone, left_out, omission_stop
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import Command, suggest
from rbac_repair.model.objects import Obj, Ref, subjects_of
from rbac_repair.model.permission import Permission, uncovered
from rbac_repair.model.report import Cause, Finding, stop
from rbac_repair.model.request import Request, in_order
from rbac_repair.model.subject import MASTERS, Subject
from rbac_repair.model.words import first_few
from rbac_repair.proposals.settling import Trial
from rbac_repair.rbac.escalation.findings import path_finding
from rbac_repair.rbac.escalation.paths import Finder
from rbac_repair.rbac.evaluation.effects import given_by
from rbac_repair.rbac.evaluation.node_graph import Link
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.usage.admission_checks import AdmissionChecks
from rbac_repair.usage.evidence import READS, Evidence
from rbac_repair.usage.pure.audit_policy import AuditPolicy
from rbac_repair.usage.pure.coverage import EVERY_LOG
from rbac_repair.usage.pure.event import AuditEvent

_GRANT_FIRST = "If it calls the API at other times, grant it a role first, or use a longer log."


class BindingUse(NamedTuple):
    by_rbac: list[Request]
    by_node: list[Request]
    """One of each kind that the Node authorizer allows too, and that an access review can ask about."""


def with_all_logs(ref: Ref) -> str:
    """Plain text, since no action can do the same: each unit has only its own log."""
    options: dict[str, str | bool] = {"namespace": ref.namespace} if ref.namespace else {}
    command = Command("narrow", ref.name, {**options, "audit-log": "logs", "dry-run": True})
    return f"Copy the audit logs of every control plane into the folder logs, then run: {command}"


def log_stops(evidence: Evidence, min_span: float, ref: Ref) -> Iterator[Finding]:
    yield from evidence.log.findings
    for gap in evidence.gaps(min_span):
        yield (gap._replace(step=with_all_logs(ref)) if gap.step == EVERY_LOG else gap).as_stop()


def settling(trials: Iterable[Trial], *, waived: bool) -> Iterator[Finding]:
    for finding in (each.finding(waived=waived) for each in trials):
        yield finding if finding.severity == "info" else finding.as_stop()


def still_admins(after: Policy, subjects: Collection[Subject]) -> Iterator[Finding]:
    """What a subject did may be enough to take the cluster. Then its new roles prevent only accidents."""
    paths = Finder(after).paths() if subjects else {}
    for subject in sorted(each for each in subjects if each != Subject("Group", MASTERS)):
        ways = (paths.get(each) for each in (subject, *(Subject("Group", name) for name in subject.groups)))
        if path := next(filter(None, ways), None):
            finding = path_finding(subject, path)
            yield replace(finding, severity="warning", message=f"Even with its new roles, {finding.message}")


def requests_through(seen: Observation, only: Policy, events: Iterable[AuditEvent], *, exact: bool) -> BindingUse:
    """The logged requests that the one binding in `only` allows."""
    by_node: dict[Request, Request] = {}
    found: set[Request] = set()
    linked: dict[Request, Link] = {}
    for event in events:
        for request in event.passed(seen.version, exact=exact):
            if MASTERS in request.groups or not only.allows(request):
                continue
            answer = seen.mode.node is not False and seen.authorizer.node.answer_logged(request, event.on_node)
            if isinstance(answer, Link):
                linked[request] = answer
            elif not answer:
                found.add(request)
            elif not event.on_node:
                by_node.setdefault(replace(request, name="", namespace=""), request)
    links = (seen.authorizer.links(set(linked.values())) or ()) if linked else ()
    found.update(request for request, link in linked.items() if link not in links)
    return BindingUse(in_order(found), in_order(by_node.values()))


def silent_users(
    seen: Observation, binding: Obj, after: Policy, evidence: Evidence, workloads: Iterable[tuple[Subject, Obj]]
) -> Iterator[Finding]:
    """Those who lose something, and of whom the log says too little."""
    ref, given = Ref.of(binding), given_by(seen.policy, binding)
    verbs, named = _verbs_by_subject(evidence.log.events), subjects_of(binding)

    def loses(subject: Subject) -> bool:
        bound = any(grant.binding == ref for grant in seen.policy.grants_to(subject.user, subject.groups))
        return bound and bool(uncovered(given, after.permissions(subject.user, subject.groups)))

    explained = {need.subject for need in seen.needs}
    unproven: dict[Subject, Ref] = {}
    for account, obj in workloads:
        # Most pods that a whole group's binding reaches never call the API server, and a day's silence shows that.
        idle = account not in named and evidence.saw_running(obj)
        if not (idle or (account in verbs and evidence.would_show(obj))):
            unproven.setdefault(account, Ref.of(obj))
    for subject in sorted({*unproven, *named, *(each for each in verbs if each.user)} - explained):
        asked, details = verbs.get(subject, set()), {"subject": str(subject)}
        if (subject not in unproven and not asked.isdisjoint(READS)) or not loses(subject):
            continue
        if workload := unproven.get(subject):
            message = f"{workload} runs as {subject}, is silent in the log, and may need what {ref} gives."
            cause = Cause(f"Workloads that are silent in the log may need what {ref} gives", item=str(workload))
            yield stop(Codes.SILENT, message, _GRANT_FIRST, details=details | {"workload": str(workload)}, cause=cause)
        elif asked:
            message = f"The log shows {subject} writing and never reading. Its audit policy may leave those reads out."
            cause = Cause("The log shows writes and no reads, which its audit policy may leave out", item=str(subject))
            yield Finding(Codes.INCOMPLETE, "warning", message, details=details, cause=cause)
        else:
            message = f"{subject} is silent in the log, and loses what {ref} gives."
            yield Finding(Codes.SILENT, "warning", message, _GRANT_FIRST, details=details)


def blind_spots(seen: Observation, binding: Obj, logging: AuditPolicy | None) -> Iterator[Finding]:
    """What cannot be known of the binding's use, whatever the log holds."""
    if seen.mode.node is None and any(subject.is_node for subject in subjects_of(binding)):
        message = (
            "The Node authorizer cannot be seen behind this binding. If it is off, kubelets are refused for the"
            " moment between the binding's removal and its return."
        )
        fix = suggest("The API server's flags show it: add {}.", flags_file=True)
        yield Finding(Codes.MODE_UNKNOWN, "warning", message, fix)
    if logging is None:
        return
    given, logs = [each for each in given_by(seen.policy, binding) if not each.path], logging.but_for_events().logs
    if hidden := [who for who in subjects_of(binding) if not all(logs(who, None, each) for each in given)]:
        message = f"The audit policy may leave out some requests of {first_few(hidden)}, and those would get no role."
        yield stop(Codes.INCOMPLETE, message, "Have it log them, by changing its rules of the level None.")


def admission_losses(
    seen: Observation, binding: Obj, after: Policy, events: Iterable[AuditEvent], used: Collection[Request]
) -> Iterator[Finding]:
    """The checks behind logged writes that may have gone through the binding, and that nothing else passes."""
    checks, only, reported = AdmissionChecks(seen.source), binding_alone(seen.policy, binding), set()
    writes = {event.request for event in events if event.outcome == "allowed" and event.request.verb not in READS}
    for write in in_order(each for each in writes if MASTERS not in each.groups):
        unmet = any(only.grants_to(write.user, write.groups)) and checks.unmet(write, after)
        if unmet and unmet not in reported and (write in used or not checks.unmet(write, seen.policy)):
            reported.add(unmet)
            why = f"it asked to {Permission.of(write)}, and {unmet.reason}"
            yield omission_stop(left_out(unmet.request, why, unmet.fix))


def are_kubelets_called(events: Iterable[AuditEvent]) -> bool:
    requests = (event.request for event in events)
    return any(each.resource == "subjectaccessreviews" and Subject.of_user(each.user).is_node for each in requests)


def _verbs_by_subject(events: Iterable[AuditEvent]) -> dict[Subject, set[str]]:
    """On resources. Every client reads discovery, which shows nothing of what it needs."""
    verbs: dict[Subject, set[str]] = defaultdict(set)
    asked = (each for event in events for each in (event.request, *event.implied) if each.resource)
    for user, groups, verb in {(each.user, each.groups, each.verb) for each in asked}:
        for subject in (Subject.of_user(user), *(Subject("Group", name) for name in groups)):
            verbs[subject].add(verb)
    return dict(verbs)
