"""What each binding gives that a log shows nobody using."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from rbac_repair.features.review.pure.binding_use import Usage, reviewed_bindings
from rbac_repair.features.review.pure.log_visibility import NEVER_LOGGED, LogVisibility
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import suggest
from rbac_repair.model.objects import dig
from rbac_repair.model.permission import Permission, minimal
from rbac_repair.model.report import Cause, Finding
from rbac_repair.model.span import Span
from rbac_repair.model.stored import moment_text
from rbac_repair.model.words import first_few, plural
from rbac_repair.rbac.evaluation.default_roles import Defaults
from rbac_repair.rbac.evaluation.policy import Grant, Policy
from rbac_repair.rbac.evaluation.streaming import needs_list
from rbac_repair.rbac.risks.table import risk_of
from rbac_repair.usage.pure.audit_policy import AuditPolicy
from rbac_repair.usage.pure.event import AuditEvent

_GIVE_THE_POLICY = suggest("To tell idle from unlogged, add {}.", audit_policy=True)


def unused_findings(
    policy: Policy,
    defaults: Defaults,
    events: Mapping[AuditEvent, int],
    through: Usage,
    span: Span | None,
    audit_policy: AuditPolicy | None,
) -> Iterator[Finding]:
    visibility = LogVisibility(events, audit_policy)
    for binding, grants in reviewed_bindings(policy, defaults):
        used = {Permission.of(request) for grant in grants for request in through.get(grant, ())}
        given = minimal(policy.granted(grants[0]))
        if any(each[:3] == ("*", "*", "*") for each in given):
            # As in cluster-admin, which nobody is given for the sake of its paths.
            given = {each for each in given if not each.path}
        period = _period(span, dig(policy.objects[binding], "metadata", "creationTimestamp"))
        yield from _of_binding(grants, given, used, visibility, period)


def _of_binding(
    grants: list[Grant], given: set[Permission], used: set[Permission], visibility: LogVisibility, period: str
) -> Iterator[Finding]:
    unseen = _unseen(given, used)
    by_reason: dict[str, list[Permission]] = defaultdict(list)
    for each in sorted(unseen | {each for each in given if "*" in each[:3]}, key=lambda it: (not risk_of(it), it)):
        by_reason[next(filter(None, (visibility.why_hidden(grant.subject, each) for grant in grants)), "")].append(each)
    shown = by_reason.pop("", [])
    unused, wildcards = [each for each in shown if each in unseen], [each for each in shown if each not in unseen]
    binding, details = grants[0].binding, _details(grants, used)
    idle = "" if used else " No logged request went through it."
    if unused and not used and not by_reason:
        message = f"Nobody used {binding}, which gives {first_few(details['subjects'])} {grants[0].role}, {period}."
        yield Finding(Codes.UNUSED_BINDING, "warning", message, details=details | {"unused": _texts(unused)})
    elif shown:
        message = f"{binding} gives {_excess(unused, wildcards, used)} {period}.{idle}"
        more = {"unused": _texts(unused), "wildcards": _texts(wildcards)}
        yield Finding(Codes.UNUSED_PERMISSIONS, "info", message, details=details | more)
    if by_reason:
        unknown = [each for permissions in by_reason.values() for each in permissions]
        why = "; ".join(by_reason)
        message = f"The log cannot show whether {binding} is needed for {first_few(unknown)}: {why}.{idle}"
        fix = "" if visibility.knows_policy or by_reason.keys() == {NEVER_LOGGED} else _GIVE_THE_POLICY
        more = {"unknown": _texts(unknown), "reasons": list(by_reason)}
        cause = Cause("The log leaves out, or may leave out, requests that these allow", item=str(binding))
        yield Finding(Codes.USE_UNKNOWN, "info", message, fix, details=details | more, cause=cause)


def _unseen(given: set[Permission], used: set[Permission]) -> set[Permission]:
    needed = used | {
        each._replace(verb="list") for each in used if needs_list(each.verb, each.resource.partition("/")[2])
    }
    kinds = {each[:3] for each in needed}
    return {
        each
        for each in given
        if not ((each[:3] in kinds or each.path or "*" in "".join(each[:3])) and any(map(each.covers, needed)))
    }


def _excess(unused: list[Permission], wildcards: list[Permission], used: set[Permission]) -> str:
    parts = [f"{plural(len(unused), 'permission')} that nobody used ({first_few(unused)})"] if unused else []
    if wildcards:
        count = len({each[:3] for each in used if any(wildcard.covers(each) for wildcard in wildcards)})
        parts.append(f"{first_few(wildcards)}, but its subjects used only {plural(count, 'permission')} of that")
    return ", and ".join(parts)


def _details(grants: list[Grant], used: set[Permission]) -> dict[str, Any]:
    subjects = list(dict.fromkeys(str(grant.subject) for grant in grants))
    return {
        "binding": str(grants[0].binding),
        "role": str(grants[0].role),
        **({"subject": subjects[0]} if len(subjects) == 1 else {}),
        "subjects": subjects,
        "used": _texts(sorted({each._replace(name="") for each in used})),
    }


def _period(span: Span | None, created: object) -> str:
    if span is None:
        return "in a log that gives no times"
    is_younger = isinstance(created, str) and created > moment_text(span.first)
    return f"in the {span}" + (f" (the binding dates only from {created})" if is_younger else "")


def _texts(permissions: list[Permission]) -> list[str]:
    return list(map(str, permissions))
