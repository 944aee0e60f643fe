"""The rows of `watch`: how fast it counts, and how much it stores."""

import base64
import json
import random
import re
import tempfile
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path

import lab
from benchmarks import audit_logs
from benchmarks.logs import REQUEST
from benchmarks.measure import TOOL, measure, verdict
from watching import QUIET, Watching

_ONE_CORE = ("taskset", "--cpu-list", "0")
_SHEETS = "/api/v1/namespaces/kube-system/configmaps?labelSelector=rbac-repair/purpose%3Dusage"
_SUBJECTS, _DAYS, _EACH_DAY = 2000, 90, 6
_RESOURCES = ("pods", "services", "configmaps", "endpoints", "events", "secrets", "persistentvolumeclaims", "pods/log")
_VERBS = ("get", "list", "watch", "update", "patch", "delete")
_SETTLING_SECONDS, _MINUTES = 30, 4


def intake(scale):
    with tempfile.TemporaryDirectory() as folder, lab.ControlPlane() as plane:
        audit_logs.add_tenants(plane)
        log, peaks = Path(folder, "audit.log"), []
        for megabytes in (500, 5000) if scale else (500,):
            audit_logs.write_varied_log(log, megabytes, healthy=True)
            words = "watch", "--once", "--audit-log", log, "--name", megabytes, "--kubeconfig", plane.kubeconfig
            ours = measure(*_ONE_CORE, TOOL, *words, *QUIET, times=1)
            theirs = measure(*_ONE_CORE, lab.programs.prefix("jq") / "bin/jq", "-c", REQUEST, log, times=1)
            work, detail = f"watch, {megabytes} MB", f"{ours}; jq {theirs}; {ours.output.strip().splitlines()[0]}"
            verdict(f"{work} on one core, against jq", theirs.seconds / ours.seconds, at_least=0.5, detail=detail)
            verdict(f"{work}: memory", ours.megabytes, at_most=200, unit=" MB")
            peaks.append(ours.megabytes)
        if scale:
            verdict("watch, 10× the events: memory", peaks[1] / peaks[0], at_most=1.2)


def record(scale):
    """Each subject has 48 kinds of request, and makes some every day, on objects whose names come and go."""
    chance, start = random.Random(1), datetime.now(timezone.utc) - timedelta(days=_DAYS, minutes=-30)
    with tempfile.TemporaryDirectory() as folder, lab.ControlPlane() as plane:
        log, total = Path(folder, "audit.log"), _SUBJECTS * _DAYS * _EACH_DAY
        with log.open("w") as file:
            # So many names of each kind that all are counted together, as they are on a cluster after 90 days.
            kinds = [(who, what, verb) for who in range(_SUBJECTS) for what in _RESOURCES for verb in _VERBS]
            file.writelines(_line(chance, start, *kind) for kind in kinds for _ in range(11))
            step = timedelta(days=_DAYS, minutes=-31) / total
            file.writelines(_line(chance, start + step * number, *chance.choice(kinds)) for number in range(total))
        words = "--audit-log", log, *QUIET
        first = measure(TOOL, "watch", "--once", "--name", "lab", "--kubeconfig", plane.kubeconfig, *words, times=1)
        verdict("watch, 90 days at once: memory", first.megabytes, at_most=200, unit=" MB", detail=str(first))
        with Watching(plane, *words, "--metrics-listen", "127.0.0.1:0").ready() as watcher:
            _keep_asking(log, chance, kinds, _SETTLING_SECONDS)
            mark, early = plane.mark(), _megabytes(watcher, "VmRSS")
            _keep_asking(log, chance, kinds, _MINUTES * 60)
            writes, peak = plane.writes_since(mark), _megabytes(watcher, "VmHWM")
            detail = f"{early:.0f} MB at first, and {_megabytes(watcher, 'VmRSS'):.0f} MB after {_MINUTES} minutes"
        sheets = plane.api.get(_SHEETS)["items"]
        size = sum(len(json.dumps(each["data"])) + sum(map(_bytes, each["binaryData"].values())) for each in sheets)
        held = f"{len(sheets)} ConfigMaps; {first.output.strip().splitlines()[0]}"
        verdict("record of 2,000 subjects over 90 days", size / 1e6, at_most=5, unit=" MB", detail=held)
        verdict("record: writes a minute", len(writes) / _MINUTES, at_most=1, unit="")
        verdict("watch, running with that record: memory", peak, at_most=200, unit=" MB", detail=detail)


def _keep_asking(log, chance, kinds, seconds):
    """300 requests a second."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        with log.open("a") as file:
            file.writelines(_line(chance, datetime.now(timezone.utc), *chance.choice(kinds)) for _ in range(300))
        time.sleep(1)


def _line(chance, moment, number, resource, verb):
    namespace, (resource, _, part) = f"team-{number % 300}", resource.partition("/")
    name = f"/object-{chance.getrandbits(30):x}/{part}".rstrip("/") if part or verb not in ("list", "watch") else ""
    who = audit_logs.account(namespace, f"app-{number}")
    return audit_logs.event_line(chance, moment, *who, verb, f"/api/v1/namespaces/{namespace}/{resource}{name}")


def _bytes(encoded):
    return len(base64.b64decode(encoded))


def _megabytes(watcher, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{watcher.process.pid}/status").read_text())[1]) * 1024 / 1e6
