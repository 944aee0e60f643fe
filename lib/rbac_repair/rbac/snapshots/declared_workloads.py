"""A saved policy together with the workloads that its files declare."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields

from rbac_repair.model.objects import Obj
from rbac_repair.rbac.snapshots.snapshot import Snapshot

POD_MAKERS = ("CronJob", "DaemonSet", "Deployment", "Job", "Pod", "ReplicaSet", "ReplicationController", "StatefulSet")
_GROUPS = ("v1", "apps", "batch", "extensions")


@dataclass(frozen=True, kw_only=True)
class _Declaring(Snapshot):
    declared: tuple[Obj, ...] = ()
    """Apart from `workloads`, which says that these are all that the cluster has."""


def declaring(snapshot: Snapshot, objects: Iterable[Obj]) -> Snapshot:
    """The snapshot with the workloads and service accounts among these objects too."""
    if not (added := tuple(filter(is_workload_or_account, objects))):
        return snapshot
    parts = {each.name: getattr(snapshot, each.name) for each in fields(Snapshot)}
    return _Declaring(**parts, declared=(*declared_in(snapshot), *added))


def declared_in(source: object) -> tuple[Obj, ...]:
    return source.declared if isinstance(source, _Declaring) else ()


def is_workload_or_account(obj: Obj) -> bool:
    group = str(obj.get("apiVersion") or "v1").partition("/")[0]
    return obj.get("kind") in (*POD_MAKERS, "ServiceAccount") and group in _GROUPS
