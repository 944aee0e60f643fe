"""What an API server's audit policy is sure to log."""

from __future__ import annotations

from collections.abc import Collection

import msgspec

from rbac_repair.files.pure.documents import parse_documents
from rbac_repair.model.errors import InputError
from rbac_repair.model.permission import Permission
from rbac_repair.model.subject import ACCOUNTS, AUTHENTICATED, NODES, UNAUTHENTICATED, Subject

_LEVELS = ("None", "Metadata", "Request", "RequestResponse")
_Names = list[str] | None


class _Resources(msgspec.Struct, rename="camel"):
    group: str | None = ""
    resources: _Names = None
    resource_names: _Names = None


class _Rule(msgspec.Struct, rename="camel"):
    level: str
    users: _Names = None
    user_groups: _Names = None
    verbs: _Names = None
    resources: list[_Resources] | None = None
    namespaces: _Names = None
    paths: _Names = msgspec.field(default=None, name="nonResourceURLs")
    omit_stages: _Names = None


class AuditPolicy(msgspec.Struct, rename="camel"):
    rules: list[_Rule]
    omit_stages: _Names = None

    def logs(self, subject: Subject, groups: Collection[str] | None, permission: Permission) -> bool:
        """Whether every use of a permission on resources is logged. `groups` is None for a user who was never seen.

        The first rule that matches a request decides, and a request that matches none is not logged.
        """
        for rule in self.rules:
            if rule.level == "None" or "ResponseComplete" in [*(rule.omit_stages or ()), *(self.omit_stages or ())]:
                if _may_be_about(rule, subject, groups) and _matches(rule, permission, wholly=False):
                    return False
            elif _is_about(rule, subject) and _matches(rule, permission, wholly=True):
                return True
        return False

    def but_for_events(self) -> AuditPolicy:
        """Without the rules that are about Events alone, which most policies leave out."""
        return AuditPolicy([rule for rule in self.rules if not _is_for_events(rule)], self.omit_stages)


def _is_for_events(rule: _Rule) -> bool:
    return bool(rule.resources) and all(each.resources == ["events"] for each in rule.resources or ())


def parse_audit_policy(text: str, source: str) -> AuditPolicy:
    found = [each.value for each in parse_documents(text, source) if each.value.get("kind") == "Policy"]
    if len(found) != 1:
        raise InputError(
            f"{source} is not an audit policy, with kind: Policy. Give the file that --audit-policy-file names."
        )
    try:
        policy = msgspec.convert(found[0], AuditPolicy)
    except msgspec.ValidationError as error:
        raise InputError(f"{source} is not a valid audit policy: {error}.") from None
    if any(rule.level not in _LEVELS for rule in policy.rules):
        raise InputError(f"{source} is not a valid audit policy: a level is none of {', '.join(_LEVELS)}.")
    return policy


def _is_about(rule: _Rule, subject: Subject) -> bool:
    by_name = not rule.users or subject.user in rule.users
    return by_name and (not rule.user_groups or any(group in rule.user_groups for group in subject.groups))


def _may_be_about(rule: _Rule, subject: Subject, groups: Collection[str] | None) -> bool:
    if subject.kind == "Group":
        users = (Subject.of_user(user) for user in rule.users or ())
        by_name = not rule.users or any(_may_join(user, subject.name) for user in users)
        return by_name and (not rule.user_groups or any(_may_overlap(subject, each) for each in rule.user_groups))
    return (not rule.users or subject.user in rule.users) and (
        not rule.user_groups
        or any(
            _may_join(subject, each) if groups is None else each in (*groups, *subject.groups)
            for each in rule.user_groups
        )
    )


def _follows_from_name(group: str) -> bool:
    return group in (NODES, UNAUTHENTICATED) or group.startswith(ACCOUNTS)


def _may_join(user: Subject, group: str) -> bool:
    is_person = not user.user.startswith("system:")
    return group in user.groups or (not _follows_from_name(group) and (is_person or group.startswith("system:")))


def _may_overlap(group: Subject, other: str) -> bool:
    if other in group.groups or group.name in Subject("Group", other).groups:
        return True
    return AUTHENTICATED not in (group.name, other) and not any(map(_follows_from_name, (group.name, other)))


def _matches(rule: _Rule, permission: Permission, *, wholly: bool) -> bool:
    """Whether the rule matches all of the permission's requests, or without `wholly` some of them."""

    def among(value: str, listed: _Names, everything: str) -> bool:
        return not listed or (not wholly if value == everything else value in listed)

    def of_resource(entry: _Resources) -> bool:
        resource, _, subresource = permission.resource.partition("/")
        spellings = {"*", permission.resource, f"{resource}/*", f"*/{subresource}"}
        by_resource = not entry.resources or not spellings.isdisjoint(entry.resources)
        return (
            (entry.group == "*" or among(permission.group, [entry.group or ""], "*"))
            and (by_resource or (resource == "*" and not wholly))
            and among(permission.name, entry.resource_names, "")
        )

    return (
        not rule.paths
        and among(permission.verb, rule.verbs, "*")
        and among(permission.namespace, rule.namespaces, "")
        and (not rule.resources or any(map(of_resource, rule.resources)))
    )
