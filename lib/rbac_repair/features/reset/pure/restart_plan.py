"""Which pods may be restarted after their component gained a permission."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from rbac_repair.model.objects import Obj, Ref, dig
from rbac_repair.model.pods import account_of, container_statuses, controller_of, is_unready, pod_template


def pods_of(workloads: Sequence[Obj], wanted: Collection[Ref]) -> Iterator[tuple[Obj, Obj]]:
    """Each pod of the wanted workloads, with the controller that would replace it."""
    by_uid = {dig(obj, "metadata", "uid"): obj for obj in workloads}
    for pod in workloads:
        if pod["kind"] == "Pod" and (controller := _controller(pod, by_uid)):
            top = _controller(controller, by_uid) if controller["kind"] == "ReplicaSet" else controller
            if top and Ref.of(top) in wanted:
                yield pod, controller


def restart_reason(pod: Obj, account: Obj | None) -> str:
    """Why the pod will not recover soon by itself. Every other pod retries within seconds, and is left alone."""
    if not is_unready(pod):
        return ""
    if any(map(_is_crashing, container_statuses(pod))):
        return "it is in CrashLoopBackOff"
    if account is None or account["metadata"]["creationTimestamp"] > pod["metadata"]["creationTimestamp"]:
        return "it holds the token of a deleted service account"
    return ""


def account_ref(pod: Obj) -> Ref:
    return Ref("ServiceAccount", Ref.of(pod).namespace, account_of(pod).name)


def replacement_for(controller: Obj) -> Obj:
    """A pod like the one that the controller would create."""
    ref, template = Ref.of(controller), pod_template(controller)
    metadata = {**(template.get("metadata") or {}), "generateName": f"{ref.name}-", "namespace": ref.namespace}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template.get("spec")}


def _controller(obj: Obj, by_uid: Mapping[str, Obj]) -> Obj | None:
    owner = controller_of(obj)
    found = by_uid.get(owner.get("uid", "")) if owner else None
    alive = found and not dig(found, "metadata", "deletionTimestamp")
    return found if found and alive and Ref.of(found).namespace == Ref.of(obj).namespace else None


def _is_crashing(status: Obj) -> bool:
    """Between its waits, a container in the loop shows as having failed."""
    failed_again = bool(dig(status, "state", "terminated", "exitCode") and status.get("restartCount"))
    return failed_again or dig(status, "state", "waiting", "reason") == "CrashLoopBackOff"
