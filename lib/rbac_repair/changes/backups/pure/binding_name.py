"""A binding as a person names it."""

from __future__ import annotations

from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import BINDING_KINDS, Ref
from rbac_repair.model.redaction import quoted
from rbac_repair.model.subject import RBAC_GROUP

_KINDS = {f"{kind.lower()}{end}": kind for kind in BINDING_KINDS for end in ("", "s")}


def binding_ref(text: str, namespace: str = "") -> Ref:
    """From a name, or from what `kubectl get -o name` or one of our findings prints."""
    name, namespace = text.strip(), namespace.strip()
    word, _, rest = name.replace(" ", "/", 1).partition("/")
    kind = _KINDS.get(word.lower().removesuffix(f".{RBAC_GROUP}"), "") if rest else ""
    place, _, name = (rest if kind else name).strip().rpartition("/")
    if place and namespace not in ("", place):
        raise InputError(f"{quoted(text)} is not in the namespace {quoted(namespace)}.")
    namespace = "" if kind == "ClusterRoleBinding" else place or namespace
    if not name:
        raise InputError("The name of a binding cannot be empty.")
    if kind == "RoleBinding" and not namespace:
        raise InputError("A RoleBinding needs its namespace. Write it as NAMESPACE/NAME.")
    return Ref("RoleBinding" if namespace else "ClusterRoleBinding", namespace, name)


def short_name(ref: Ref) -> str:
    return f"{ref.namespace}/{ref.name}" if ref.namespace else ref.name
