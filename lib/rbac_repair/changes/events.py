"""The Kubernetes Events that report a change of ours."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

from rbac_repair.access.live import Cluster
from rbac_repair.model.errors import ClusterError
from rbac_repair.model.objects import Obj, Ref, dig, our_labels
from rbac_repair.model.stored import clipped, moment_text, now

_SECONDS = 3.0


def leave_events(cluster: Cluster, events: Iterable[Obj]) -> None:
    """The change is made either way, so a server that takes no Events fails nothing."""
    with cluster.within(_SECONDS):
        for event in events:
            with suppress(ClusterError):
                cluster.create(event)


def event_about(
    obj: Obj, name: str, purpose: str, kind: Literal["Normal", "Warning"], reason: str, message: str
) -> Obj:
    ref, moment = Ref.of(obj), moment_text(now())
    return {
        "apiVersion": "v1",
        "kind": "Event",
        # The server keeps the Events of cluster-wide objects in the default namespace.
        "metadata": {"name": name, "namespace": ref.namespace or "default", "labels": our_labels(purpose)},
        "involvedObject": {"apiVersion": obj["apiVersion"], **ref._asdict(), "uid": dig(obj, "metadata", "uid")},
        "type": kind,
        "reason": reason,
        "message": clipped(message.strip(), 1000),
        "source": {"component": "rbac-repair"},
        "firstTimestamp": moment,
        "lastTimestamp": moment,
        "count": 1,
    }
