"""The Eviction API, and the PodDisruptionBudgets that it honours."""

from __future__ import annotations

from collections.abc import Iterable

from rbac_repair.access.live import Cluster
from rbac_repair.changes.writer import Writer
from rbac_repair.kube.gateway import object_path, segment
from rbac_repair.kube.replies import decoded, is_absent
from rbac_repair.model.objects import Obj, Ref, dig, labels_of
from rbac_repair.model.plan import Write
from rbac_repair.rbac.evaluation.aggregation import selector_matches


def evict(writer: Writer, pod: Obj) -> None:
    """Raises ApiError if a budget or anything else forbids it. A pod that has gone already is fine."""
    ref = Ref.of(pod)
    body = {
        "kind": "Eviction",
        "metadata": {"name": ref.name, "namespace": ref.namespace},
        # A StatefulSet's replacement has the same name.
        "deleteOptions": {"preconditions": {"uid": pod["metadata"]["uid"]}},
    }
    # Kubernetes 1.21 takes only the second.
    for api in ("policy/v1", "policy/v1beta1"):
        path = f"{object_path(ref)}/eviction"
        # A budget refuses with 429, which the transport would otherwise wait out.
        reply = writer.cluster.transport.send("POST", path, body={**body, "apiVersion": api}, retry=False)
        if reply.status != 400:
            break
    if not is_absent(reply):
        decoded(reply, f"evict {ref}")
        writer.done.append(Write(pod, None))
        writer.progress(f"Evicted {ref}")


def read_budgets(cluster: Cluster, namespace: str) -> list[Obj]:
    return list(cluster.read(f"/apis/policy/v1/namespaces/{segment(namespace)}/poddisruptionbudgets")["items"] or ())


def why_not_evictable(pod: Obj, budgets: Iterable[Obj]) -> str:
    """A clause on the budgets that forbid the pod's eviction at present; empty if none does."""
    covering = [
        each
        for each in budgets
        if (selector := dig(each, "spec", "selector")) is not None and selector_matches(selector, labels_of(pod))
    ]
    names = " and ".join(each["metadata"]["name"] for each in covering)
    if len(covering) > 1:
        return f"the PodDisruptionBudgets {names} overlap, and Kubernetes evicts no pod that has several"
    if covering and not dig(covering[0], "status", "disruptionsAllowed"):
        return f"the PodDisruptionBudget {names} allows no disruption"
    return ""
