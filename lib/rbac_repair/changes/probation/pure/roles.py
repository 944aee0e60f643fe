"""The roles that hold what was given back: one for each removed binding, subject and namespace."""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import msgspec

from rbac_repair.changes.probation.pure.record import key_of
from rbac_repair.model.command import kubectl
from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import (
    PREFIX,
    ROLE_KINDS,
    Obj,
    Ref,
    annotations_of,
    is_ours,
    make_binding,
    make_role,
    our_selector,
    role_of,
    subjects_of,
)
from rbac_repair.model.permission import Permission, expand, uncovered
from rbac_repair.model.plan import Write, in_safe_order
from rbac_repair.model.stored import Moment, read_record, record_text
from rbac_repair.model.subject import Subject
from rbac_repair.rbac.evaluation.effects import given_by
from rbac_repair.rbac.evaluation.policy import Policy

VERSION = 1
PURPOSE = "given-back"
SEE_THE_ROLES = kubectl("To see the roles, run: {}", "get", "clusterroles,roles", "-A", "-l", our_selector(PURPOSE))
_ANNOTATION = "rbac-repair/given-back"
_MOST_PERMISSIONS = 1000
_LONGEST_NOTE = 5000


class _Note(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    binding: Ref
    subject: Subject
    at: Moment
    """When the role last gained something."""


class Slot(NamedTuple):
    """Where something that is given back goes."""

    binding: Ref
    """The removed one."""
    subject: Subject
    namespace: str

    @property
    def role(self) -> Ref:
        readable = re.sub(r"[^a-z0-9.:-]+", "-", f"{self.subject.namespace}:{self.subject.name}".lower()).strip(":-")
        digest = hashlib.sha256(json.dumps([key_of(self.binding), self.subject]).encode()).hexdigest()[:20]
        name = f"{PREFIX}{PURPOSE}:{readable[:100]}:{digest}"
        return Ref("Role" if self.namespace else "ClusterRole", self.namespace, name)

    @property
    def role_binding(self) -> Ref:
        return self.role._replace(kind=f"{self.role.kind}Binding")

    def new_role(self, permissions: Iterable[Permission], now: datetime, present: Obj | None = None) -> Obj:
        role = make_role(self.role.name, permissions, namespace=self.namespace, purpose=PURPOSE)
        note = record_text(_Note(binding=self.binding, subject=self.subject, at=now))
        annotations = annotations_of(present or {}) | {_ANNOTATION: note}
        return {**role, "metadata": {**(present or role)["metadata"], "annotations": annotations}}

    def new_binding(self) -> Obj:
        return make_binding(self.role.name, self.role, [self.subject], namespace=self.namespace, purpose=PURPOSE)

    def is_its_binding(self, obj: Obj) -> bool:
        is_as_made = role_of(obj) == self.role and subjects_of(obj) == [self.subject]
        return Ref.of(obj) == self.role_binding and is_ours(obj, PURPOSE) and is_as_made

    def held(self, policy: Policy) -> set[Permission]:
        return expand(policy.rules(self.role), self.namespace)


def slots_in(policy: Policy) -> dict[Slot, datetime]:
    """Our roles, and when each last grew. A namespace's owner can forge one, so nothing is granted on its word."""
    found = {}
    for ref, obj in policy.objects.items():
        if ref.name.startswith(f"{PREFIX}{PURPOSE}:") and ref.kind in ROLE_KINDS and _could_be_ours(obj):
            with suppress(InputError):
                note = read_record(annotations_of(obj).get(_ANNOTATION), _Note, VERSION, str(ref))
                if (slot := Slot(note.binding, note.subject, ref.namespace)).role == ref:
                    found[slot] = note.at
    return found


def needless_slots(policy: Policy, bindings: Collection[Ref]) -> list[Slot]:
    """Those of these bindings that are back, and give the subject all that its role does."""
    return [slot for slot in slots_in(policy) if slot.binding in bindings and _is_covered(policy, slot)]


def plan_removal(policy: Policy, slots: Iterable[Slot]) -> tuple[Write, ...]:
    return in_safe_order(Write(obj, None) for slot in slots for obj in _unshared_objects(policy, slot))


def _could_be_ours(role: Obj) -> bool:
    """A short rule can stand for millions of permissions."""
    size = sum(math.prod(len(each or ()) or 1 for each in rule.values()) for rule in role.get("rules") or ())
    is_small = size <= _MOST_PERMISSIONS and len(annotations_of(role).get(_ANNOTATION, "")) <= _LONGEST_NOTE
    return is_small and is_ours(role, PURPOSE)


def _is_covered(policy: Policy, slot: Slot) -> bool:
    binding = policy.objects.get(slot.binding, {})
    identities = {slot.subject, *(Subject("Group", name) for name in slot.subject.groups)}
    is_bound = not identities.isdisjoint(subjects_of(binding))
    return is_bound and not uncovered(slot.held(policy), given_by(policy, binding))


def _unshared_objects(policy: Policy, slot: Slot) -> Iterator[Obj]:
    """Nothing, if someone else has come to depend on the role."""
    bindings = policy.bindings_to(slot.role)
    if all(map(slot.is_its_binding, bindings)):
        yield from (*bindings, policy.objects[slot.role])
