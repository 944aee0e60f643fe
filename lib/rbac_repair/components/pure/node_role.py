"""The narrow node role as a need of its own, once it has taken the place of a binding to system:node."""

from __future__ import annotations

from collections.abc import Iterable

from rbac_repair.components.pure.installation import Installation
from rbac_repair.model.objects import (
    HOME,
    NARROW_NODE_ROLE,
    Obj,
    Ref,
    annotations_of,
    is_ours,
    narrow_node_objects,
    role_of,
)
from rbac_repair.model.permission import Permission, expand
from rbac_repair.model.plan import Write
from rbac_repair.rbac.defaults.node_workaround import node_bindings
from rbac_repair.rbac.evaluation.policy import Policy

_REPLACES = "rbac-repair/replaces"


def inherited_node_need(policy: Policy, *, adopt: bool) -> list[Installation]:
    """The narrow node role where it stands in for a workaround, whichever CNI is detected.

    With `adopt`, a workaround that gives nodes namespaces today counts too. The role is marked, so that it is still
    known to be needed once the workaround has gone.
    """
    present = policy.objects.get(NARROW_NODE_ROLE)
    marked = present is not None and is_ours(present, "component") and _REPLACES in annotations_of(present)
    if not marked and not (adopt and any(_gives_namespaces(policy, obj) for obj in node_bindings(policy))):
        return []
    return [node_need_replacing("bindings to system:node")]


def node_need_replacing(bindings: str) -> Installation:
    role, binding = narrow_node_objects()
    role["metadata"]["annotations"] = {_REPLACES: bindings}
    description = "they had it through a wider binding"
    return Installation(component="nodes", name="nodes", description=description, objects=(role, binding))


def plan_marking(policy: Policy, installations: Iterable[Installation]) -> tuple[Write, ...]:
    """Mark a narrow node role that exists already as standing in for a workaround."""
    present = policy.objects.get(NARROW_NODE_ROLE)
    marks = [annotations_of(obj) for each in installations for obj in each.objects if _REPLACES in annotations_of(obj)]
    if not marks or not present or not is_ours(present, "component") or _REPLACES in annotations_of(present):
        return ()
    metadata = {**present["metadata"], "annotations": annotations_of(present) | marks[0]}
    return (Write(present, {**present, "metadata": metadata}),)


def _gives_namespaces(policy: Policy, binding: Obj) -> bool:
    if Ref.of(binding).namespace not in ("", HOME):
        return False  # A tenant's binding must not cause a grant.
    held = expand(policy.rules(role_of(binding)))
    return any(each.covers(Permission("get", "", "namespaces", each.name)) for each in held)
