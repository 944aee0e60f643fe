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
        flags = "/var/snap/kube-apiserver/current/args"
        unit.write_machine_file(flags, f"--audit-log-path={log}")
        empty, without_log = (_fastest(unit, name) for name in ("start", "update-status"))

        def measure(when, status):
            assert unit.hook("update-status").message.startswith(status), unit.status
            seconds = _fastest(unit, "update-status")
            detail = f"{seconds:.2f} s; {empty:.2f} s; {without_log:.2f} s with an empty log"
            verdict(f"a hook {when} against an empty hook", seconds / empty, at_most=3, detail=detail)

        for gigabytes in (1, 10) if scale else (1,):
            audit_logs.write_varied_log(log, 1000 * gigabytes, healthy=True)
            # The lab's stand-in for systemd returns from a restart once the service has read the log.
            unit.hook("upgrade-charm")
            measure(f"before the switch, with {gigabytes} GB recorded,", "Roles staged.")
        plane.restart("RBAC,Node")
        unit.write_machine_file(flags, f"--audit-log-path={log} --authorization-mode=RBAC,Node")
        measure(f"after the switch, with {gigabytes} GB recorded,", "Ready")


def _fastest(unit, name):
    return min(_timed(unit, name) for _ in range(4))


def _timed(unit, name):
    unit.systemd.catch_up()
    start = time.perf_counter()
    unit.hook(name)
    return time.perf_counter() - start
