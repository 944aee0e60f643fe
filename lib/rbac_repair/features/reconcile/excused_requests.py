"""Which of a log's blind spots hold up the switch, and which are only named."""

from __future__ import annotations

from dataclasses import replace

from rbac_repair.features.reconcile.decisions import Decisions
from rbac_repair.features.reconcile.logs import CheckedLogs
from rbac_repair.model.codes import Codes
from rbac_repair.model.request import Request
from rbac_repair.model.subject import RBAC_GROUP
from rbac_repair.model.words import first_few
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.usage.pure.coverage import Gap


def excuse_the_denied(checked_logs: CheckedLogs, decisions: Decisions) -> None:
    """Denying makes no room for a client's further requests, so those must not hold up the switch for ever."""
    unwanted = {each.user for each in decisions.denied} - {each.user for each in decisions.left}
    for gap in [each for each in checked_logs.gaps if each.users and each.users <= unwanted]:
        checked_logs.gaps.remove(gap)
        checked_logs.caveats.append(gap.clause)


def note_gone_namespaces(
    checked_logs: CheckedLogs, refused: set[Request], decisions: Decisions, policy: Policy
) -> None:
    """A client that makes a namespace for each job, and cannot bind a role there, will be refused in the next one."""
    there = refused - decisions.left - decisions.denied
    makers = {
        create.user
        for create in {Request(user=each.user, groups=each.groups, verb="create") for each in there}
        if policy.allows(replace(create, resource="namespaces"))
        and not policy.allows(replace(create, group=RBAC_GROUP, resource="rolebindings"))
    }
    if makers:
        clause = f"{first_few(sorted(makers))} can create namespaces, and worked in one that has been deleted"
        step = "If it uses a new namespace each time, give it that access with a ClusterRoleBinding."
        checked_logs.gaps.append(Gap(Codes.MISSING_NAMESPACE, clause, step))
    elif there:
        checked_logs.caveats.append(f"deleted namespaces ({first_few(sorted({each.namespace for each in there}))})")
