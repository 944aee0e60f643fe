"""Whether kubelets reach the API server, as their leases show."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime, timezone

from rbac_repair.access.live import Cluster
from rbac_repair.features.reset.pure.kubelets import LEASE_NAMESPACE, Kubelets
from rbac_repair.kube.polling import polling
from rbac_repair.kube.reading import read_node_names
from rbac_repair.model.objects import Obj, Ref, dig

_USUAL_SECONDS = 40
_LONGEST_SECONDS = 120
_SLACK_SECONDS = 2


def read_kubelets(cluster: Cluster) -> Kubelets:
    """Which nodes renew their leases. One that looks stale is watched, as its clock may differ from ours."""
    nodes, leases = set(read_node_names(cluster)), _leases(cluster)
    stale = {name: lease for name, lease in leases.items() if _age(lease) > _duration(lease)}
    renewing = leases.keys() - _unrenewed(cluster, stale, renewals=1)
    departed = leases.keys() - renewing - nodes
    return Kubelets(renewing=sorted(renewing), down=sorted(nodes - renewing), departed=sorted(departed))


def silent_nodes(cluster: Cluster, names: Collection[str]) -> list[str]:
    """Those of these nodes that do not renew their leases from now on.

    Two missed renewals decide it. Waiting for the lease to run out would let the node turn NotReady.
    """
    leases = _leases(cluster)
    return sorted(_unrenewed(cluster, {name: leases.get(name, {}) for name in names}, renewals=2))


def _unrenewed(cluster: Cluster, leases: dict[str, Obj], *, renewals: int) -> set[str]:
    # A kubelet renews four times in each lease's duration.
    seconds = max(map(_duration, leases.values()), default=0) * renewals / 4 + _SLACK_SECONDS
    pending = set(leases)
    for _ in polling(seconds, 0.5) if pending else ():
        now = _leases(cluster)
        if not (pending := {name for name in pending if _renewed(now.get(name, {})) in ("", _renewed(leases[name]))}):
            break
    return pending


def _leases(cluster: Cluster) -> dict[str, Obj]:
    return {Ref.of(lease).name: lease for lease in cluster.list("Lease", LEASE_NAMESPACE)}


def _renewed(lease: Obj) -> str:
    return str(dig(lease, "spec", "renewTime") or "")


def _duration(lease: Obj) -> float:
    return float(min(dig(lease, "spec", "leaseDurationSeconds") or _USUAL_SECONDS, _LONGEST_SECONDS))


def _age(lease: Obj) -> float:
    if not _renewed(lease):
        return float("inf")
    renewed = datetime.fromisoformat(_renewed(lease).replace("Z", "+00:00"))
    return abs((datetime.now(timezone.utc) - renewed).total_seconds())
