"""The API servers of one cluster. Each logs only its own requests."""

from __future__ import annotations

import msgspec


class ApiServers(msgspec.Struct, frozen=True):
    hosts: dict[str, str] = {}
    """The host of each running server by the name of its Lease. Servers before 1.27 have none."""
    addresses: int = 0
    """How many are behind the Service `kubernetes`. Servers that share a host name share one Lease."""
