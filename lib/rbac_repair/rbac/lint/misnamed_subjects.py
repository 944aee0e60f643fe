"""Subjects that are written as one kind and spelt as another."""

from __future__ import annotations

import re

from rbac_repair.model.subject import ACCOUNTS, ANONYMOUS, AUTHENTICATED, MASTERS, NODES, UNAUTHENTICATED, Subject

_LABEL = r"[a-z0-9][a-z0-9-]*"
_ACCOUNT = re.compile(rf"(?:system:)?(?:service-?accounts?|sa)[:/]({_LABEL})[:/]({_LABEL}[a-z0-9.-]*)", re.IGNORECASE)
_ACCOUNTS = re.compile(rf"system:serviceaccounts?(?::({_LABEL}))?(?::\*?)?", re.IGNORECASE)
_GROUPS = (AUTHENTICATED, UNAUTHENTICATED, MASTERS, NODES)


def subject_meant(subject: Subject) -> Subject | None:
    """Whom the name itself points to, if nobody can authenticate as it is written."""
    name = subject.name.strip()
    if account := _ACCOUNT.fullmatch(name):
        meant = Subject("ServiceAccount", account[2].lower(), account[1].lower())
    elif accounts := _ACCOUNTS.fullmatch(name):
        meant = Subject("Group", f"{ACCOUNTS}:{accounts[1].lower()}" if accounts[1] else ACCOUNTS)
    elif name in _GROUPS:
        meant = Subject("Group", name)
    elif name == ANONYMOUS or (subject.kind == "ServiceAccount" and re.search("[@:]", name)):
        meant = Subject("User", name)
    else:
        meant = subject._replace(name=name)
    return None if meant == subject else meant


def written(subject: Subject) -> str:
    """As a binding has it, kind and all."""
    where = f"{subject.namespace}/" if subject.namespace else ""
    return f"{subject.kind} {where}{subject.name if subject.name == subject.name.strip() else repr(subject.name)}"
