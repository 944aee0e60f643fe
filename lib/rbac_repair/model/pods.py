"""What a pod's or a workload's status says."""

from __future__ import annotations

from rbac_repair.model.objects import Obj, Ref, dig
from rbac_repair.model.subject import Subject

WORKLOAD_KINDS = ("DaemonSet", "Deployment", "StatefulSet")


def pod_template(workload: Obj) -> Obj:
    """A Pod itself, or the template of the pods that a workload makes. Empty where a file has something else there."""
    spec = dig(workload, "spec", "jobTemplate", "spec") or workload.get("spec")
    template = workload if workload.get("kind", "Pod") == "Pod" else dig(spec, "template")
    return template if isinstance(template, dict) else {}


def pod_spec(workload: Obj) -> Obj:
    spec = pod_template(workload).get("spec")
    return spec if isinstance(spec, dict) else {}


def account_name(spec: Obj) -> str:
    names = (spec.get("serviceAccountName"), spec.get("serviceAccount"))
    return next((name for name in names if name and isinstance(name, str)), "default")


def account_of(workload: Obj) -> Subject:
    return Subject("ServiceAccount", account_name(pod_spec(workload)), Ref.of(workload).namespace)


def is_ready(obj: Obj) -> bool:
    """Whether a pod or a node has the Ready condition."""
    conditions = dig(obj, "status", "conditions") or ()
    return any(each.get("type") == "Ready" and each.get("status") == "True" for each in conditions)


def is_unready(pod: Obj) -> bool:
    """Whether the pod should be Ready and is not. One that has ended or is on its way out should not."""
    ended = dig(pod, "status", "phase") in ("Succeeded", "Failed") or dig(pod, "metadata", "deletionTimestamp")
    return not ended and not is_ready(pod)


def container_statuses(pod: Obj) -> list[Obj]:
    return [each for key in ("initContainerStatuses", "containerStatuses") for each in dig(pod, "status", key) or ()]


def waiting_reason(pod: Obj) -> str:
    """The word that `kubectl get pods` would show."""
    reasons = (dig(status, "state", "waiting", "reason") for status in container_statuses(pod))
    phase = dig(pod, "status", "phase") or "Pending"
    return str(next(filter(None, reasons), "Running but not Ready" if phase == "Running" else phase))


def controller_of(obj: Obj) -> Obj | None:
    owners = dig(obj, "metadata", "ownerReferences") or ()
    return next((owner for owner in owners if owner.get("controller")), None)


def missing_pods(workload: Obj) -> int:
    """How many pods a workload wants and does not have, ready or not."""
    if workload["kind"] == "DaemonSet":
        wanted, present = (dig(workload, "status", key) for key in ("desiredNumberScheduled", "currentNumberScheduled"))
    else:
        wanted, present = dig(workload, "spec", "replicas"), dig(workload, "status", "replicas")
    # Until a controller has seen the workload, its status says nothing.
    return max(0, (wanted or 0) - (present or 0)) if dig(workload, "status", "observedGeneration") else 0
