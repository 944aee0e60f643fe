"""Which bindings a run for all of them takes, and which it leaves until a person names them."""

from __future__ import annotations

from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass

from rbac_repair.model.objects import (
    BINDING_KINDS,
    MANAGED_BY,
    Obj,
    Ref,
    dig,
    is_labelled_default,
    labels_of,
    role_of,
    subjects_of,
)
from rbac_repair.model.permission import Permission, uncovered
from rbac_repair.model.request import Request
from rbac_repair.model.subject import RBAC_GROUP, Identity, Subject
from rbac_repair.rbac.evaluation.default_roles import Defaults
from rbac_repair.rbac.evaluation.effects import given_by
from rbac_repair.rbac.evaluation.policy import Policy

_US = "rbac-repair"
_PLATFORM = ("system:", "kubeadm:", "eks:", "gce:", "gke:", "aks:", "extension-apiserver-")
_ADMINISTERS = [Permission(verb, RBAC_GROUP, "clusterrolebindings") for verb in ("create", "update", "patch")]


def foreign_bindings(policy: Policy, defaults: Defaults, namespace: str) -> list[Obj]:
    """Those that give something, and that neither Kubernetes nor we have made."""
    return [
        obj
        for ref, obj in sorted(policy.objects.items(), key=lambda item: item[0])
        if ref.kind in BINDING_KINDS and namespace in ("", ref.namespace)
        if not (ref in defaults.ceiling.objects or is_labelled_default(obj) or _is_about_us(obj))
        if obj.get("subjects") and policy.rules(role_of(obj))
    ]


def is_all_used(policy: Policy, binding: Obj, used: Sequence[Request]) -> bool:
    given = given_by(policy, binding)
    asked = ([Permission.of(each) for each in used if _is_by(each, subject)] for subject in subjects_of(binding))
    return not any(uncovered(given, each) for each in asked)


@dataclass(frozen=True, kw_only=True)
class Sweep:
    policy: Policy
    caller: Identity | None
    components: Container[Subject]
    trusted: Collection[str]
    accepted: Container[Ref]
    """The open access that someone has chosen to keep."""
    old_enough: str
    """When a binding must have been made for its silence to mean anything."""

    def why_skipped(self, binding: Obj, used: Sequence[Request]) -> str:
        """A clause, or nothing. These are needed at moments that a log need not hold, such as an outage."""
        ref, subjects = Ref.of(binding), subjects_of(binding)
        if any(each in self.components for each in subjects):
            return "a component uses it"
        if any(name.startswith(_PLATFORM) for name in (ref.name, role_of(binding).name)) or any(
            each.namespace in self.trusted or (each.name.startswith(_PLATFORM) and not _is_broad(each))
            for each in subjects
        ):
            return "the cluster's own programs may use it"
        if ref in self.accepted:
            return "it is accepted as open access"
        # Every client reads discovery, which shows nothing of what it needs.
        used = [each for each in used if each.resource]
        if why := self._way_in(binding, used):
            return why
        is_new = str(dig(binding, "metadata", "creationTimestamp") or "") > self.old_enough
        return "it is too new to call unused" if is_new and not used else ""

    def _way_in(self, binding: Obj, used: Sequence[Request]) -> str:
        if not _makes_admin(given_by(self.policy, binding)):
            return ""
        for subject in (each for each in subjects_of(binding) if not _is_broad(each)):
            if self.caller and _is_by(self.caller, subject):
                return "it makes you an admin"
            if subject.kind == "Group" or "@" in subject.name:
                return "it makes people admins"
            if not any(_is_by(each, subject) for each in used):
                return "it may be an admin's way in for emergencies"
        return ""


def _is_about_us(binding: Obj) -> bool:
    """A watcher's role is for giving back and for repairs, which it may not have done yet."""
    labels = labels_of(binding)
    return Ref.of(binding).name.startswith(_US) or _US in (labels.get(MANAGED_BY), labels.get("app.kubernetes.io/name"))


def _is_broad(subject: Subject) -> bool:
    return subject.is_everyone or subject.is_default_account


def _is_by(caller: Request | Identity, subject: Subject) -> bool:
    return subject.name in caller.groups if subject.kind == "Group" else subject.user == caller.user


def _makes_admin(given: Collection[Permission]) -> bool:
    becomes = (each for each in given if each.verb in ("impersonate", "*") and not each.namespace)
    administers = len(uncovered(_ADMINISTERS, given)) < len(_ADMINISTERS)
    return administers or any(each.resource in ("users", "groups", "*") and each.group in ("", "*") for each in becomes)
