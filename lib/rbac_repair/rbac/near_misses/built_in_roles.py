"""What Kubernetes provides for a request that a caller lacks: an identity to use, or a default role to bind."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rbac_repair.model.objects import HOME, Ref, make_binding
from rbac_repair.model.permission import Permission
from rbac_repair.model.request import Request
from rbac_repair.model.subject import NODE_PREFIX, NODES, Subject
from rbac_repair.rbac.evaluation.policy import Grant
from rbac_repair.rbac.lint.misnamed_subjects import written
from rbac_repair.rbac.lint.policy_index import PolicyIndex
from rbac_repair.rbac.near_misses.edits import NODE_ROLE, Edit, NearMiss, Rank

_READER = Ref("Role", HOME, "extension-apiserver-authentication-reader")
_KUBELET = re.compile(r"(?:system:)?(?:kubelet(?::.+)?|nodes?:.+)|system:nodes?")


def built_for(index: PolicyIndex, request: Request) -> Iterator[NearMiss]:
    caller, wanted = Subject.of_user(request.user), Permission.of(request)
    if request.user == "system:kube-controller-manager":
        yield from _for_controller(index, wanted)
    elif _KUBELET.fullmatch(request.user) and not caller.is_node and index.role_allows(NODE_ROLE, wanted):
        message = f"This is a kubelet, and the Node authorizer does not know it by the name {request.user}."
        fix = f"Give it credentials for the user {NODE_PREFIX}NAME in the group {NODES}. Never bind system:node."
        grant = Grant(caller, NODE_ROLE._replace(kind="ClusterRoleBinding"), NODE_ROLE)
        yield NearMiss(Rank.LIKELY, "wrong-user-name", grant, message, fix, guess=True, elsewhere=True)
    elif request.user.startswith("system:bootstrap:"):
        yield from _for_token(index, wanted)
    elif caller.namespace and wanted.namespace == HOME and index.role_allows(_READER, wanted):
        name = index.free_name(f"{caller.namespace}:{caller.name}:{_READER.name}", HOME, "binding")
        binding = make_binding(name, _READER, [caller], namespace=HOME)
        message = f"Kubernetes has {_READER} for this, and it is not bound to {written(caller)}."
        grant = Grant(caller, Ref.of(binding), _READER)
        yield NearMiss(Rank.SCOPE, "unbound-role", grant, message, "Bind that role.", Edit(None, binding))


def _for_token(index: PolicyIndex, wanted: Permission) -> Iterator[NearMiss]:
    """A bootstrap token's user lasts as long as the token, so what it needs is bound to its groups."""
    for grant in index.policy.grants_to("", index.bound_groups("system:bootstrappers"), wanted.namespace):
        if index.role_allows(grant.role, wanted, by_name=True):
            message = f"{grant.binding} allows it for {written(grant.subject)}, and the token may lack that group."
            fix = "If it is still refused, create a token that has this group in auth-extra-groups."
            yield NearMiss(Rank.LIKELY, "wrong-group-name", grant, message, fix, guess=True, elsewhere=True)
            return


def _for_controller(index: PolicyIndex, wanted: Permission) -> Iterator[NearMiss]:
    roles = (ref for ref in index.defaults.policy.objects if ref.name.startswith("system:controller:"))
    for role in roles:
        if index.role_allows(role, wanted, by_name=True) and (grants := index.holders(role)):
            message = "The default roles give this to its controllers' service accounts, and not to its own user."
            fix = "Start kube-controller-manager with --use-service-account-credentials=true."
            yield NearMiss(Rank.LIKELY, "wrong-account", grants[0], message, fix, guess=True, elsewhere=True)
            return
