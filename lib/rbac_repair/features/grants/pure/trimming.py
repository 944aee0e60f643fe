"""The writes that cut a relation's grants back to what its application still asks for."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from rbac_repair.changes.grants.pure.record import grant_id_of
from rbac_repair.model.objects import BINDING_KINDS, ROLE_KINDS, Obj, Ref, subjects_of
from rbac_repair.model.permission import Permission, expand, to_rules, uncovered
from rbac_repair.model.plan import Write
from rbac_repair.model.subject import Subject

Place = tuple[str, str]
"""A grant in one scope: its namespace, which is empty for the cluster, and its ID."""


def place_of(obj: Obj) -> Place:
    return Ref.of(obj).namespace, grant_id_of(obj)


def plan_trimming(
    objects: Collection[Obj], subject: Subject | None, wanted: Collection[Permission]
) -> tuple[set[Place], list[Write]]:
    """The grants that end, and the roles that lose a part. Nothing is added."""
    ending = {place_of(obj) for obj in objects if obj["kind"] in BINDING_KINDS and subjects_of(obj) != [subject]}
    writes = []
    for role in (obj for obj in objects if obj["kind"] in ROLE_KINDS and place_of(obj) not in ending):
        namespace = Ref.of(role).namespace
        held = expand(role.get("rules"), namespace)
        if not uncovered(held, wanted):
            continue
        # A ClusterRoleBinding cannot be cut back to one namespace, so that part is asked for afresh.
        here = {each._replace(namespace=namespace) for each in wanted if each.namespace in ("", namespace)}
        if kept := _covered(held, here) | _covered(here, held):
            writes.append(Write(role, {**role, "rules": to_rules(kept)}))
        else:
            ending.add(place_of(role))
    return ending, writes


def _covered(permissions: set[Permission], by: Iterable[Permission]) -> set[Permission]:
    return permissions - uncovered(permissions, by)
