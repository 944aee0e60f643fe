"""Which workload a pod belongs to, and whether that replaces a pod that is evicted."""

from __future__ import annotations

from rbac_repair.model.objects import Obj, Ref, dig, labels_of
from rbac_repair.model.pods import controller_of

# Any other controller may count an evicted pod as a failed run, as those of workflows and pipelines do.
_REPLACING = {
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("v1", "ReplicationController"),
}


def is_replaceable(pod: Obj) -> bool:
    controller = controller_of(pod) or {}
    return (controller.get("apiVersion"), controller.get("kind")) in _REPLACING


def is_of_a_job(pod: Obj) -> bool:
    return dig(controller_of(pod), "kind") in ("Job", "CronJob")


def workload_of(pod: Obj, namespace: str) -> Ref:
    """During a rollout, a Deployment's pods belong to several ReplicaSets. A pod without a controller is its own."""
    if not (controller := controller_of(pod)):
        return Ref("Pod", namespace, name_of(pod))
    suffix = f"-{labels_of(pod).get('pod-template-hash')}"
    if controller["kind"] == "ReplicaSet" and controller["name"].endswith(suffix):
        return Ref("Deployment", namespace, controller["name"].removesuffix(suffix))
    return Ref(controller["kind"], namespace, controller["name"])


def name_of(pod: Obj) -> str:
    """A controller's pod gets its name only after admission."""
    return str(dig(pod, "metadata", "name") or f"{dig(pod, 'metadata', 'generateName')}*")


def has_ended(pod: Obj) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def is_alive(pod: Obj) -> bool:
    return not has_ended(pod) and not dig(pod, "metadata", "deletionTimestamp")
