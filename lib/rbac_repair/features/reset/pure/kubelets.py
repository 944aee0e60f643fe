"""The nodes that cannot show that their kubelets work without system:node."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from rbac_repair.model.codes import Codes
from rbac_repair.model.command import Text, joined, kubectl
from rbac_repair.model.objects import Ref, role_of, subjects_of
from rbac_repair.model.permission import Permission, expand, uncovered
from rbac_repair.model.plan import Plan, Write
from rbac_repair.model.report import Finding, stop
from rbac_repair.model.request import Request
from rbac_repair.model.subject import ACCOUNTS, ALL_NODES, AUTHENTICATED, NODE_PREFIX, NODES, Identity, Subject
from rbac_repair.model.words import first_few, plural
from rbac_repair.rbac.defaults.node_workaround import node_bindings, plan_settling, plan_unbinding
from rbac_repair.rbac.evaluation.effects import simulate, takes_away
from rbac_repair.rbac.evaluation.policy import Grant, Policy

LEASE_NAMESPACE = "kube-node-lease"
_GROUP = "coordination.k8s.io"
_RENEWING = ("update", "patch")


@dataclass(frozen=True, kw_only=True)
class Kubelets:
    renewing: Sequence[str] = ()
    down: Sequence[str] = ()
    """Nodes whose leases are missing or not renewed."""
    overridden: Sequence[str] = ()
    """Nodes that are down, and that a person has chosen not to wait for."""
    departed: Sequence[str] = ()
    """Leases that are not renewed and have no Node."""
    callers: Mapping[str, set[Identity]] = field(default_factory=dict)
    """Who renews each lease, where an audit log shows it."""


def lease_renewers(requests: Iterable[Request]) -> dict[str, set[Identity]]:
    found: dict[str, set[Identity]] = {}
    for each in requests:
        if (each.group, each.resource, each.namespace) == (
            _GROUP,
            "leases",
            LEASE_NAMESPACE,
        ) and each.verb in _RENEWING:
            found.setdefault(each.name, set()).add(Identity(each.user, each.groups))
    return found


def unproven_nodes(policy: Policy, kubelets: Kubelets, later: Sequence[Write]) -> list[Finding]:
    """The reasons to leave nodes bound. `later` is what the reset goes on to write."""
    findings = []
    if down := list(kubelets.down):
        message = (
            f"Nodes stay bound to system:node, because {plural(len(down), 'node is', 'nodes are')} not renewing a"
            f" Lease, so nothing shows that the kubelet works without that role: {', '.join(down)}."
        )
        fix: Text = joined(
            "Start each kubelet, then run this again.",
            kubectl("If they are gone for good, first run: {}", "delete", "node", *down),
        )
        findings.append(stop(Codes.WORKAROUND_KEPT, message, fix, evidence="confirmed", details={"nodes": down}))
    if masked := list(_renewals_by_rbac(policy, kubelets, later)):
        nodes, bindings = sorted({node for node, _ in masked}), sorted({str(binding) for _, binding in masked})
        message = (
            f"Nodes stay bound to system:node, because {first_few(bindings)} may be what lets a kubelet"
            " renew its Lease,"
            f" so a renewal would not show that the Node authorizer accepts it: {', '.join(nodes)}."
        )
        fix = (
            f"Take update and patch on Leases in {LEASE_NAMESPACE} from that binding, then run this again."
            " If no kubelet uses the binding, the API server's audit log can show that."
        )
        findings.append(
            Finding(Codes.WORKAROUND_KEPT, "error", message, fix, details={"nodes": nodes, "bindings": bindings})
        )
    return findings


def despite_down_nodes(kubelets: Kubelets) -> list[Finding]:
    if not (names := list(kubelets.overridden)):
        return []
    message = f"Nothing shows that the kubelets of these nodes work without system:node: {', '.join(names)}."
    return [stop(Codes.WORKAROUND_KEPT, message, details={"nodes": names})]


def departed_nodes(kubelets: Kubelets) -> list[Finding]:
    if not (names := list(kubelets.departed)):
        return []
    message = (
        f"Nothing shows that these kubelets work without system:node, as each has left a Lease and no Node:"
        f" {', '.join(names)}."
    )
    fix = f"Before one joins again, give it the name system:node:NODE in the group {NODES}."
    return [Finding(Codes.KUBELET_NAME, "warning", message, fix, details={"nodes": names})]


def sparing_kubelets(policy: Policy, writes: Sequence[Write]) -> Plan:
    """Without the writes that stop nodes renewing their leases through RBAC. Only an unbinding is ever watched."""
    nodes = sorted({grant.subject for grant in policy.grants() if grant.subject.is_node})
    renewing = [node for node in nodes if _may_renew(policy, node)]
    safe: list[Write] = []
    findings = []
    for write in writes:
        after = simulate(policy, [*safe, write]) if renewing and takes_away(write) else None
        if cut_off := [node for node in renewing if after and not _may_renew(after, node)]:
            message = (
                f"{write.ref} is left as it is, because kubelets may depend on what it gives {first_few(cut_off)}."
            )
            fix = f"See that each kubelet is system:node:NODE in the group {NODES}, unbind them, then run this again."
            findings.append(Finding(Codes.KEPT, "warning", message, fix))
        else:
            safe.append(write)
    return Plan(tuple(safe), tuple(findings))


def _may_renew(policy: Policy, node: Subject) -> bool:
    name = node.user.removeprefix(NODE_PREFIX)
    return any(policy.holds(node, Permission(verb, _GROUP, "leases", name, LEASE_NAMESPACE)) for verb in _RENEWING)


def _renewals_by_rbac(policy: Policy, kubelets: Kubelets, later: Sequence[Write]) -> Iterator[tuple[str, Ref]]:
    """Each node with a binding that may renew its lease for it, and would not make up for what it loses.

    The API does not show who renews a lease, so any user or group may be a kubelet's.
    """
    bound = simulate(policy, plan_settling(policy, put_back=True))
    unbound = simulate(bound, plan_unbinding(bound))
    final = simulate(unbound, later)
    bindings = node_bindings(bound)
    removed = {subject for binding in bindings for subject in subjects_of(binding) if subject.is_node}
    roles = {(role_of(binding), Ref.of(binding).namespace) for binding in bindings}
    lost = {permission for role, namespace in roles for permission in expand(bound.rules(role), namespace)}

    @cache
    def renewable(role: Ref) -> list[str]:
        held = [each for each in expand(unbound.rules(role)) if _renews(each)]
        names = {each.name for each in held}
        return [node for node in kubelets.renewing if "" in names or node in names]

    for grant in unbound.grants():
        subject = grant.subject
        if _may_be_a_kubelets(grant, removed) and (nodes := renewable(grant.role)):
            kept = final.permissions(subject.user, (*subject.groups, NODES))
            if uncovered(lost, kept):
                yield from (
                    (node, grant.binding) for node in nodes if _may_call_as(subject, kubelets.callers.get(node))
                )


def _renews(held: Permission) -> bool:
    return any(held.covers(Permission(verb, _GROUP, "leases", held.name)) for verb in _RENEWING)


def _may_be_a_kubelets(grant: Grant, removed: set[Subject]) -> bool:
    """Whether it may reach the leases, for a kubelet that is about to be unbound."""
    subject = grant.subject
    if grant.binding.namespace not in ("", LEASE_NAMESPACE) or ACCOUNTS in subject.groups or subject.is_anonymous:
        return False
    return subject.kind == "Group" or ALL_NODES in removed or subject in removed


def _may_call_as(subject: Subject, callers: set[Identity] | None) -> bool:
    if not callers or subject in (ALL_NODES, Subject("Group", AUTHENTICATED)):
        return True
    return any(
        subject.name in each.groups if subject.kind == "Group" else subject.name == each.user for each in callers
    )
