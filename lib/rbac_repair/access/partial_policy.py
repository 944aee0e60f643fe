"""What plain files leave open about a policy."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from rbac_repair.model.codes import Codes
from rbac_repair.model.command import joined, suggest
from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import BINDING_KINDS, HOME, RBAC_KINDS, Ref
from rbac_repair.model.report import Cause, Finding, stop
from rbac_repair.model.request import Request
from rbac_repair.model.subject import Subject
from rbac_repair.model.words import first_few

if TYPE_CHECKING:
    from rbac_repair.access.authorizer import Authorizer
    from rbac_repair.access.source import Source

SAVE_ALL = suggest("Save the whole policy with: {} > FILE", "snapshot")
_NO_BINDINGS = "The files hold no RoleBinding or ClusterRoleBinding, so they do not say who has any role."
_IN_EVERY_CLUSTER = {
    "ClusterRole": [("", "system:discovery"), ("", "system:basic-user")],
    "ClusterRoleBinding": [("", "system:discovery"), ("", "system:basic-user")],
    "Role": [(each, "system:controller:bootstrap-signer") for each in (HOME, "kube-public")],
    "RoleBinding": [(each, "system:controller:bootstrap-signer") for each in (HOME, "kube-public")],
}
"""Defaults that only a listing of the whole kind, in all namespaces, has together."""


def unresolved(authorizer: Authorizer, asker: Request | None = None) -> Iterator[Finding]:
    """Stops for an answer about everyone, and warnings for one about the `asker`, whose yes more files cannot undo.

    Raises InputError where the files give no answer at all.
    """
    if asker:
        require_understood(authorizer.source)
    yield from (unclear := unclear_input(authorizer.source))
    if not is_plain(authorizer):
        return
    if not (unclear or has_bindings(authorizer)):
        raise InputError(joined(_NO_BINDINGS, SAVE_ALL))
    for finding in (*missing_kinds(authorizer), *_only_namespaced(authorizer), *_open_bindings(authorizer, asker)):
        yield replace(finding, severity="warning", stop=False) if asker else finding


def unclear_input(source: Source) -> list[Finding]:
    """What was not understood in the files that stand in for the cluster."""
    return [each.as_stop() for each in source.warnings if each.code == Codes.NOT_UNDERSTOOD]


def require_understood(source: Source | None) -> None:
    """For a job whose one answer could be false without the files that were not understood."""
    if source and (unclear := unclear_input(source)):
        raise InputError(joined(unclear[0].message, unclear[0].advice))


def is_plain(authorizer: Authorizer) -> bool:
    """Whether it judges by plain files, which unlike a cluster or its snapshot may hold only a part of a policy."""
    return not (authorizer.source.live or authorizer.version)


def has_bindings(authorizer: Authorizer) -> bool:
    return any(ref.kind in BINDING_KINDS for ref in authorizer.stored.objects)


def _holds_every(authorizer: Authorizer, kind: str) -> bool:
    """Whether an object of this kind that the policy lacks does not exist."""
    marks = (Ref(kind, *each) for each in _IN_EVERY_CLUSTER.get(kind, ()))
    return not is_plain(authorizer) or all(each in authorizer.stored.objects for each in marks)


def may_give_access(authorizer: Authorizer, role: Ref) -> bool:
    """For a role that the policy lacks. It may be a default of some versions only, as that for OIDC discovery is."""
    default = authorizer.defaults.ceiling.rules(role)
    return not _holds_every(authorizer, role.kind) and not (
        default and all(each.get("nonResourceURLs") for each in default)
    )


def missing_kinds(authorizer: Authorizer) -> Iterator[Finding]:
    """For a dump from a cluster that has one kind in full and not the others."""
    lacking = [f"{kind}s" for kind in RBAC_KINDS if not _holds_every(authorizer, kind)]
    if 0 < len(lacking) < len(RBAC_KINDS):
        message = (
            f"The files are only a part of a cluster's policy: they lack the {' and '.join(lacking)} that every "
            "cluster has, so other access may be missing too."
        )
        yield stop(Codes.INCOMPLETE, message, SAVE_ALL)


def _only_namespaced(authorizer: Authorizer) -> Iterator[Finding]:
    has_none = all(ref.kind != "ClusterRoleBinding" for ref in authorizer.stored.objects)
    if has_none and not any(_holds_every(authorizer, kind) for kind in RBAC_KINDS):
        message = "The files hold no ClusterRoleBinding, so they do not say who has access across the cluster."
        yield stop(Codes.INCOMPLETE, message, SAVE_ALL)


def _open_bindings(authorizer: Authorizer, asker: Request | None) -> Iterator[Finding]:
    theirs = {Subject.of_user(asker.user), *(Subject("Group", name) for name in asker.groups)} if asker else None
    grants = [grant for grant in authorizer.stored.grants() if theirs is None or grant.subject in theirs]
    homeless = {each.binding for each in grants if each.binding.kind == "RoleBinding" and not each.binding.namespace}
    unknown = {each.binding: each.role for each in grants if each.role not in authorizer.policy.objects}
    for binding, role in sorted(unknown.items()):
        if binding not in homeless:
            message = f"{binding} names {role}, which is neither in the files nor a default, so it is not counted."
            fix = suggest("Add the role's file with another {}.", policy=True)
            cause = Cause("Not counted, because the role is not in the files", item=str(binding))
            details = {"binding": str(binding), "role": str(role)}
            finding = Finding(Codes.MISSING_ROLE, "warning", message, fix, details=details, cause=cause)
            yield finding.as_stop() if may_give_access(authorizer, role) else finding
    if homeless:
        message = f"Not counted, for want of a namespace: {first_few(sorted(homeless))}."
        yield stop(Codes.INCOMPLETE, message, "Set metadata.namespace in the files.")
