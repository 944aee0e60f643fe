"""What can be known beforehand of the harm that a recording would do to a namespace's pods."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterable, Iterator

from rbac_repair.access.live import Cluster
from rbac_repair.changes.recordings.eviction import read_budgets, why_not_evictable
from rbac_repair.changes.recordings.pure.injection import OPT_OUT, injection
from rbac_repair.changes.recordings.pure.session import Session
from rbac_repair.changes.recordings.pure.workloads import is_alive, is_replaceable, workload_of
from rbac_repair.features.record.address import Address
from rbac_repair.kube.gateway import segment
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import joined, kubectl, suggest
from rbac_repair.model.objects import Obj, dig, labels_of
from rbac_repair.model.report import Finding, stop
from rbac_repair.model.words import first_few
from rbac_repair.rbac.evaluation.aggregation import selector_matches

_LEAVE_ALONE = f"To leave a workload alone, label its pod template {OPT_OUT}=false."


def hazards(cluster: Cluster, session: Session, address: Address, port: int) -> Iterator[Finding]:
    """Today's pods stand for those that their workloads will start."""
    namespace = session.namespace
    message = (
        f"Pods that start in {namespace} from now on reach the API server only through this process, at {address}."
        " At the end they are evicted, one of each workload at a time, so a workload with one pod is down until that"
        " is replaced. The pods of Jobs are left alone."
    )
    yield Finding(Codes.RECORDING, "warning", message, _LEAVE_ALONE)
    pods = [
        pod
        for pod in filter(is_alive, cluster.list("Pod", namespace))
        if is_replaceable(pod) and not injection(pod, session.config_map.name, str(address), port).why_not
    ]
    yield from _budget_stops(namespace, pods, read_budgets(cluster, namespace))
    if address.is_loopback and cluster.read_node_names(1):
        message = f"Pods would lose the API server, because only those on this machine's own network reach {address}."
        yield stop(Codes.NETWORK, message, suggest("Name an address that pods reach with {}.", listen=True))
    policies = cluster.read(f"/apis/networking.k8s.io/v1/namespaces/{segment(namespace)}/networkpolicies")["items"]
    if barring := {name for pod in pods or [{}] for name in _barring(policies or (), pod, address, port)}:
        message = (
            f"Pods in {namespace} would lose the API server, because no NetworkPolicy that limits their egress"
            f" ({first_few(sorted(barring))}) lets them reach port {port} of {address}."
        )
        fix = suggest("Choose a port with {}, and allow egress to it.", listen=f"{_bracketed(address)}:{port}")
        yield stop(Codes.NETWORK, message, joined(fix, _LEAVE_ALONE))


def _budget_stops(namespace: str, pods: Iterable[Obj], budgets: list[Obj]) -> Iterator[Finding]:
    held = {workload_of(pod, namespace): why for pod in pods if (why := why_not_evictable(pod, budgets))}
    for workload, why in sorted(held.items()):
        message = f"The pods of {workload} could not be taken off the relay at the end, because {why}."
        look = kubectl("See the budgets with: {}", "get", "poddisruptionbudgets", "-n", namespace)
        yield stop(Codes.WOULD_BREAK, message, joined("Add a replica or loosen the budget.", _LEAVE_ALONE, look))


def _barring(policies: Iterable[Obj], pod: Obj, address: Address, port: int) -> list[str]:
    """Policies add up, so one rule that allows the call is enough."""
    limiting = [
        each
        for each in policies
        if "Egress" in (dig(each, "spec", "policyTypes") or ())
        and selector_matches(dig(each, "spec", "podSelector") or {}, labels_of(pod))
    ]
    rules = (rule for each in limiting for rule in dig(each, "spec", "egress") or ())
    if any(_allows_address(rule, address) and _allows_port(rule, port) for rule in rules):
        return []
    return [each["metadata"]["name"] for each in limiting]


def _allows_address(rule: Obj, address: Address) -> bool:
    def within(cidr: str) -> bool:
        try:
            return address in ipaddress.ip_network(cidr, strict=False)
        except ValueError:
            return False

    blocks = (peer["ipBlock"] for peer in rule.get("to") or () if peer.get("ipBlock"))
    return not rule.get("to") or any(
        within(block["cidr"]) and not any(map(within, block.get("except") or ())) for block in blocks
    )


def _allows_port(rule: Obj, port: int) -> bool:
    ranges = (
        (each.get("port", port), each.get("endPort") or each.get("port", port))
        for each in rule.get("ports") or [{}]
        if each.get("protocol", "TCP") == "TCP"
    )
    return any(isinstance(first, int) and first <= port <= last for first, last in ranges)


def _bracketed(address: Address) -> str:
    return f"[{address}]" if address.version == 6 else str(address)
