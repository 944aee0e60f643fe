"""What a plan would take from a component, from another workload or from the caller."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from rbac_repair.components.pure.gaps import ComponentNeed, gaps_in
from rbac_repair.model.codes import Codes
from rbac_repair.model.mode import ObservedMode
from rbac_repair.model.objects import RBAC_KINDS, Ref
from rbac_repair.model.permission import Permission, minimal, uncovered
from rbac_repair.model.plan import Plan, Write
from rbac_repair.model.report import Cause, Finding, stop
from rbac_repair.model.request import Request
from rbac_repair.model.subject import MASTERS, RBAC_GROUP, Identity, Subject
from rbac_repair.model.words import first_few
from rbac_repair.rbac.defaults.distributions import ADMIN_BINDINGS
from rbac_repair.rbac.evaluation.effects import simulate, takes_away
from rbac_repair.rbac.evaluation.policy import Policy

# What it takes to run this tool again, and so to take a change back.
_ADMINISTRATION = [
    Request(verb=verb, group=RBAC_GROUP, resource=f"{kind.lower()}s")
    for kind in RBAC_KINDS
    for verb in ("list", "create", "update", "delete", "escalate", "bind")
]


def component_losses(before: Policy, after: Policy, needs: Iterable[ComponentNeed]) -> list[ComponentNeed]:
    """A need that is left with only an unsafe grant is lost too."""
    needs = list(needs)
    exposed = {gap.request for gap in gaps_in(after, needs)} - {gap.request for gap in gaps_in(before, needs)}
    return [n for n in needs if n.request in exposed or (before.allows(n.request) and not after.allows(n.request))]


def caller_losses(before: Policy, after: Policy, caller: Identity | None) -> list[Permission]:
    if caller is None or MASTERS in caller.groups:
        return []
    requests = (replace(request, user=caller.user, groups=caller.groups) for request in _ADMINISTRATION)
    return [Permission.of(request) for request in requests if before.allows(request) and not after.allows(request)]


def sparing_workloads(policy: Policy, writes: Sequence[Write], workloads: Mapping[Subject, Ref]) -> Plan:
    """The writes that take nothing from these workloads, which may need all that their accounts hold."""
    held = {account: policy.permissions(account.user, account.groups) for account in sorted(workloads)}
    safe: list[Write] = []
    findings = []
    for write in writes:
        after = simulate(policy, [*safe, write]) if held and takes_away(write) else None
        losses = {
            each: uncovered(had, after.permissions(each.user, each.groups)) for each, had in held.items() if after
        }
        if not any(losses.values()):
            safe.append(write)
        for account, lost in losses.items():
            if lost:
                message = (
                    f"Changing {write.ref} may break {workloads[account]}, which runs as {account} and would no longer"
                    f" be able to {first_few(sorted(minimal(lost)))}."
                )
                fix = "If it needs that, give its service account a role of its own, then run this again."
                cause = Cause(f"Changing {write.ref} may break workloads", item=str(workloads[account]))
                findings.append(stop(Codes.KEPT, message, fix, details={"subject": str(account)}, cause=cause))
    return Plan(tuple(safe), tuple(findings))


def admin_lock_outs(before: Policy, after: Policy) -> list[Finding]:
    """The caller may hold a stronger kubeconfig than the one that the distribution gives its admins."""
    return [
        stop(
            Codes.LOCK_OUT,
            f"This would lock out {admins.distribution}'s {admins.credentials} ({admins.user}).",
            f"Leave the group {admins.group} its binding, or first give every admin another way in.",
            details={"subject": f"group:{admins.group}"},
        )
        for admins in ADMIN_BINDINGS
        if admins.may_administer(before) and not admins.may_administer(after) and admins.is_named_in(before)
    ]


def describe_losses(needs: Iterable[ComponentNeed], caller: Iterable[Permission] = ()) -> list[str]:
    lost = [f"{need.permission} from {need.installation.name}" for need in needs]
    return list(dict.fromkeys([*(f"{permission} from the caller" for permission in caller), *lost]))


def removal_refusals(
    before: Policy, writes: Sequence[Write], mode: ObservedMode, caller: Identity | None
) -> list[Finding]:
    """What stands against any plan that takes access away. Only the lock-out of another admin can be overridden."""
    after = simulate(before, writes)
    findings = admin_lock_outs(before, after)
    if lost := describe_losses((), caller_losses(before, after, caller)):
        findings.append(
            Finding(Codes.REMOVAL_REFUSED, "error", f"This would take {first_few(lost)}.", "Run it as another admin.")
        )
    if mode.uncertainty and any(map(takes_away, writes)):
        message = f"Nothing is removed while the authorization mode is unknown: {mode.uncertainty}."
        findings.append(Finding(Codes.REMOVAL_REFUSED, "error", message))
    return findings
