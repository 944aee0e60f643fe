"""Which logged requests went through which binding."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping

from rbac_repair.model.permission import Permission
from rbac_repair.model.request import Request
from rbac_repair.rbac.evaluation.policy import Grant, Policy, rule_allows
from rbac_repair.usage.pure.event import AuditEvent


def usage(policy: Policy, events: Mapping[AuditEvent, int]) -> dict[Grant, Counter[Request]]:
    """The requests that each entry of a binding allows, and how often each was made.

    A request that several bindings allow counts for each, since any one of them may be all that is left tomorrow.
    """
    used: dict[Grant, Counter[Request]] = defaultdict(Counter)
    for event, times in events.items():
        # A request that was refused then and is allowed now is wanted, so it counts too.
        for request in dict.fromkeys([*event.checks(exact=True), *event.fallback]):
            permission = Permission.of(request)
            for grant in policy.grants_to(request.user, request.groups, request.namespace):
                if any(rule_allows(rule, permission) for rule in policy.rules(grant.role)):
                    used[grant][request] += times
    return dict(used)
