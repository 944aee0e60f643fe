"""From one request, to what it takes to make that request again."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rbac_repair.model.codes import Codes
from rbac_repair.model.command import suggest
from rbac_repair.model.permission import MANY, MOST_NAMES, Need, Permission
from rbac_repair.model.report import Cause, Finding
from rbac_repair.model.subject import Subject
from rbac_repair.model.words import first_few
from rbac_repair.rbac.evaluation.streaming import needs_list

# With any other verb, such as bind or impersonate, the name is the whole point of the rule.
_OBJECT_VERBS = frozenset({"get", "list", "watch", "create", "update", "patch", "delete"})
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
_WORDS = "https|httpd|html5|smtps|sftps|pgsql|mssql|nfsv4|dhcpd|pkcs8|sshd2"
_GENERATED = re.compile(
    rf"""
    [-.](?!(?:{_WORDS})$)(?:{_RANDOM}{{5}}|{_RANDOM}{{8,10}})$  # generateName, and the hash of a pod template
    | -{_RANDOM}{{8,10}}-?{_RANDOM}{{5}}$  # both, also where the name was cut to length
    | [0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}  # a UID
    | [-.](?=[a-f]*[0-9])[0-9a-f]{{8,}}$  # a digest or a time, as for Events and a CronJob's Jobs
    | sha(?:256|512)[-~:.] | (?=[\w+]*\d)(?<![\w+])[\w+]{{32,}}$  # a digest in any alphabet
    | ^sh\.helm\.release\.v1\..+\.v[0-9]+$
    """,
    re.VERBOSE,
)
ANY_NAME = "under any name"
_RELISTS = "whoever watches also lists"
_WATCHES = "a controller that lists also watches"
_NAMES_CHANGE = "the names are generated, and will be others next time"
_MANY_NAMES = f"it used more than {MOST_NAMES} names"
ONLY_SEEN = suggest("For only what was seen, add {}.", exact=True)


class Step(NamedTuple):
    """A permission that was not asked for as such."""

    subject: Subject
    permission: Permission
    why: str
    reach: str = ""
    """How it goes beyond a request that was seen, if it has the same verb and resource."""

    @property
    def change(self) -> str:
        return "any name" if self.reach == ANY_NAME else self.permission.verb


class Withheld(NamedTuple):
    """A risky permission that the work may take, and that is not given."""

    step: Step
    with_consent: bool
    """Whether `allow_risky` would give it."""


class Widened(NamedTuple):
    permissions: tuple[Permission, ...]
    """What to grant for one need. The first includes the need itself."""
    steps: tuple[Step, ...] = ()
    withheld: tuple[Withheld, ...] = ()


def widen(needs: Iterable[Need], *, exact: bool = False) -> dict[tuple[Subject, Permission], Widened]:
    """What to grant for each need. It never reaches another subject, resource or namespace."""
    seen = dict.fromkeys((need.subject, need.permission) for need in needs)
    names = Counter((subject, each._replace(name="")) for subject, each in seen if each.name)
    watchers = {subject for subject, each in seen if each.verb == "watch"}

    def widened(subject: Subject, permission: Permission) -> Widened:
        if exact or subject.is_node or permission.path or permission.verb not in _OBJECT_VERBS:
            return Widened((permission,))
        steps = []
        unpinned = permission._replace(name="")
        if why := _why_unpinned(permission, names[subject, unpinned]):
            permission = unpinned
            steps.append(Step(subject, permission, why, ANY_NAME))
        permissions = [permission]
        if twin := _twin(subject, permission, subject in watchers):
            permissions.append(twin.permission)
            steps.append(twin)
        return Widened(tuple(permissions), tuple(step for step in steps if step[:2] not in seen))

    return {key: widened(*key) for key in seen}


def widening_findings(steps: Iterable[Step]) -> Iterator[Finding]:
    """One for each subject and reason."""
    alike: dict[tuple[Subject, str, str], set[Permission]] = defaultdict(set)
    for subject, permission, why, reach in steps:
        alike[subject, why, reach].add(permission)
    for (subject, why, reach), permissions in sorted(alike.items()):
        listed = [str(each) for each in sorted(permissions)]
        scope = reach and f", {reach}"
        message = f"Widened for {subject} to {first_few(listed)}{scope}, because {why}."
        details = {"subject": str(subject), "permissions": listed, "reason": why}
        cause = Cause(f"Widened, because {why}", item=f"{first_few(listed, 1)} for {subject}")
        yield Finding(Codes.WIDENED, "info", message, ONLY_SEEN, details=details, cause=cause)


def is_changing(name: str) -> bool:
    """Whether the name was made up for one object, or stands for many."""
    return name == MANY or bool(_GENERATED.search(name))


def twin_reason(twin: Permission) -> str:
    return _RELISTS if twin.verb == "list" else _WATCHES


def _why_unpinned(permission: Permission, names: int) -> str:
    # A node keeps its name however it came by it, and a namespace's name is also the scope of the request.
    lasting = not permission.group and permission.resource.partition("/")[0] in ("nodes", "namespaces")
    if not permission.name or (lasting and permission.namespace):
        return ""
    if permission.name == MANY:
        return _MANY_NAMES
    if not lasting and _GENERATED.search(permission.name):
        return _NAMES_CHANGE
    return _MANY_NAMES if names > MOST_NAMES else ""


def _twin(subject: Subject, permission: Permission, watches: bool) -> Step | None:
    """An informer lists and then watches, and a log may hold either without the other."""
    if needs_list(permission.verb, permission.resource.partition("/")[2]):
        return Step(subject, permission._replace(verb="list"), _RELISTS)
    is_controller = watches or subject.user.startswith("system:")
    if permission.verb == "list" and is_controller and "/" not in permission.resource:
        return Step(subject, permission._replace(verb="watch"), _WATCHES)
    return None
