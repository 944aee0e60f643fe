"""Bindings whose subject looks like a mistake for the caller. Each is a guess, since anyone picks names."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rbac_repair.model.command import Text, joined, kubectl
from rbac_repair.model.permission import Permission
from rbac_repair.model.request import Request
from rbac_repair.model.subject import Subject
from rbac_repair.model.words import first_few
from rbac_repair.rbac.evaluation.policy import Grant
from rbac_repair.rbac.lint.misnamed_subjects import subject_meant, written
from rbac_repair.rbac.lint.policy_index import PolicyIndex, is_risky
from rbac_repair.rbac.lint.similar_names import resemblance
from rbac_repair.rbac.near_misses.edits import NearMiss, Rank, with_subject

OWN_ACCOUNT = "Give the workload its own account, name it in serviceAccountName, and bind a role to that."


def subject_misses(index: PolicyIndex, request: Request) -> Iterator[NearMiss]:
    caller, wanted = Subject.of_user(request.user), Permission.of(request)
    for grant in index.lookalikes(request):
        if grant.subject == caller or not index.role_allows(grant.role, wanted):
            continue
        meant = subject_meant(grant.subject)
        if meant and (meant.name in request.groups if meant.kind == "Group" else meant.user == request.user):
            miss = _guess(index, grant, meant, "wrong-subject-kind", written(grant.subject), replace=True)
        elif caller.is_default_account:
            miss = _unused_account(index, grant, caller, wanted)
        else:
            miss = _for_account(index, grant, caller) if caller.namespace else _for_user(index, grant, request)
        if miss:
            yield miss


def _guess(
    index: PolicyIndex, grant: Grant, meant: Subject, cause: str, names: str, *, replace: bool = False
) -> NearMiss | None:
    """Only a subject that is nobody is replaced."""
    message = f"{grant.binding} would allow it, but names {names}."
    fix = f"If it is meant for this caller, {'make its subject' if replace else 'add the subject'} {written(meant)}."
    edit = with_subject(index.policy.objects[grant.binding], meant, grant.subject if replace else None)
    return NearMiss(Rank.ORPHAN if replace else Rank.LIKELY, cause, grant, message, fix, edit, guess=True)


def _for_account(index: PolicyIndex, grant: Grant, caller: Subject) -> NearMiss | None:
    """A tenant names its own accounts, so a like name alone does not lead to a risky role that someone may hold."""
    other, missing = grant.subject, index.is_missing(grant.subject)
    if other.kind != "ServiceAccount":
        in_full = other.name in (f"{caller.namespace}{mark}{caller.name}" for mark in ":/")
        if in_full or (other.name == caller.name and not is_risky(index.policy, grant.role)):
            return _guess(index, grant, caller, "wrong-subject-kind", f"{other.name} as a {other.kind}")
    elif other.name == caller.name:
        names = f"the service account {caller.name} in namespace {other.namespace}, not in {caller.namespace}"
        if missing:
            names += f", and {written(other)} does not exist"
            return _guess(index, grant, caller, "wrong-account-namespace", names, replace=True)
        here = grant.binding.namespace == caller.namespace or index.accounts is None
        if here and not index.workloads_of(other) and not is_risky(index.policy, grant.role):
            return _guess(index, grant, caller, "wrong-account-namespace", names)
    elif missing and other.namespace == caller.namespace and resemblance(other.name, caller.name):
        names = f"{written(other)}, which does not exist"
        return _guess(index, grant, caller, "wrong-account-name", names, replace=True)
    return None


def _unused_account(index: PolicyIndex, grant: Grant, caller: Subject, wanted: Permission) -> NearMiss | None:
    """The workload names no account, and one beside it that nothing runs as has a rule for this very resource."""
    other = grant.subject
    if other.namespace != caller.namespace or index.is_missing(other) or index.workloads_of(other) != []:
        return None
    held = list(index.policy.grants_to(other.user, ()))
    if not index.role_allows(grant.role, wanted, by_name=True) or any(is_risky(index.policy, g.role) for g in held):
        return None
    workloads = index.workloads_of(caller) or ()
    message = (
        f"{first_few(workloads) or 'The workload'} runs as the service account {caller.name}."
        f" The account {other.name} beside it has this permission through {grant.binding}, and no workload uses it."
    )
    miss = NearMiss(Rank.LIKELY, "wrong-account", grant, message, OWN_ACCOUNT, guess=True, elsewhere=True)
    if wanted.namespace and any(each.binding.namespace != wanted.namespace for each in held):
        return miss
    fix: Text = f"If that is the workload's own account, set serviceAccountName: {other.name} in its pod template."
    if len(workloads) != 1:
        return miss._replace(fix=fix)
    kind, name = workloads[0].kind, workloads[0].name
    if kind in ("Deployment", "DaemonSet", "StatefulSet", "CronJob"):
        fix = joined(
            fix, kubectl("Run: {}", "set", "serviceaccount", kind.lower(), name, other.name, "-n", other.namespace)
        )
    diff = (f"  {workloads[0]}", f"- serviceAccountName: {caller.name}", f"+ serviceAccountName: {other.name}")
    return miss._replace(fix=fix, diff=diff)


def _for_user(index: PolicyIndex, grant: Grant, request: Request) -> NearMiss | None:
    other, caller = grant.subject, Subject.of_user(request.user)
    if other.name == caller.name and (other.kind == "Group" or index.is_missing(other)):
        names = f"{other.name} as a {other.kind}"
        return _guess(index, grant, caller, "wrong-subject-kind", names, replace=index.is_missing(other))
    if other.kind == "ServiceAccount":
        return None
    names = f"{written(other)}, and the credentials carry the name {caller.name}"
    if grant.binding in index.defaults.ceiling.objects and _same_name(other.name, caller.name):
        message = f"{grant.binding} would allow it, but names {names}."
        fix = f"If this is that component, give it a certificate with CN={other.name}, or a token with that name."
        return NearMiss(Rank.LIKELY, "wrong-user-name", grant, message, fix, guess=True, elsewhere=True)
    if other.name.startswith("system:"):
        return None
    for group in request.groups[:20]:
        if not group.startswith("system:") and _same_name(other.name, group):
            cause = "wrong-group-name" if other.kind == "Group" else "wrong-subject-kind"
            names = f"{written(other)}, and the credentials carry the group {group}"
            return _guess(index, grant, Subject("Group", group), cause, names)
    is_namesake = other.kind == "User" and _same_name(other.name, caller.name)
    return _guess(index, grant, caller, "wrong-user-name", names) if is_namesake else None


def _same_name(one: str, other: str) -> bool:
    """Whether they differ only in capitals, or in a prefix or a mail domain that one of them lacks."""
    short, long = sorted((one.lower(), other.lower()), key=len)
    return bool(short and re.fullmatch(rf"(?:.*[:#\\|])?{re.escape(short)}(?:@[^@]*)?", long))
