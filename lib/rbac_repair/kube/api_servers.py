"""Counting a cluster's API servers."""

from __future__ import annotations

from datetime import timedelta

import msgspec

from rbac_repair.kube.gateway import Gateway
from rbac_repair.model.api_servers import ApiServers
from rbac_repair.model.objects import HOME, Ref, dig, labels_of
from rbac_repair.model.stored import Moment

_IDENTITY = "apiserver.kubernetes.io/identity=kube-apiserver"
# A server renews its Lease every 10 s, and the Lease outlasts it by an hour.
_STOPPED_AFTER = timedelta(minutes=2)


def read_api_servers(cluster: Gateway) -> ApiServers:
    leases = [each for each in cluster.list("Lease", HOME, labels=_IDENTITY) if dig(each, "spec", "renewTime")]
    times = [msgspec.convert(lease["spec"]["renewTime"], Moment) for lease in leases]
    hosts = {
        Ref.of(lease).name: labels_of(lease).get("kubernetes.io/hostname") or Ref.of(lease).name
        for lease, renewed in zip(leases, times, strict=True)
        if max(times) - renewed < _STOPPED_AFTER
    }
    subsets = dig(cluster.get(Ref("Endpoints", "default", "kubernetes")), "subsets") or ()
    return ApiServers(hosts, len({each.get("ip") for subset in subsets for each in subset.get("addresses") or ()}))
