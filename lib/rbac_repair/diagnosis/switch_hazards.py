"""What would go wrong in a switch to RBAC, whatever the traffic."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from rbac_repair.access.live import Cluster
from rbac_repair.access.source import Source
from rbac_repair.kube.reviews import who_am_i
from rbac_repair.kube.webhooks import Webhook, read_webhooks
from rbac_repair.kube.writes import server_dry_run
from rbac_repair.model.codes import Codes
from rbac_repair.model.errors import ApiError, ClusterError
from rbac_repair.model.objects import BINDING_KINDS, HOME, PREFIX, RBAC_KINDS
from rbac_repair.model.report import Finding
from rbac_repair.model.request import Request
from rbac_repair.model.subject import MASTERS, NODE_PREFIX, NODES, RBAC_GROUP
from rbac_repair.rbac.evaluation.policy import Policy


def switch_hazards(source: Source, after: Policy) -> list[Finding]:
    """`after` is the policy once the server has started with RBAC."""
    findings = list(source.warnings)
    looks: dict[str, Callable[[], Iterable[Finding]]] = {}
    if cluster := source.live:
        looks["Webhooks"] = partial(dead_webhooks, cluster)
        looks["The caller's own access"] = partial(_lock_out, cluster, after)
    looks["The kubelets' names"] = partial(_kubelet_names, source, after)
    for what, look in looks.items():
        try:
            findings += look()
        except ClusterError as error:
            findings.append(Finding(Codes.UNREAD, "warning", f"{what} could not be checked. {error}"))
    return findings


def dead_webhooks(cluster: Cluster) -> list[Finding]:
    return [
        Finding(
            Codes.DEAD_WEBHOOK,
            "warning",
            f"The webhook {webhook.name} covers RBAC objects and cannot answer, so an API server that has to create"
            f" its default roles {'may' if webhook.selective else 'will'} fail to start. {webhook.describe()}",
            f"Before the switch, bring its service back, or delete {webhook.configuration}.",
            details={"webhook": webhook.to_dict()},
        )
        for webhook in read_webhooks(cluster)
        if (kinds := _rbac_kinds(webhook)) and (webhook.dead or _fails_dry_run(cluster, webhook, kinds[0]))
    ]


def _rbac_kinds(webhook: Webhook) -> list[str]:
    verbs = ("CREATE", "UPDATE")
    return [kind for kind in RBAC_KINDS if any(webhook.covers(verb, RBAC_GROUP, f"{kind.lower()}s") for verb in verbs)]


def _fails_dry_run(cluster: Cluster, webhook: Webhook, kind: str) -> bool:
    """Endpoints do not show a dead URL or an expired certificate. Before the switch, every caller may try a write."""
    if webhook.failure_policy != "Fail":
        return False
    place = {} if kind.startswith("Cluster") else {"namespace": HOME}
    role = {"roleRef": {"apiGroup": RBAC_GROUP, "kind": "ClusterRole", "name": "view"}} if kind in BINDING_KINDS else {}
    probe = {"apiVersion": f"{RBAC_GROUP}/v1", "kind": kind, "metadata": {"name": f"{PREFIX}probe", **place}, **role}
    try:
        server_dry_run(cluster, probe)
    except ApiError as error:
        return bool(re.search(rf'failed calling (admission )?webhook "{re.escape(webhook.name)}"', str(error)))
    return False


def _lock_out(cluster: Cluster, after: Policy) -> list[Finding]:
    caller = who_am_i(cluster)
    if caller is None:
        message = "This server does not say who the caller is, so the switch may lock you out."
        return [Finding(Codes.UNDECIDED, "warning", message, f"Keep a kubeconfig of the group {MASTERS} at hand.")]
    requests = (
        Request(user=caller.user, groups=caller.groups, verb=verb, group=RBAC_GROUP, resource=resource)
        for resource, verbs in (("clusterrolebindings", "create list"), ("clusterroles", "create list bind escalate"))
        for verb in verbs.split()
    )
    refused = next((request for request in requests if not after.allows(request)), None)
    if MASTERS in caller.groups or refused is None:
        return []
    message = (
        f"The switch will lock you out: {caller.user} will not be able to {refused.verb} {refused.resource},"
        " and so could not fix any role."
    )
    fix = f"First bind cluster-admin to this user, or keep a kubeconfig of the group {MASTERS} at hand."
    return [Finding(Codes.LOCK_OUT, "warning", message, fix, request=refused)]


def _kubelet_names(source: Source, policy: Policy) -> Iterator[Finding]:
    """The API does not show who a kubelet is. Short of an audit log, only a binding gives a wrong name away.

    A RoleBinding proves nothing: tenants write those.
    """
    bound = {grant.subject.name for grant in policy.grants() if not grant.binding.namespace}
    users = sorted(name for name in bound if name.startswith(NODE_PREFIX))
    if not users:
        return
    nodes = set(source.read_node_names() or ())
    by_host = {node.partition(".")[0]: node for node in nodes}
    for user in users:
        name = user.removeprefix(NODE_PREFIX)
        if name not in nodes and (node := by_host.get(name.lower().partition(".")[0])):
            yield kubelet_name_finding(node, f"A binding suggests that the kubelet of {node} calls as {user}")


def kubelet_name_finding(node: str, evidence: str) -> Finding:
    message = f"{evidence}. The Node authorizer accepts it only as {NODE_PREFIX}{node} in the group {NODES}."
    fix = "Before the switch, give the kubelet credentials with that name and group."
    return Finding(Codes.KUBELET_NAME, "warning", message, fix, details={"node": node})
