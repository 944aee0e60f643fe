"""Logged writes of roles and bindings that the objects in the cluster settle, although the log has no bodies."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from rbac_repair.model.objects import RBAC_KINDS, ROLE_KINDS, Ref, role_of
from rbac_repair.model.permission import expand, uncovered
from rbac_repair.model.request import Request
from rbac_repair.model.subject import RBAC_GROUP
from rbac_repair.rbac.evaluation.default_roles import Defaults
from rbac_repair.rbac.evaluation.policy import Policy

_KINDS = {f"{kind.lower()}s": kind for kind in RBAC_KINDS}


def within_own_access(requests: Iterable[Request], policy: Policy, defaults: Defaults) -> set[Request]:
    """The writes whose callers could write every object that they may have been for, as that stands now."""
    writes = [each for each in requests if each.group == RBAC_GROUP and each.resource in _KINDS]
    present: dict[tuple[str, str], list[Ref]] = defaultdict(list)
    for ref in policy.objects if writes else ():
        present[ref.kind, ref.namespace].append(ref)

    def is_settled(write: Request) -> bool:
        refs = present[_KINDS[write.resource], write.namespace]
        # A create is logged without a name, and was not for one of the API server's own.
        meant = [ref for ref in refs if (ref.name == write.name if write.name else ref not in defaults.policy.objects)]
        return bool(meant) and all(_may_write(write, ref, policy) for ref in meant)

    return set(filter(is_settled, writes))


def _may_write(write: Request, ref: Ref, policy: Policy) -> bool:
    is_role = ref.kind in ROLE_KINDS
    role = ref if is_role else role_of(policy.objects[ref])
    exemption = replace(write, verb="bind", resource=f"{role.kind.lower()}s", name=role.name)
    if not is_role and policy.allows(exemption):
        return True
    if role not in policy.objects or (is_role and policy.objects[role].get("aggregationRule")):
        return False
    return not uncovered(expand(policy.rules(role), ref.namespace), policy.permissions(write.user, write.groups))
