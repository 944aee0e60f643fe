"""The roles that `narrow` puts in the place of a binding. Their names say which binding that was."""

from __future__ import annotations

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from rbac_repair.model.objects import PREFIX, ROLE_KINDS, Obj, Ref, is_ours, role_of, subjects_of
from rbac_repair.model.permission import Permission, expand, uncovered
from rbac_repair.model.request import Request
from rbac_repair.model.subject import Subject
from rbac_repair.proposals.fitting import Fit
from rbac_repair.proposals.least_roles import roles_and_bindings
from rbac_repair.rbac.evaluation.derived import once_per_policy
from rbac_repair.rbac.evaluation.effects import given_by
from rbac_repair.rbac.evaluation.policy import Policy

PURPOSE = "narrow"
NARROWS = "rbac-repair/narrows"
_START = f"{PREFIX}{PURPOSE}:"
_DIGEST_LENGTH = 10


def replacement(
    binding: Obj, subject: Subject, permissions: Iterable[Permission], fits: Iterable[Fit] = ()
) -> list[Obj]:
    """The names do not depend on the permissions, so a second attempt finds the objects of the first."""
    readable = re.sub(r"[^a-z0-9.:-]+", "-", f"{subject.namespace}:{subject.name}".lower()).strip(":-")
    name = f"{_prefix(binding)}{readable[:100]}:{_digest(subject)}"
    note = {"annotations": {NARROWS: str(Ref.of(binding))}}
    objects = roles_and_bindings(subject, permissions, fits, name, PURPOSE)
    return [{**obj, "metadata": obj["metadata"] | note} for obj in objects]


def replacements_in(policy: Policy, binding: Obj) -> list[Obj]:
    prefix, found = _prefix(binding), under_its_names(policy, binding)
    return [obj for obj in found if Ref.of(obj).name.startswith(prefix) and is_ours(obj, PURPOSE)]


def under_its_names(policy: Policy, binding: Obj) -> list[Obj]:
    """Whoever wrote them, the objects that are named like the binding's replacements, or refer to such a role."""
    return _by_prefix(policy).get(_prefix(binding), [])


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
    ref, given = Ref.of(binding), sorted(given_by(policy, binding))
    requests = (alone(subject, each) for subject in subjects_of(binding) for each in given)
    return next((each for each in requests if all(grant.binding == ref for grant, _ in policy.reasons(each))), None)


@once_per_policy
def _by_prefix(policy: Policy) -> dict[str, list[Obj]]:
    found = defaultdict(list)
    for ref, obj in policy.objects.items():
        names = (name for name in (ref.name, role_of(obj).name) if name.startswith(_START))
        for prefix in {name[: len(_START) + _DIGEST_LENGTH + 1] for name in names}:
            found[prefix].append(obj)
    return dict(found)


def _prefix(binding: Obj) -> str:
    """A binding of that name with another role or other subjects would not cover the same replacements."""
    return f"{_START}{_digest([Ref.of(binding), role_of(binding), sorted(set(subjects_of(binding)))])}:"


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:_DIGEST_LENGTH]
