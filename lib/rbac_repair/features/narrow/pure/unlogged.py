"""Uses of a binding that its audit log cannot show, and that the binding itself or the log's shape points to."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from rbac_repair.model.codes import Codes
from rbac_repair.model.objects import Obj, Ref, subjects_of
from rbac_repair.model.permission import uncovered
from rbac_repair.model.report import Finding, stop
from rbac_repair.model.request import Request
from rbac_repair.model.subject import ACCOUNTS, AUTHENTICATED, NODES, UNAUTHENTICATED, Subject
from rbac_repair.model.words import first_few
from rbac_repair.rbac.evaluation.effects import given_by
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.rbac.evaluation.unlogged_checks import TO_KUBELETS, calls_kubelets, is_never_logged
from rbac_repair.usage.pure.event import AuditEvent


def unlogged_losses(before: Policy, after: Policy, binding: Obj, known: Collection[Subject]) -> Iterator[Finding]:
    """A role names `nodes/proxy` or `use` for a purpose, and silence in a log says nothing about it.

    The needs of the `known` subjects come from templates.
    """
    given = given_by(before, binding)
    named = {each for each in given if not each.path and is_never_logged(each)}
    # Of these, the kubelet and admission only ever ask about the one verb.
    only_verb = {"finalizers": "update", "metrics": "get", "stats": "get"}
    named = {each._replace(verb=only_verb.get(each.resource.partition("/")[2], each.verb)) for each in named}
    for subject in sorted(set(subjects_of(binding)) - set(known)):
        wanted = (named - uncovered(named, given)) | {TO_KUBELETS for each in given if calls_kubelets(subject, each)}
        if lost := sorted(uncovered(wanted, after.permissions(subject.user, subject.groups))):
            message = f"Left out for {subject}: {first_few(lost)}, because no audit log shows the use of that."
            details = {"subject": str(subject), "permissions": list(map(str, lost))}
            fix = "If it is in use, grant it yourself."
            yield stop(Codes.OMITTED, message, fix, request=lost[0].request(subject), details=details)


def unexplained_requests(policy: Policy, events: Collection[AuditEvent]) -> list[Request]:
    """Some exports hold no groups, so what a group's members did looks like nobody's use of any binding."""
    if not all(map(_is_implied, {name for event in events for name in event.request.groups})):
        return []
    allowed = (event.request for event in events if event.outcome == "allowed" and event.request.resource)
    return [each for each in allowed if not each.user.startswith("system:") and not policy.allows(each)]


def unknown_members(only: Policy, binding: Obj, unexplained: Collection[Request]) -> Iterator[Finding]:
    """Those who may have used the one binding in `only` as members of its groups."""
    groups = tuple(each.name for each in subjects_of(binding) if each.kind == "Group" and not _is_implied(each.name))
    place = Ref.of(binding).namespace
    within = (each for each in unexplained if place in ("", each.namespace)) if groups else ()
    users = {request.user for request in within if only.allows(replace(request, groups=groups))}
    if users:
        message = (
            f"The log holds no groups, so it does not show whether {first_few(sorted(users))} used {Ref.of(binding)}"
            f" as members of {first_few(groups)}. They get no role."
        )
        details = {"subject": f"group:{groups[0]}", "users": sorted(users)}
        yield stop(Codes.OMITTED, message, "Grant the members what they need first.", details=details)


def _is_implied(group: str) -> bool:
    return group in (AUTHENTICATED, UNAUTHENTICATED, NODES) or group.startswith(ACCOUNTS)
