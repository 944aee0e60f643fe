"""A cluster on which the systemd timer runs, so that a timed grant ends even with no controller manager."""

import rbac_repair
from scenes import run

UPKEEP = "/api/v1/namespaces/kube-system/configmaps/rbac-repair-upkeep"


def run_timer(plane):
    return run(rbac_repair.revoke, plane, expired=True, runner="timer")
