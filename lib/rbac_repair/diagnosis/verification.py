"""Having the API server prove what a job has granted."""

from __future__ import annotations

from rbac_repair.access.live import Cluster
from rbac_repair.changes.writer import await_verdicts
from rbac_repair.components.pure.gaps import ComponentNeed
from rbac_repair.model.codes import Codes
from rbac_repair.model.report import Finding


def verify(cluster: Cluster, granted: list[ComponentNeed]) -> list[Finding]:
    """Have the server confirm each permission that has just been granted."""
    message = "The role is in place, but the API server still refuses this."
    fix = "Look at the authorizers that come before RBAC."
    refused = await_verdicts(cluster, (need.request for need in granted))
    return [Finding(Codes.UNVERIFIED, "error", message, fix, "confirmed", request=request) for request in refused]
