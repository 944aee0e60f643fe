"""Kubernetes objects as plain dicts: naming them, telling ours, and building RBAC ones."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from rbac_repair.model.permission import Permission, to_rules
from rbac_repair.model.subject import ALL_NODES, RBAC_GROUP, Subject

Obj = dict[str, Any]

RBAC_API = f"{RBAC_GROUP}/v1"
ROLE_KINDS = ("ClusterRole", "Role")
BINDING_KINDS = ("ClusterRoleBinding", "RoleBinding")
RBAC_KINDS = ROLE_KINDS + BINDING_KINDS

MANAGED_BY = "app.kubernetes.io/managed-by"
PURPOSE = "rbac-repair/purpose"
PREFIX = "rbac-repair:"
HOME = "kube-system"
BOOTSTRAPPING = "kubernetes.io/bootstrapping"
AUTOUPDATE = "rbac.authorization.kubernetes.io/autoupdate"


class Ref(NamedTuple):
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Mapping[str, Any]) -> Ref:
        kind, metadata = obj.get("kind") or "", obj.get("metadata") or {}
        # The server ignores a namespace on these two, and manifests often carry one.
        cluster_wide = kind in ("ClusterRole", "ClusterRoleBinding")
        return cls(kind, "" if cluster_wide else metadata.get("namespace") or "", metadata.get("name") or "")

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


BUILT_IN_NODE_ROLE = Ref("ClusterRole", "", "system:node")
NARROW_NODE_ROLE = Ref("ClusterRole", "", f"{PREFIX}system:node")
GET_NAMESPACES = Permission("get", "", "namespaces")


def dig(obj: Any, *keys: str) -> Any:
    """The value under nested keys, or None where one is missing."""
    for key in keys:
        obj = obj.get(key) if isinstance(obj, Mapping) else None
    return obj


def labels_of(obj: Mapping[str, Any]) -> dict[str, str]:
    return dig(obj, "metadata", "labels") or {}


def annotations_of(obj: Mapping[str, Any]) -> dict[str, str]:
    return dig(obj, "metadata", "annotations") or {}


def our_labels(purpose: str) -> dict[str, str]:
    """The labels of our objects.

    The purposes are component, grant, request, backup, record, narrow, probation, given-back, usage and upkeep.
    """
    return {MANAGED_BY: "rbac-repair", PURPOSE: purpose}


def our_selector(purpose: str) -> str:
    return ",".join(f"{key}={value}" for key, value in our_labels(purpose).items())


def is_ours(obj: Mapping[str, Any], purpose: str) -> bool:
    ref = Ref.of(obj)
    prefix = PREFIX if ref.kind in RBAC_KINDS else "rbac-repair-"
    return ref.name.startswith(prefix) and our_labels(purpose).items() <= labels_of(obj).items()


def is_labelled_default(obj: Mapping[str, Any]) -> bool:
    """Whether it has the label of the API server's own roles. Anyone can put that on an object."""
    return labels_of(obj).get(BOOTSTRAPPING) == "rbac-defaults"


def role_of(binding: Mapping[str, Any]) -> Ref:
    target = binding.get("roleRef") or {}
    kind = target.get("kind") or ""
    return Ref(kind, Ref.of(binding).namespace if kind == "Role" else "", target.get("name") or "")


def subjects_of(binding: Mapping[str, Any]) -> list[Subject]:
    namespace = Ref.of(binding).namespace
    return [Subject.of_entry(entry, namespace) for entry in binding.get("subjects") or ()]


def make_role(name: str, permissions: Iterable[Permission], *, namespace: str = "", purpose: str = "") -> Obj:
    """A Role, or without a namespace a ClusterRole. A purpose labels it as ours."""
    kind = "Role" if namespace else "ClusterRole"
    return {**_head(kind, name, namespace, purpose), "rules": to_rules(permissions)}


def make_binding(name: str, role: Ref, subjects: Iterable[Subject], *, namespace: str = "", purpose: str = "") -> Obj:
    """A RoleBinding, or without a namespace a ClusterRoleBinding. A purpose labels it as ours."""
    return {
        **_head("RoleBinding" if namespace else "ClusterRoleBinding", name, namespace, purpose),
        "roleRef": {"apiGroup": RBAC_GROUP, "kind": role.kind, "name": role.name},
        "subjects": [subject.entry() for subject in subjects],
    }


def narrow_node_objects() -> list[Obj]:
    """The one grant that nodes ever get from us."""
    name = NARROW_NODE_ROLE.name
    return [
        make_role(name, [GET_NAMESPACES], purpose="component"),
        make_binding(name, NARROW_NODE_ROLE, [ALL_NODES], purpose="component"),
    ]


def portable(obj: Mapping[str, Any]) -> Obj:
    """The object without the fields that the server sets, as one would apply it."""
    assigned = {"uid", "resourceVersion", "creationTimestamp", "generation", "managedFields", "selfLink"}
    metadata = {key: value for key, value in (obj.get("metadata") or {}).items() if key not in assigned}
    return {key: metadata if key == "metadata" else value for key, value in obj.items() if key != "status"}


def _head(kind: str, name: str, namespace: str, purpose: str) -> Obj:
    metadata: Obj = {"name": name}
    if namespace:
        metadata["namespace"] = namespace
    if purpose:
        metadata["labels"] = our_labels(purpose)
    return {"apiVersion": RBAC_API, "kind": kind, "metadata": metadata}
