"""What a hook costs once its unit's service has read the logs."""

import tempfile
import time
from pathlib import Path

import lab
from benchmarks import audit_logs
from benchmarks.measure import verdict


def hook(scale):
    """Against `start`, which the charm does not observe, and against the same hook with nothing in the log."""
    with lab.ControlPlane(mode="AlwaysAllow") as plane, tempfile.TemporaryDirectory() as folder:
        audit_logs.add_tenants(plane)
        log = Path(folder, "audit.log")
        log.touch()
        unit = lab.Unit(plane, config={"authorization-mode": "RBAC,Node"})
        unit.write_machine_file("/var/snap/kube-apiserver/current/args", f"--audit-log-path={log}")
        empty, without_log = (min(_timed(unit, name) for _ in range(4)) for name in ("start", "update-status"))
        for gigabytes in (1, 10) if scale else (1,):
            audit_logs.write_varied_log(log, 1000 * gigabytes, healthy=True)
            # The lab's stand-in for systemd returns from a start once the service has read the log.
            unit.hook("upgrade-charm")
            assert unit.status.message.startswith("Roles staged."), unit.status
            seconds = min(_timed(unit, "update-status") for _ in range(4))
            detail = f"{seconds:.2f} s; {empty:.2f} s; {without_log:.2f} s with an empty log"
            verdict(f"a hook with {gigabytes} GB read against an empty hook", seconds / empty, at_most=3, detail=detail)


def _timed(unit, name):
    unit.systemd.catch_up()
    start = time.perf_counter()
    unit.hook(name)
    return time.perf_counter() - start
