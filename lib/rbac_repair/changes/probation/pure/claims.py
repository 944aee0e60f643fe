"""Which refused requests a removed binding would have allowed, and to whom it gave that."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from rbac_repair.changes.probation.pure.record import Probation
from rbac_repair.model.permission import Permission, Rule
from rbac_repair.model.request import Request
from rbac_repair.model.subject import ACCOUNTS, AUTHENTICATED, MASTERS, NODES, UNAUTHENTICATED, Subject
from rbac_repair.proposals.proposer import need_of
from rbac_repair.rbac.evaluation.policy import rule_allows
from rbac_repair.usage.pure.event import AuditEvent

_NEVER_HOLDERS = (AUTHENTICATED, UNAUTHENTICATED, NODES, MASTERS)


class Claim(NamedTuple):
    probation: Probation
    subject: Subject
    """Who had the permission from the binding, whatever the event says of its caller."""
    permission: Permission
    request: Request
    """As the event has it."""
    times: int

    @property
    def is_named(self) -> bool:
        """Whether the binding names the subject, and not only a group that Kubernetes puts it in."""
        return self.subject in self.probation.subjects

    @property
    def as_asked(self) -> Request:
        return replace(self.permission.request(self.subject), user=self.request.user, groups=self.request.groups)


def claims_in(refused: Mapping[AuditEvent, int], probations: Iterable[Probation]) -> Iterator[list[Claim]]:
    """For each refusal, the probations under which it may be given back. What goes to its own caller comes first."""
    by_subject: dict[Subject, list[Probation]] = defaultdict(list)
    for probation in sorted(probations, key=lambda each: each.binding):
        for subject in set(probation.subjects):
            by_subject[subject].append(probation)
    for event, times in refused.items():
        if event.outcome != "denied":
            continue
        caller, permission, _ = need_of(event.request)
        if claims := [
            Claim(probation, holder, permission, event.request, times)
            for bound, holder in _holders(caller, event.request.groups)
            for probation in by_subject.get(bound, ())
            if gave(probation, permission)
        ]:
            yield claims


def gave(probation: Probation, permission: Permission) -> bool:
    is_in_reach = probation.binding.kind == "ClusterRoleBinding" or (
        bool(permission.namespace) and permission.namespace == probation.binding.namespace
    )
    return is_in_reach and rules_give(probation.rules, permission)


def rules_give(rules: Iterable[Rule], permission: Permission) -> bool:
    """A rule that lists the empty name allows a request without a name, but a permission without one is for all."""
    return any(rule_allows(rule, permission) and (permission.name or not rule.get("resourceNames")) for rule in rules)


def _holders(caller: Subject, claimed_groups: Iterable[str]) -> Iterator[tuple[Subject, Subject]]:
    """Each subject of a binding through which the caller may have had access, with who gets that back.

    A name shows which of Kubernetes' own groups the caller is in. For any other group there is only the event's word,
    so the group gets it, and the caller only if it really is a member.
    """
    yield caller, caller
    yield from ((Subject("Group", name), caller) for name in caller.groups)
    for name in () if caller.is_anonymous else sorted(set(claimed_groups)):
        if name not in _NEVER_HOLDERS and not f"{name}:".startswith(f"{ACCOUNTS}:"):
            yield Subject("Group", name), Subject("Group", name)
