"""Reading the grants in a cluster, and finding those that will not end on time."""

from __future__ import annotations

from collections.abc import Iterable

from rbac_repair.access.live import Cluster
from rbac_repair.changes.grants.pure.expiry import grant_findings
from rbac_repair.changes.grants.pure.record import TIMER
from rbac_repair.model.codes import Codes
from rbac_repair.model.errors import ClusterError
from rbac_repair.model.objects import (
    Obj,
    is_ours,
    our_selector,
)
from rbac_repair.model.report import Finding
from rbac_repair.model.stored import now

_TIMER_SECONDS = 5.0


def check_grants(cluster: Cluster, rbac_objects: Iterable[Obj]) -> list[Finding]:
    """Overdue grants among these objects, and timers that will not end theirs."""
    timers, warnings = read_timers(cluster)
    return [*grant_findings((obj for obj in rbac_objects if is_ours(obj, "grant")), timers, now()), *warnings]


def grant_objects(cluster: Cluster, kinds: Iterable[str]) -> list[Obj]:
    listed = (obj for kind in kinds for obj in cluster.list(kind, labels=our_selector("grant")))
    return [obj for obj in listed if is_ours(obj, "grant")]


def read_timers(cluster: Cluster) -> tuple[list[Obj] | None, list[Finding]]:
    try:
        with cluster.transport.deadline(min(_TIMER_SECONDS, cluster.transport.seconds_left)):
            return grant_objects(cluster, [TIMER]), []
    except ClusterError as error:
        return None, [Finding(Codes.UNREAD, "warning", f"The timers of grants were not checked. {error}")]
