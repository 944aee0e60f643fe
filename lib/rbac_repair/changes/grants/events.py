"""The Kubernetes Event that a grant leaves when it is ended."""

from __future__ import annotations

import secrets
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

from rbac_repair.access.live import Cluster
from rbac_repair.changes.events import event_about, leave_events
from rbac_repair.changes.grants.pure.expiry import has_expired
from rbac_repair.changes.grants.pure.record import TIMER, grant_id_of, object_name, read_grant
from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import BINDING_KINDS, Obj, dig, is_ours, subjects_of
from rbac_repair.model.plan import Write
from rbac_repair.model.stored import moment_text, now
from rbac_repair.model.words import first_few


def record_ends(cluster: Cluster, done: Iterable[Write]) -> None:
    deleted = (write.before for write in done if write.before and write.ref.kind in BINDING_KINDS)
    bindings = (obj for obj in deleted if is_ours(obj, "grant") and not dig(obj, "metadata", "finalizers"))
    leave_events(cluster, (_event(binding, now()) for binding in bindings))


def _event(binding: Obj, moment: datetime) -> Obj:
    grant_id, expired = grant_id_of(binding), has_expired(binding, moment)
    message = f"Grant {grant_id} for {first_few(subjects_of(binding))} {'expired' if expired else 'was revoked'}."
    with suppress(InputError):
        record = read_grant(binding)
        asker = f" for {record.requester}" if record.requester else ""
        message += f" {record.granted_by} made it{asker} at {moment_text(record.granted_at)}. {record.reason}"
    name = f"{object_name(TIMER, grant_id)}.{secrets.token_hex(4)}"
    return event_about(binding, name, "grant", "Normal", "GrantExpired" if expired else "GrantRevoked", message)
