"""Components with no pod. They call as users, and a user's name is never guessed."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from rbac_repair.components.pure.containers import entries, text
from rbac_repair.components.pure.recognised import Recognised
from rbac_repair.model.codes import Codes
from rbac_repair.model.mode import ServerFlags
from rbac_repair.model.objects import Obj, Ref, is_ours, make_binding, role_of, subjects_of
from rbac_repair.model.permission import Permission
from rbac_repair.model.report import Finding
from rbac_repair.model.subject import MASTERS, Subject
from rbac_repair.rbac.evaluation.policy import Policy

UNKNOWN_KUBELET_CLIENT = Finding(
    Codes.UNKNOWN_KUBELET_CLIENT,
    "info",
    "The user with which the API server calls kubelets is not known, so access for logs and exec is not checked.",
    "Set kubelet-client-user to the common name of the API server's --kubelet-client-certificate.",
)
_KUBE_PROXY = Subject("User", "system:kube-proxy")
_KUBELET_ADMIN = Ref("ClusterRole", "", "system:kubelet-api-admin")
_API_SERVER_NAME = re.compile(r"api-?server|kubelet|^kube(rnetes|-api)$")
_USUAL_KUBELET_CLIENTS = (Subject("User", "system:kube-apiserver"), Subject("User", "kube-apiserver-kubelet-client"))


def bindings_among(objects: Iterable[Obj]) -> Policy:
    """The users that a manifest's ClusterRoleBindings name. Unlike a server's, its objects may be malformed."""
    return Policy.from_objects(
        make_binding(
            text(obj, "metadata", "name"),
            Ref("ClusterRole", "", text(obj, "roleRef", "name")),
            [Subject("User", text(entry, "name")) for entry in entries(obj, "subjects") if entry.get("kind") == "User"],
        )
        for obj in objects
        if text(obj, "kind") == "ClusterRoleBinding"
    )


def is_bound(user: Subject, policy: Policy) -> bool:
    """Whether a ClusterRoleBinding names the user. A RoleBinding proves nothing: tenants write those."""
    return next(policy.grants_to(user.name, (), ""), None) is not None


def kube_proxy(policy: Policy) -> list[Recognised]:
    """The kube-proxy that runs as a service of the machine."""
    return [Recognised(component="kube-proxy", subject=_KUBE_PROXY)] if is_bound(_KUBE_PROXY, policy) else []


def kubelet_client(stated: str, flags: ServerFlags, policy: Policy) -> list[Recognised] | None:
    """The API server as a caller of kubelets: nothing if it needs nothing, and None if it is unknown."""
    user, actual = stated or flags.kubelet_client_user, flags.kubelet_client_user
    if not user:
        return _bound_kubelet_client(policy)
    present = Recognised(
        component="kubelet-client", subject=Subject.of_user(actual), groups=flags.kubelet_client_groups
    )
    if user == actual:
        return [] if MASTERS in present.groups else [present]
    wanted = Recognised(component="kubelet-client", subject=Subject.of_user(user))
    # A setting that is staged for a new certificate must not cost the present one its role.
    kept = replace(present, manual_step="Unset kubelet-client-user, or grant this yourself.")
    return [wanted, kept] if _has_our_role(present.subject, policy) else [wanted]


def _has_our_role(user: Subject, policy: Policy) -> bool:
    grants = policy.grants_to(user.user, (), "")
    return any(each.role == _KUBELET_ADMIN and is_ours(policy.objects[each.binding], "component") for each in grants)


def _bound_kubelet_client(policy: Policy) -> list[Recognised] | None:
    # People and monitoring agents get this role too, and must not be taken for the API server.
    admins = [
        subject
        for ref, binding in policy.objects.items()
        if ref.kind == "ClusterRoleBinding" and role_of(binding) == _KUBELET_ADMIN
        for subject in subjects_of(binding)
        if subject.kind == "User" and (_API_SERVER_NAME.search(subject.name) or is_ours(binding, "component"))
    ]
    if admins:
        user = min(admins, key=lambda admin: (admin not in _USUAL_KUBELET_CLIENTS, admin))
        return [Recognised(component="kubelet-client", subject=user)]
    for user in _USUAL_KUBELET_CLIENTS:
        if is_bound(user, policy):
            # Some distributions give it a role of their own, which serves as well.
            served = policy.holds(user, Permission("create", "", "nodes/proxy"))
            return [] if served else [Recognised(component="kubelet-client", subject=user)]
    return None
