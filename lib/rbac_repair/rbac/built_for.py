"""What Kubernetes provides for a request that a caller lacks: a default role to bind, or an identity to use."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rbac_repair.model.objects import HOME, Ref, make_binding
from rbac_repair.model.permission import Permission
from rbac_repair.model.request import Request
from rbac_repair.model.subject import NODE_PREFIX, NODES, Subject
from rbac_repair.rbac.edits import Edit, NearMiss, Rank
from rbac_repair.rbac.misnamed import written
from rbac_repair.rbac.neighbours import Neighbours
from rbac_repair.rbac.policy import Grant

BOOTSTRAPPERS = "system:bootstrappers"
_READER = Ref("Role", HOME, "extension-apiserver-authentication-reader")
_DELEGATOR = Ref("ClusterRole", "", "system:auth-delegator")
_BOOTSTRAPPER = Ref("ClusterRole", "", "system:node-bootstrapper")
_NODE = Ref("ClusterRole", "", "system:node")
_CONTROLLER_MANAGER = "system:kube-controller-manager"
_KUBELET = re.compile(r"(?:system:)?(?:kubelet(?::.+)?|nodes?:.+)|system:nodes?")


def is_bootstrapping(user: str) -> bool:
    return user.startswith("system:bootstrap:")


def built_for(index: Neighbours, request: Request) -> Iterator[NearMiss]:
    caller, wanted = Subject.of_user(request.user), Permission.of(request)
    if request.user == _CONTROLLER_MANAGER:
        yield from _for_controller(index, wanted)
    elif _KUBELET.fullmatch(request.user) and not caller.is_node and index.role_allows(_NODE, wanted):
        message = f"This is a kubelet, and the Node authorizer does not know it by the name {request.user}."
        fix = f"Give it credentials for the user {NODE_PREFIX}NAME in the group {NODES}. Never bind system:node."
        grant = Grant(caller, _NODE._replace(kind="ClusterRoleBinding"), _NODE)
        yield NearMiss(Rank.LIKELY, "wrong-user-name", grant, message, fix, guess=True, elsewhere=True)
    elif is_bootstrapping(request.user):
        yield from _for_token(index, request)
    elif wanted.namespace == HOME and index.role_allows(_READER, wanted):
        yield _to_bind(index, caller, _READER, Rank.SCOPE)
    elif index.role_allows(_DELEGATOR, wanted):
        yield _to_bind(index, caller, _DELEGATOR, Rank.OTHER)._replace(remedy=None)
    elif "bootstrap" in request.user and index.role_allows(_BOOTSTRAPPER, wanted):
        yield _to_bind(index, caller, _BOOTSTRAPPER, Rank.SCOPE)


def _to_bind(index: Neighbours, subject: Subject, role: Ref, rank: Rank) -> NearMiss:
    owner = ":".join(filter(None, (subject.namespace, re.sub(r"[/%]", "-", subject.name)[:100])))
    name = index.free_name(f"{owner}:{role.name}", role.namespace, "binding")
    binding = make_binding(name, role, [subject], namespace=role.namespace)
    message = f"Kubernetes has {role} for this, and it is not bound to {written(subject)}."
    edit = Edit(None, binding) if name else None
    return NearMiss(rank, "unbound-role", Grant(subject, Ref.of(binding), role), message, "Bind that role.", edit)


def _for_token(index: Neighbours, request: Request) -> Iterator[NearMiss]:
    """A bootstrap token's user lasts as long as the token, so what it needs is bound to its groups."""
    wanted = Permission.of(request)
    if grant := next((each for each in index.in_scope(request) if index.role_allows(each.role, wanted)), None):
        message = f"{grant.binding} allows it for {written(grant.subject)}, and the token may lack that group."
        fix = "If it is still refused, create a token that has this group in auth-extra-groups."
        yield NearMiss(Rank.LIKELY, "wrong-group-name", grant, message, fix, guess=True, elsewhere=True)
    elif index.role_allows(_BOOTSTRAPPER, wanted):
        yield _to_bind(index, Subject("Group", BOOTSTRAPPERS), _BOOTSTRAPPER, Rank.SCOPE)


def _for_controller(index: Neighbours, wanted: Permission) -> Iterator[NearMiss]:
    roles = (ref for ref in index.defaults.policy.objects if ref.name.startswith("system:controller:"))
    for role in roles:
        if index.role_allows(role, wanted, by_name=True) and (grants := index.holders(role)):
            message = "The default roles give this to its controllers' service accounts, and not to its own user."
            fix = "Start kube-controller-manager with --use-service-account-credentials=true."
            yield NearMiss(Rank.LIKELY, "wrong-account", grants[0], message, fix, guess=True, elsewhere=True)
            return
