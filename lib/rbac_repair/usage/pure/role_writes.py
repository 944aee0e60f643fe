"""What writing a role or a binding needs beyond the write. The server checks it, and does not log the check."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from rbac_repair.model.codes import Codes
from rbac_repair.model.command import joined, suggest
from rbac_repair.model.objects import BINDING_KINDS, RBAC_KINDS, Ref, role_of
from rbac_repair.model.permission import Permission, expand, minimal
from rbac_repair.model.report import Finding
from rbac_repair.model.request import Request
from rbac_repair.model.subject import MASTERS, RBAC_GROUP, Subject
from rbac_repair.model.words import first_few
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.usage.pure.event import AuditEvent

_KINDS = {f"{kind.lower()}s": kind for kind in RBAC_KINDS}
_WITH_POLICY = suggest("To have it read from a snapshot, add {}.", policy=True)
_EVERYTHING = frozenset({Permission("*", "*", "*"), Permission("*", path="*")})


class RoleWrite(NamedTuple):
    request: Request
    target: Ref
    """Its name is empty where the log does not hold it."""

    def handed_out(self, policy: Policy) -> list[Request] | None:
        """All that the writer must hold, going by today's object. None if that has gone."""
        role = self._role(policy)
        if role is None or (obj := policy.objects.get(role)) is None:
            return None
        collects = role == self.target and obj.get("aggregationRule")
        permissions = _EVERYTHING if collects else minimal(expand(obj.get("rules"), self.target.namespace))
        return [as_caller(self.request, each) for each in sorted(permissions)]

    def exemptions(self, policy: Policy) -> list[Request]:
        """The `escalate` or `bind` that together spare the writer from holding it."""
        if self.target.kind not in BINDING_KINDS:
            return [replace(self.request, verb="escalate")]
        ask = replace(self.request, verb="bind", name="")
        if role := self._role(policy):
            return [replace(ask, resource=f"{role.kind.lower()}s", name=role.name)]
        return [replace(ask, resource=each) for each in ("clusterroles", *(["roles"] if ask.namespace else []))]

    def _role(self, policy: Policy) -> Ref | None:
        if self.target.kind not in BINDING_KINDS:
            return self.target
        return role_of(policy.objects[self.target]) if self.target in policy.objects else None

    def __str__(self) -> str:
        if self.target.name:
            return str(self.target)
        return f"a {self.target.kind}{' in ' if self.target.namespace else ''}{self.target.namespace}"


def role_writes(events: Iterable[AuditEvent]) -> list[RoleWrite]:
    """Those that the server accepted. Read the log with `Selection.role_names` to know what a create made."""
    return sorted(set(_role_writes(events)), key=lambda each: (each.request.user, each.target, each.request.verb))


def behind_writes(writes: Iterable[RoleWrite], policy: Policy | None) -> tuple[list[Request], list[Finding]]:
    """What the writers must hold beside the writes, and a finding for each that says what is and is not among it."""
    needed: list[Request] = []
    alike: dict[tuple[str, bool], dict[str, None]] = defaultdict(dict)
    for write in writes:
        held = write.handed_out(policy) if policy else None
        # A proposal from a log never holds a wildcard.
        known = held is not None and not any("*" in str(Permission.of(each)) for each in held)
        needed += (held or ()) if known else ()
        alike[write.request.user, known][str(write)] = None
    findings = []
    for (user, known), targets in alike.items():
        start = f"{user} wrote {first_few(targets)}, and for that must itself hold all that those give"
        details = {"subject": user, "objects": list(targets)}
        if known:
            findings.append(
                Finding(Codes.ESCALATION, "info", f"{start}. The proposal counts that in.", details=details)
            )
            continue
        why = "they have gone, or hold wildcards" if policy else "a log does not show it"
        fix = joined("Grant that, or escalate and bind, yourself.", "" if policy else _WITH_POLICY)
        message = f"{start}. The roles leave that out, because {why}."
        findings.append(Finding(Codes.ESCALATION, "warning", message, fix, details=details))
    return needed, findings


def as_caller(caller: Request, permission: Permission) -> Request:
    """The request for the permission, with the user and the groups of another."""
    return replace(permission.request(Subject("User", caller.user)), groups=caller.groups)


def _role_writes(events: Iterable[AuditEvent]) -> Iterator[RoleWrite]:
    for event in events:
        request = event.request
        writes = request.verb in ("create", "update", "patch") and event.outcome == "allowed"
        if writes and request.group == RBAC_GROUP and request.resource in _KINDS and MASTERS not in request.groups:
            yield RoleWrite(request, Ref(_KINDS[request.resource], request.namespace, request.name or event.created))
