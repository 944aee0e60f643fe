"""Many findings as a few lines: one for each cause, and a bounded number for each kind."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from rbac_repair.model.codes import Codes
from rbac_repair.model.permission import Permission
from rbac_repair.model.report import Cause, Finding
from rbac_repair.model.words import first_few, plural

SEVERITIES = ("error", "warning", "info")
_MOST_LINES = 10
# These are what a person consents to, so each is shown for as long as anyone would read on.
_MOST_LINES_BY_CODE: dict[str, int] = {Codes.ADMIN_PATH: 50, Codes.RISKY: 50, Codes.WOULD_BREAK: 50}
_MOST_NAMED = 3


class Group(NamedTuple):
    headline: Finding
    """Stands for all of `findings`."""
    findings: Sequence[Finding]


def group_by_cause(findings: Iterable[Finding]) -> list[Group]:
    """The findings as the text shows them, errors first. Each is in exactly one group."""
    ordered = sorted(findings, key=lambda each: SEVERITIES.index(each.severity))
    groups: list[Group] = []
    for alike in _split(ordered, lambda each: (each.severity, each.code, each.cause, each.cause and each.fix)):
        cause = alike[0].cause
        groups += [_of_cause(cause, alike)] if cause else _of_kind(alike)
    # Findings that stay apart keep the order that their job gave them.
    position = {id(each): index for index, each in enumerate(ordered)}
    return sorted(groups, key=lambda group: position[id(group.findings[0])])


def _split(findings: Iterable[Finding], key: Callable[[Finding], Hashable]) -> list[list[Finding]]:
    parts: dict[Hashable, list[Finding]] = {}
    for finding in findings:
        parts.setdefault(key(finding), []).append(finding)
    return list(parts.values())


def _of_cause(cause: Cause, findings: list[Finding]) -> Group:
    title, effect = cause.title, cause.effect
    if lack := _lack(findings):
        message = f"{title}: {lack}."
    elif len(findings) == 1:
        message = findings[0].message
    else:
        items = dict.fromkeys(each.cause.item for each in findings if each.cause and each.cause.item)
        message = f"{title}: {first_few(items) or plural(len(findings), 'finding')}."
    return _group(findings, message if effect in message else f"{message} {effect}")


def _of_kind(findings: list[Finding]) -> list[Group]:
    most = _MOST_LINES_BY_CODE.get(findings[0].code, _MOST_LINES)
    if len(findings) <= most:
        return [Group(each, [each]) for each in findings]
    parts = _split(findings, lambda each: (each.request and each.request.user, each.fix))
    groups = [group for part in parts for group in _of_user(part)]
    if len(groups) <= most:
        return groups
    rest = [finding for group in groups[most - 1 :] for finding in group.findings]
    users = dict.fromkeys(each.request.user for each in rest if each.request and each.request.user)
    whose = f", for {first_few(users)}" if users else ""
    return [*groups[: most - 1], _group(rest, f"{len(rest)} more findings of this kind{whose}.")]


def _of_user(findings: list[Finding]) -> list[Group]:
    request = findings[0].request
    if len(findings) <= _MOST_NAMED or not (request and request.user):
        return [Group(each, [each]) for each in findings]
    if lack := _lack(findings, examples=True):
        return [_group(findings, f"{lack}.")]
    return [_group(findings, f"{findings[0].message} There are {len(findings) - 1} more like it for {request.user}.")]


def _lack(findings: list[Finding], *, examples: bool = False) -> str:
    """Who lacks how much, if these are missing permissions."""
    requests = [each.request for each in findings if each.request and each.code == Codes.MISSING_PERMISSION]
    if len(requests) < len(findings):
        return ""
    lacking = dict.fromkeys((request.user, Permission.of(request)) for request in requests)
    users, count = {user for user, _ in lacking}, plural(len(lacking), "permission")
    if len(users) > 1:
        return f"{len(users)} accounts lack {count}"
    cause = findings[0].cause
    who = (cause and cause.item) or requests[0].user
    named = f" ({first_few(each for _, each in lacking)})" if examples or len(lacking) <= _MOST_NAMED else ""
    return f"{who} lacks {count}{named}"


def _group(findings: list[Finding], message: str) -> Group:
    headline = replace(
        findings[0],
        message=message,
        details={key: value for key, value in findings[0].details.items() if key != "diff" or len(findings) == 1},
        advice=findings[0].advice if len({each.fix for each in findings}) == 1 else "",
        evidence="confirmed" if all(each.evidence == "confirmed" for each in findings) else "predicted",
    )
    return Group(headline, findings)
