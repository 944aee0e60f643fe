"""Roles and bindings that give a subject exactly some permissions."""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from rbac_repair.model.objects import PREFIX, Obj, Ref, make_binding, make_role
from rbac_repair.model.permission import Permission, Rule, minimal, to_rules
from rbac_repair.model.subject import Subject
from rbac_repair.proposals.fitting import Fit

# kubectl apply copies the object into an annotation, and those may hold 256 KiB.
_MOST_RULE_BYTES = 200_000


def least_roles(subject: Subject, permissions: Iterable[Permission], name: str, purpose: str = "") -> list[Obj]:
    """A ClusterRole for what is cluster-wide and a Role in each namespace, each followed by its binding.

    One that is too large for kubectl is split, unless it has a `purpose`: we write those ourselves, under one name.
    """
    by_namespace: dict[str, list[Permission]] = defaultdict(list)
    for permission in minimal(permissions):
        by_namespace[permission.namespace].append(permission)
    objects = []
    for namespace, held in sorted(by_namespace.items()):
        parts = [held] if purpose else _parts(sorted(held, key=lambda each: (*each[1:], each.verb)))
        for number, part in enumerate(parts, 1):
            own = name if number == 1 else f"{name}-{number}"
            role = make_role(own, part, namespace=namespace, purpose=purpose)
            role["rules"] = _across_groups(role["rules"])
            objects += [role, make_binding(own, Ref.of(role), [subject], namespace=namespace, purpose=purpose)]
    return objects


def roles_and_bindings(
    subject: Subject, permissions: Iterable[Permission], fits: Iterable[Fit], name: str, purpose: str = ""
) -> list[Obj]:
    """A binding's role cannot change, so one to an existing role has that role in its name."""
    bindings = (
        make_binding(f"{name}:{fit.role.name}", fit.role, [subject], namespace=fit.namespace, purpose=purpose)
        for fit in fits
    )
    return [*least_roles(subject, permissions, name, purpose), *bindings]


def _across_groups(rules: list[Rule]) -> list[Rule]:
    """One rule for those that differ only in their API group, as for Events."""
    merged: dict[str, Rule] = {}
    for rule in rules:
        first = merged.setdefault(json.dumps({**rule, "apiGroups": None}), rule)
        if first is not rule:
            first["apiGroups"] += rule["apiGroups"]
    return list(merged.values())


def _parts(permissions: list[Permission]) -> Iterator[list[Permission]]:
    text = json.dumps(to_rules(permissions))
    # Go writes each of these as an escape of six bytes.
    size = len(text) + 5 * sum(map(text.count, "<>&"))
    if size <= _MOST_RULE_BYTES or len(permissions) == 1:
        yield permissions
        return
    step = math.ceil(len(permissions) / math.ceil(size / _MOST_RULE_BYTES))
    for start in range(0, len(permissions), step):
        yield from _parts(permissions[start : start + step])


def role_name(subject: Subject, permissions: Iterable[Permission]) -> str:
    """A name that differs with the permissions, so that applying one proposal never overwrites another."""
    digest = hashlib.sha256(repr((tuple(subject), sorted(map(tuple, permissions)))).encode()).hexdigest()
    readable = re.sub(r"[^a-z0-9.:-]+", "-", f"{subject.namespace}:{subject.name}".lower()).strip(":-")
    return f"{PREFIX}{readable[:100]}:{digest[:10]}"
