"""Restarting pods that would otherwise take minutes to notice a new permission."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from rbac_repair.access.live import Cluster
from rbac_repair.changes.writer import Writer, converge
from rbac_repair.features.reset.pure.restart_plan import account_ref, pods_of, replacement_for, restart_reason
from rbac_repair.kube.polling import polling
from rbac_repair.model.codes import Codes
from rbac_repair.model.errors import ApiError
from rbac_repair.model.objects import Obj, Ref, dig
from rbac_repair.model.plan import Write
from rbac_repair.model.pods import controller_of, is_ready
from rbac_repair.model.report import Finding

REPLACEMENT_SECONDS = 60.0
_RESERVE_SECONDS = 15.0


def stuck_pods(cluster: Cluster, workloads: Sequence[Obj], gained: Collection[Ref]) -> list[tuple[Obj, Obj]]:
    """The pods to restart, each with its controller."""
    unready = [(pod, controller) for pod, controller in pods_of(workloads, gained) if not is_ready(pod)]
    accounts = {ref: cluster.get(ref) for ref in {account_ref(pod) for pod, _ in unready}}
    return [(pod, controller) for pod, controller in unready if restart_reason(pod, accounts[account_ref(pod)])]


def restart_pods(writer: Writer, stuck: Sequence[tuple[Obj, Obj]], seconds: float) -> list[Finding]:
    """One at a time, stopping at the first whose replacement is refused or does not become Ready."""
    for pod, controller in stuck:
        if cause := _restart(writer, pod, controller, seconds):
            return [
                Finding(
                    Codes.RESTART_STOPPED,
                    "warning",
                    f"Restarts stopped at {Ref.of(pod)}: {cause}",
                    evidence="confirmed",
                )
            ]
    return []


def _restart(writer: Writer, pod: Obj, controller: Obj, seconds: float) -> str:
    cluster = writer.cluster
    if cluster.transport.seconds_left < seconds + _RESERVE_SECONDS:
        return "there is no time left to watch its replacement."
    try:
        cluster.create(replacement_for(controller), dry_run=True)
    except ApiError as error:
        return f"its replacement would be refused. {error}"
    known = {dig(sibling, "metadata", "uid") for sibling in _siblings(cluster, controller)}
    if not converge(lambda: _delete_if_stuck(writer, pod)):
        return ""
    writer.progress(f"Waiting for the replacement of {Ref.of(pod)}")
    for _ in polling(seconds, 0.5):
        if any(is_ready(new) and new["metadata"]["uid"] not in known for new in _siblings(cluster, controller)):
            return ""
    return f"its replacement was not Ready within {seconds:g} s."


def _delete_if_stuck(writer: Writer, pod: Obj) -> bool:
    """The pod may have recovered since the plan; the version precondition covers the last moment."""
    present = writer.cluster.get(Ref.of(pod))
    same = present is not None and controller_of(present) and present["metadata"]["uid"] == pod["metadata"]["uid"]
    if not present or not same or not restart_reason(present, writer.cluster.get(account_ref(present))):
        return False
    writer.apply([Write(present, None)])
    return True


def _siblings(cluster: Cluster, controller: Obj) -> list[Obj]:
    labels = ",".join(
        f"{key}={value}" for key, value in (dig(controller, "spec", "selector", "matchLabels") or {}).items()
    )
    pods = cluster.list("Pod", Ref.of(controller).namespace, labels=labels)
    return [pod for pod in pods if dig(controller_of(pod), "uid") == controller["metadata"]["uid"]]
