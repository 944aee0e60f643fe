"""The roles that `narrow` puts in the place of a binding. Their names say which binding that was."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import replace

from rbac_repair.model.objects import PREFIX, ROLE_KINDS, Obj, Ref, is_ours, role_of, subjects_of
from rbac_repair.model.permission import Permission, expand, uncovered
from rbac_repair.model.request import Request
from rbac_repair.model.subject import Subject
from rbac_repair.proposals.fitting import Fit
from rbac_repair.proposals.least_roles import roles_and_bindings
from rbac_repair.rbac.evaluation.effects import given_by
from rbac_repair.rbac.evaluation.policy import Policy

PURPOSE = "narrow"
_NARROWS = "rbac-repair/narrows"


def replacement(
    binding: Obj, subject: Subject, permissions: Iterable[Permission], fits: Iterable[Fit] = ()
) -> list[Obj]:
    """The names do not depend on the permissions, so a second attempt finds the objects of the first."""
    readable = re.sub(r"[^a-z0-9.:-]+", "-", f"{subject.namespace}:{subject.name}".lower()).strip(":-")
    name = f"{_prefix(binding)}{readable[:100]}:{_digest(subject)}"
    note = {"annotations": {_NARROWS: str(Ref.of(binding))}}
    objects = roles_and_bindings(subject, permissions, fits, name, PURPOSE)
    return [{**obj, "metadata": obj["metadata"] | note} for obj in objects]


def replacements_in(policy: Policy, binding: Obj) -> list[Obj]:
    prefix = _prefix(binding)
    return [obj for ref, obj in policy.objects.items() if ref.name.startswith(prefix) and is_ours(obj, PURPOSE)]


def needless_replacements(policy: Policy, binding: Obj) -> list[Obj]:
    """The binding's replacements, unless its role has since lost something that they give."""
    found = replacements_in(policy, binding)
    roles = (obj for obj in found if obj["kind"] in ROLE_KINDS)
    held = {each for obj in roles for each in expand(obj.get("rules"), Ref.of(obj).namespace)}
    held.update(each for obj in found if obj["kind"] not in ROLE_KINDS for each in given_by(policy, obj))
    return [] if uncovered(held, given_by(policy, binding)) else found


def alone(subject: Subject, permission: Permission) -> Request:
    """The request without the groups that the subject is also in, so that only a binding which names it answers."""
    return replace(permission.request(subject), groups=(subject.name,) if subject.kind == "Group" else ())


def witness(policy: Policy, binding: Obj) -> Request | None:
    """A request that only this binding allows. The server's answer shows whether its authorizer has the binding."""
    others, given = policy.without([Ref.of(binding)]), sorted(given_by(policy, binding))
    requests = (alone(subject, each) for subject in subjects_of(binding) for each in given)
    return next((each for each in requests if not others.allows(each)), None)


def _prefix(binding: Obj) -> str:
    """A binding of that name with another role or other subjects would not cover the same replacements."""
    return f"{PREFIX}{PURPOSE}:{_digest([Ref.of(binding), role_of(binding), sorted(set(subjects_of(binding)))])}:"


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:10]
