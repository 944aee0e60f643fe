"""Waiting for the pods of the trusted namespaces."""

from __future__ import annotations

from collections.abc import Iterable

from rbac_repair.access.live import Cluster
from rbac_repair.diagnosis.observe import Observation
from rbac_repair.kube.polling import polling
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import suggest
from rbac_repair.model.objects import Obj, Ref
from rbac_repair.model.pods import WORKLOAD_KINDS, is_unready, missing_pods, waiting_reason
from rbac_repair.model.report import Finding, Progress
from rbac_repair.model.settings import Settings
from rbac_repair.model.words import first_few, plural

_RESERVE_SECONDS = 10.0
"""Kept back from a connection's time limit for the diagnosis that follows."""


def wait_for_pods(cluster: Cluster, settings: Settings, seconds: float, progress: Progress) -> list[Finding]:
    """Return once every pod is Ready or, with an error that names the others, when the time is up."""
    shown, pending = "", []
    for _ in polling(min(seconds, cluster.seconds_left - _RESERVE_SECONDS), 0.5) if seconds else ():
        if not (pending := _pending(cluster, settings)):
            break
        if (line := f"Waiting for {plural(len(pending), 'pod')}: {first_few(pending)}") != shown:
            progress(shown := line)
    if not pending:
        return []
    message = f"The wait ended with {plural(len(pending), 'pod')} not Ready: {first_few(pending)}."
    return [Finding(Codes.POD_UNREADY, "error", message, suggest("To see why, run: {}", "check"), "confirmed")]


def any_pod_pending(observation: Observation) -> bool:
    trusted = observation.settings.namespaces
    return bool(_pending_among(obj for obj in observation.workloads if Ref.of(obj).namespace in trusted))


def _pending(cluster: Cluster, settings: Settings) -> list[str]:
    kinds = (*WORKLOAD_KINDS, "Pod")
    return _pending_among(obj for each in settings.namespaces for kind in kinds for obj in cluster.list(kind, each))


def _pending_among(objects: Iterable[Obj]) -> list[str]:
    pending = []
    for obj in objects:
        if obj["kind"] == "Pod" and is_unready(obj):
            pending.append(f"{Ref.of(obj).name} ({waiting_reason(obj)})")
        elif obj["kind"] in WORKLOAD_KINDS and missing_pods(obj):
            pending.append(f"{Ref.of(obj).name} (not created)")
    return pending
