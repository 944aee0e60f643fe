"""The Kubernetes Event that a grant leaves when it is ended."""

from __future__ import annotations

import secrets
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

from rbac_repair.access.live import Cluster
from rbac_repair.changes.grants.pure.expiry import has_expired
from rbac_repair.changes.grants.pure.record import TIMER, grant_id_of, object_name, read_grant
from rbac_repair.model.errors import ClusterError, InputError
from rbac_repair.model.objects import BINDING_KINDS, Obj, Ref, dig, is_ours, our_labels, subjects_of
from rbac_repair.model.plan import Write
from rbac_repair.model.stored import clipped, moment_text, now
from rbac_repair.model.words import first_few

_SECONDS = 3.0


def record_ends(cluster: Cluster, done: Iterable[Write]) -> None:
    """The grants are gone either way, so a server that takes no Events fails nothing."""
    deleted = (write.before for write in done if write.before and write.ref.kind in BINDING_KINDS)
    bindings = (obj for obj in deleted if is_ours(obj, "grant") and not dig(obj, "metadata", "finalizers"))
    with cluster.transport.deadline(min(_SECONDS, cluster.transport.seconds_left)):
        for binding in bindings:
            with suppress(ClusterError):
                cluster.create(_event(binding, now()))


def _event(binding: Obj, moment: datetime) -> Obj:
    ref, grant_id, expired = Ref.of(binding), grant_id_of(binding), has_expired(binding, moment)
    message = f"Grant {grant_id} for {first_few(subjects_of(binding))} {'expired' if expired else 'was revoked'}."
    with suppress(InputError):
        record = read_grant(binding)
        asker = f" for {record.requester}" if record.requester else ""
        message += f" {record.granted_by} made it{asker} at {moment_text(record.granted_at)}. {record.reason}"
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {
            "name": f"{object_name(TIMER, grant_id)}.{secrets.token_hex(4)}",
            # The server keeps the Events of cluster-wide objects there.
            "namespace": ref.namespace or "default",
            "labels": our_labels("grant"),
        },
        "involvedObject": {
            "apiVersion": binding["apiVersion"],
            **ref._asdict(),
            "uid": dig(binding, "metadata", "uid"),
        },
        "type": "Normal",
        "reason": "GrantExpired" if expired else "GrantRevoked",
        "message": clipped(message.strip(), 1000),
        "source": {"component": "rbac-repair"},
        "firstTimestamp": moment_text(moment),
        "lastTimestamp": moment_text(moment),
        "count": 1,
    }
