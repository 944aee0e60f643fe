"""Default roles that an operator supplies for a version that is not recorded."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import (
    BOOTSTRAPPING,
    BUILT_IN_NODE_ROLE,
    RBAC_API,
    RBAC_KINDS,
    Obj,
    is_labelled_default,
    portable,
)
from rbac_repair.model.rbac_shape import shape_fault
from rbac_repair.rbac.defaults.node_workaround import node_bindings, other_subjects
from rbac_repair.rbac.evaluation.policy import Policy


def baseline_policy(objects: Iterable[Mapping[str, Any]]) -> Policy:
    """The objects that are labelled as defaults. A dump of a whole cluster holds others too."""
    rbac = [dict(obj) for obj in objects if obj.get("kind") in RBAC_KINDS]
    for obj in rbac:
        if fault := shape_fault(obj):
            raise InputError(f"The baseline holds a malformed {obj['kind']}: {fault}.")
    policy = Policy.from_objects(_as_created(obj) for obj in rbac if is_labelled_default(obj))
    if not policy.rules(BUILT_IN_NODE_ROLE):
        raise InputError(
            f"The baseline has no ClusterRole system:node labelled {BOOTSTRAPPING}=rbac-defaults. Make it with: "
            "kubectl get clusterroles,clusterrolebindings,roles,rolebindings -A -o yaml"
        )
    if node_bindings(policy) or other_subjects(policy):
        raise InputError("The baseline binds someone to system:node, so it is not from an untouched cluster.")
    return policy


def _as_created(obj: Obj) -> Obj:
    """An aggregated role's rules come from that cluster's other roles, and are no defaults."""
    created = {**portable(obj), "apiVersion": RBAC_API}
    return {**created, "rules": []} if created.get("aggregationRule") else created
