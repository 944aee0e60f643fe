"""Bindings that would allow a request if their subject were the caller. Each is a guess, since anyone picks names."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from rbac_repair.model.objects import HOME, make_binding
from rbac_repair.model.permission import Permission
from rbac_repair.model.request import Request
from rbac_repair.model.subject import ACCOUNTS, Subject
from rbac_repair.model.words import first_few
from rbac_repair.rbac.distributions import API_SERVER
from rbac_repair.rbac.edits import Edit, NearMiss, Rank, with_subject
from rbac_repair.rbac.misnamed import subject_meant, written
from rbac_repair.rbac.neighbours import Neighbours, stem
from rbac_repair.rbac.policy import Grant
from rbac_repair.rbac.resemblance import SLIP, resemblance


def subject_misses(index: Neighbours, request: Request) -> Iterator[NearMiss]:
    caller, wanted = Subject.of_user(request.user), Permission.of(request)
    for grant in index.lookalikes(request):
        if grant.subject == caller or not index.role_allows(grant.role, wanted):
            continue
        if miss := subject_miss(index, grant, request):
            yield miss


def subject_miss(index: Neighbours, grant: Grant, request: Request) -> NearMiss | None:
    """How the subject differs from the caller, whatever the role allows."""
    caller, wanted = Subject.of_user(request.user), Permission.of(request)
    return _miswritten(index, grant, request) or (
        _for_account(index, grant, caller, wanted) if caller.namespace else _for_user(index, grant, request)
    )


def _guess(
    index: Neighbours, grant: Grant, meant: Subject, rank: Rank, cause: str, names: str, *, replace: bool = False
) -> NearMiss:
    """A subject that may be someone is never removed, and a binding that is in use is not offered at all."""
    message = f"{grant.binding} would allow it, but names {names}."
    fix = f"If it is meant for this caller, {'make its subject' if replace else 'add the subject'} {written(meant)}."
    editable = rank < Rank.REMOTE and index.is_editable(grant.binding)
    edit = with_subject(index.policy.objects[grant.binding], meant, grant.subject if replace else None)
    return NearMiss(rank, cause, grant, message, fix, edit if editable else None, guess=True)


def _miswritten(index: Neighbours, grant: Grant, request: Request) -> NearMiss | None:
    meant = subject_meant(grant.subject)
    if meant and (meant.name in request.groups if meant.kind == "Group" else meant.user == request.user):
        return _guess(index, grant, meant, Rank.ORPHAN, "wrong-subject-kind", written(grant.subject), replace=True)
    return None


def _for_account(index: Neighbours, grant: Grant, caller: Subject, wanted: Permission) -> NearMiss | None:
    other = grant.subject
    if other.kind == "Group" and other.name.startswith(f"{ACCOUNTS}:"):
        return _for_accounts(index, grant, caller, wanted)
    if other.kind != "ServiceAccount" and grant.binding in index.defaults.ceiling.objects:
        return _self_hosted(index, grant, caller)
    if other.kind != "ServiceAccount":
        forms = (caller.name, *(f"{caller.namespace}{mark}{caller.name}" for mark in ":/."))
        if other.name.removeprefix("system:").lower() not in forms and other.name.lower() != caller.user:
            return None
        return _guess(index, grant, caller, Rank.ORPHAN, "wrong-subject-kind", f"{other.name} as a {other.kind}")

    missing, beside = index.is_missing(other), other.namespace == caller.namespace
    alike = not caller.is_default_account and bool(
        resemblance(other.name, caller.name)
        or stem(caller.name) in (stem(other.name), stem(grant.binding.name))
        or (other.namespace, other.name) == (caller.name, caller.namespace)
    )
    namesake = other.name == caller.name
    # By its place alone, only a role that spells out the resource says anything.
    if not (alike or (namesake and not other.is_default_account)) and not (
        (beside or namesake) and index.role_allows(grant.role, wanted, by_name=True)
    ):
        return None
    users = None if missing else index.workloads_of(other)
    needy = not index.has_bindings(caller)
    unused = beside and not (missing or users or other.is_default_account)
    if unused and (needy or caller.is_default_account) and (miss := _unused_account(index, grant, caller)):
        return miss
    if not (alike or namesake or missing or (other.is_default_account and needy)):
        return None
    if missing:
        rank = Rank.ORPHAN if alike or namesake else Rank.LIKELY if needy else Rank.POSSIBLE
    elif users and not (beside and other.is_default_account):
        rank = Rank.REMOTE
    else:
        rank = Rank.LIKELY if needy or (namesake and alike) else Rank.POSSIBLE
    state = ", which does not exist" if missing else f", which {users[0]} uses" if users else ""
    if namesake:
        names = f"the service account {caller.name} in namespace {other.namespace}, not in {caller.namespace}"
        names += f", and {written(other)} does not exist" if missing else f", for {users[0]}" if users else ""
        return _guess(index, grant, caller, rank, "wrong-account-namespace", names, replace=missing)
    return _guess(index, grant, caller, rank, "wrong-account-name", f"{written(other)}{state}", replace=missing)


def _for_accounts(index: Neighbours, grant: Grant, caller: Subject, wanted: Permission) -> NearMiss | None:
    """The group of all the accounts in another namespace."""
    place = grant.subject.name.removeprefix(f"{ACCOUNTS}:")
    alike = resemblance(place, caller.namespace) >= SLIP or place == caller.name
    here = grant.binding.namespace == caller.namespace and index.role_allows(grant.role, wanted, by_name=True)
    names = f"{written(grant.subject)}, which is the service accounts of a namespace {place}, not of {caller.namespace}"
    rank = Rank.LIKELY if alike else Rank.POSSIBLE
    return _guess(index, grant, caller, rank, "wrong-group-name", names) if alike or here else None


def _self_hosted(index: Neighbours, grant: Grant, caller: Subject) -> NearMiss | None:
    """A component that runs as a pod has a service account, and the default binding is for its certificate."""
    if caller.namespace != HOME or grant.subject.name != f"system:{caller.name}":
        return None
    place = grant.binding.namespace
    name = index.free_name(f"{caller.name}:{grant.role.name}", place, "binding")
    edit = Edit(None, make_binding(name, grant.role, [caller], namespace=place))
    message = f"{grant.role} would allow it, but its default binding is for {written(grant.subject)} alone."
    fix = f"If this account runs that component, bind the role to {written(caller)}."
    return NearMiss(Rank.LIKELY, "unbound-role", grant, message, fix, edit if name else None, guess=True)


def _unused_account(index: Neighbours, grant: Grant, caller: Subject) -> NearMiss | None:
    """The account beside the caller has the permission, and nothing runs as it."""
    workloads, other = index.workloads_of(caller) or (), grant.subject
    if not workloads and not caller.is_default_account:
        return None
    unused = ", and no workload uses it" if index.workloads_of(other) is not None else ""
    message = (
        f"{first_few(workloads) or 'The workload'} runs as the service account {caller.name}."
        f" The account {other.name} beside it has this permission through {grant.binding}{unused}."
    )
    fix = f"If that is the workload's own account, set serviceAccountName: {other.name} in its pod template."
    if len(workloads) == 1 and workloads[0].kind in ("Deployment", "DaemonSet", "StatefulSet", "CronJob"):
        words = ["set", "serviceaccount", workloads[0].kind.lower(), workloads[0].name, other.name]
        fix += f" Run: kubectl {shlex.join([*words, '-n', caller.namespace])}"
    if not caller.is_default_account:
        edit = with_subject(index.policy.objects[grant.binding], caller) if index.is_editable(grant.binding) else None
        fix = f"If the binding is meant for this caller, add the subject {written(caller)}. {fix}"
        return NearMiss(Rank.LIKELY, "wrong-account", grant, message, fix, edit, guess=True)
    change = (f"- serviceAccountName: {caller.name}", f"+ serviceAccountName: {other.name}")
    diff = (f"  {workloads[0]}", *change) if len(workloads) == 1 else ()
    rank = Rank.ORPHAN if any(resemblance(stem(each.name), stem(other.name)) for each in workloads) else Rank.LIKELY
    return NearMiss(rank, "wrong-account", grant, message, fix, guess=True, elsewhere=True, diff=diff)


def _for_user(index: Neighbours, grant: Grant, request: Request) -> NearMiss | None:
    other, caller = grant.subject, Subject.of_user(request.user)
    if other.name == caller.name and (other.kind == "Group" or index.is_missing(other) or index.accounts is None):
        names, replace = f"{other.name} as a {other.kind}", index.is_missing(other)
        return _guess(index, grant, caller, Rank.ORPHAN, "wrong-subject-kind", names, replace=replace)
    if other.kind == "ServiceAccount":
        return None
    for group in (each for each in request.groups[:20] if not each.startswith("system:")):
        if _same_person(other.name, group):
            cause = "wrong-group-name" if other.kind == "Group" else "wrong-subject-kind"
            names = f"{written(other)}, and the credentials carry the group {group}"
            return _guess(index, grant, Subject("Group", group), Rank.LIKELY, cause, names)
    both_servers = request.resource == "nodes" and API_SERVER.search(other.name) and API_SERVER.search(caller.name)
    names = f"{written(other)}, and the credentials carry the name {caller.name}"
    if not (_same_person(other.name, caller.name) or both_servers):
        return _for_stranger(index, grant, request, names)
    domains = {name.lower().rpartition("@")[2] for name in (other.name, caller.name) if "@" in name}
    rank = Rank.REMOTE if len(domains) > 1 and resemblance(*domains) < SLIP else Rank.LIKELY
    miss = _guess(index, grant, caller, rank, "wrong-user-name", names)
    if grant.binding not in index.defaults.ceiling.objects:
        return miss
    fix = f"If this is that component, give it a certificate with CN={other.name}, or a token with that name."
    return miss._replace(fix=fix, elsewhere=True)


def _for_stranger(index: Neighbours, grant: Grant, request: Request, names: str) -> NearMiss | None:
    """A user with no binding at all is often known under another name, or was meant to be in a group."""
    other, caller = grant.subject, Subject.of_user(request.user)
    if index.has_bindings(caller) or not index.is_editable(grant.binding) or other.name.startswith("system:"):
        return None
    if resemblance(other.name, caller.name) or stem(grant.binding.name) == stem(caller.name):
        return _guess(index, grant, caller, Rank.POSSIBLE, "wrong-user-name", names)
    # The API server puts the issuer in front of a name unless it is told not to, and a claim can be an opaque ID.
    issued = other.kind == "User" and ("://" in other.name) != ("://" in caller.name)
    if not (issued or grant.binding.namespace or index.role_allows(grant.role, Permission.of(request), by_name=True)):
        return None
    cause, field = ("wrong-group-name", "O") if other.kind == "Group" else ("wrong-user-name", "CN")
    fix = (
        f"If that is meant to be this caller, its certificate needs {field}={other.name}, or its token that claim;"
        " the name in a kubeconfig does not count. `kubectl auth whoami` shows the caller both."
    )
    return _guess(index, grant, caller, Rank.REMOTE, cause, names)._replace(fix=fix)


def _same_person(one: str, other: str) -> bool:
    return stem(one) == stem(other) or resemblance(one, other) >= SLIP
