"""Permissions that allow privilege escalation."""

from __future__ import annotations

from functools import lru_cache

from rbac_repair.model.objects import HOME
from rbac_repair.model.permission import Permission, resource_patterns
from rbac_repair.model.subject import RBAC_GROUP

_WRITE = frozenset({"create", "update", "patch"})
_CHANGE = _WRITE | {"delete", "deletecollection"}
_READ = frozenset({"get", "list", "watch"})
_ANY = frozenset({"*"})
_RUNS_PODS = "runs pods, which can use any service account and Secret of their namespace"
_REDIRECTS = "can redirect traffic that is meant for others"
_TUNNELS = "reaches pods' ports through the API server, past any NetworkPolicy"

# API group, resources, verbs, and why they are risky.
_RISKS: tuple[tuple[str, str, frozenset[str], str], ...] = (
    ("", "secrets", _READ, "reads Secrets, and so the credentials in them"),
    ("", "secrets", _CHANGE, "writes Secrets, which can mint or replace credentials"),
    ("", "serviceaccounts/token", frozenset({"create"}), "gets tokens of service accounts"),
    ("", "pods replicationcontrollers", _WRITE, _RUNS_PODS),
    ("apps", "deployments daemonsets statefulsets replicasets", _WRITE, _RUNS_PODS),
    ("extensions", "deployments daemonsets replicasets", _WRITE, _RUNS_PODS),
    ("batch", "jobs cronjobs", _WRITE, _RUNS_PODS),
    ("", "pods/exec pods/attach", frozenset({"get", "create"}), "runs commands inside pods"),
    ("", "pods/ephemeralcontainers", _WRITE, "runs commands inside pods"),
    ("", "nodes/proxy", _ANY, "reaches the kubelet's API, which runs commands in every pod of the node"),
    ("", "persistentvolumes", _WRITE, "can mount any path of a node"),
    (
        "",
        "namespaces namespaces/status namespaces/finalize",
        frozenset({"update", "patch"}),
        "can turn off a namespace's pod security",
    ),
    ("", "nodes nodes/status", _CHANGE, "changes nodes, which can draw other people's pods and traffic to one"),
    ("", "pods/status", _WRITE, "changes pods' labels and addresses, which redirects the traffic of Services"),
    ("", "services services/status endpoints", _WRITE, _REDIRECTS),
    ("discovery.k8s.io", "endpointslices", _WRITE, _REDIRECTS),
    ("", "pods/portforward", frozenset({"get", "create"}), _TUNNELS),
    ("", "pods/proxy services/proxy", _ANY, _TUNNELS),
    (
        RBAC_GROUP,
        "roles rolebindings clusterroles clusterrolebindings",
        _CHANGE,
        "changes roles or bindings, which passes its own access on or takes other people's away",
    ),
    (
        "certificates.k8s.io",
        "certificatesigningrequests/nodeclient",
        frozenset({"create"}),
        "gets a client certificate for any node's name, approved automatically",
    ),
    ("certificates.k8s.io", "certificatesigningrequests/approval", _WRITE, "approves client certificates"),
    ("certificates.k8s.io", "signers", frozenset({"approve", "sign"}), "approves client certificates"),
    (
        "admissionregistration.k8s.io",
        "mutatingwebhookconfigurations validatingwebhookconfigurations"
        " mutatingadmissionpolicies mutatingadmissionpolicybindings"
        " validatingadmissionpolicies validatingadmissionpolicybindings",
        _CHANGE,
        "controls admission, which sees and can change every write",
    ),
    ("apiregistration.k8s.io", "apiservices apiservices/status", _CHANGE, "can redirect or cut off an API group"),
    (
        "apiextensions.k8s.io",
        "customresourcedefinitions customresourcedefinitions/status",
        _CHANGE,
        "can send every object of a custom resource to a conversion webhook, or delete them all",
    ),
)
_RISKY_VERBS = {
    "escalate": "writes roles with permissions that it does not hold",
    "bind": "hands out roles whose permissions it does not hold",
    "impersonate": "acts as someone else",
}


def risk_of(permission: Permission) -> str:
    """Why the permission is risky, or nothing if it is not."""
    if "*" in permission.verb + permission.group + permission.resource + permission.path:
        return "is a wildcard"
    if writes_configmaps(permission) and permission.namespace in ("", HOME):
        return f"writes ConfigMaps in {HOME}, which configure the cluster's DNS and, on EKS, who is admin"
    return "" if permission.path else _risk_of(Permission(*permission[:3]))


def writes_configmaps(permission: Permission) -> bool:
    return (permission.group, permission.resource) == ("", "configmaps") and permission.verb in _CHANGE


@lru_cache(maxsize=4096)
def _risk_of(permission: Permission) -> str:
    # Constrained impersonation has verbs such as impersonate:user-info and impersonate-on:user-info:list.
    verb = "impersonate" if permission.verb.startswith("impersonate") else permission.verb
    if verb in _RISKY_VERBS:
        return _RISKY_VERBS[verb]
    for group, resources, verbs, risk in _RISKS:
        if (
            permission.group == group
            and (verb in verbs or verbs is _ANY)
            and any(permission.resource in resource_patterns(resource) for resource in resources.split())
        ):
            return risk
    return ""
