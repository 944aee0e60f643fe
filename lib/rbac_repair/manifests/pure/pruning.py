"""What `kubectl apply --prune` lists and keeps, besides the objects that it applies and deletes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rbac_repair.manifests.pure.items import Item
from rbac_repair.manifests.pure.method import Method
from rbac_repair.model.permission import Permission
from rbac_repair.rbac.evaluation.demand import Demand

# What kubectl looks through unless it is given --prune-allowlist.
_CLUSTER_WIDE = {("", "namespaces"), ("", "persistentvolumes")}
_NAMESPACED = {
    (group, resource)
    for group, resources in {
        "": "configmaps endpoints persistentvolumeclaims pods replicationcontrollers secrets services",
        "apps": "daemonsets deployments replicasets statefulsets",
        "batch": "cronjobs jobs",
        "networking.k8s.io": "ingresses",
    }.items()
    for resource in resources.split()
}


def to_find_prunable(items: Sequence[Item], method: Method, home: str) -> Iterator[Demand]:
    namespaces = {item.namespace for item in items} - {""}
    namespaced = {(item.key.group, item.resource.plural) for item in items if item.namespace}
    cluster_wide = {(item.key.group, item.resource.plural) for item in items if not item.namespace}
    if method.by_selector:
        yield _lists("to prune by selector", _CLUSTER_WIDE | cluster_wide, {""})
        yield _lists("to prune by selector", _NAMESPACED | namespaced, namespaces)
    for name in method.applysets:
        yield _lists("to prune an ApplySet", cluster_wide, {""})
        yield _lists("to prune an ApplySet", namespaced, namespaces | {home})
        parent = (Permission(verb, "", "secrets", name, home) for verb in ("get", "create", "patch"))
        yield Demand.of("to keep the ApplySet's own Secret", *parent)


def _lists(reason: str, resources: set[tuple[str, str]], namespaces: set[str]) -> Demand:
    return Demand.of(
        reason, *(Permission("list", *each, namespace=scope) for each in resources for scope in namespaces)
    )
