"""What each object of a grant records, and the timer that ends it."""

from __future__ import annotations

import math

import msgspec

from rbac_repair.changes.grants.pure.requester import Requester
from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import PREFIX, Obj, Ref, annotations_of, dig, is_ours, our_labels
from rbac_repair.model.stored import Moment, read_record, record_text
from rbac_repair.model.user_input import parse_duration

VERSION = 1
ANNOTATION = "rbac-repair/grant"
TIMER = "Job"
_LONGEST_DAYS = 366


class GrantRecord(msgspec.Struct, frozen=True, kw_only=True):
    """Every object carries its own copy, and is never judged by another's: a tenant can forge one."""

    version: int = VERSION
    subject: str
    expires: Moment | None
    granted_at: Moment
    granted_by: str
    reason: str = ""
    request: str = ""
    """The ID of the request that was approved."""
    requester: Requester | None = None
    """The grant ends with this relation."""


def read_grant(obj: Obj) -> GrantRecord:
    return read_record(annotations_of(obj).get(ANNOTATION), GrantRecord, VERSION, str(Ref.of(obj)))


def is_approved_for_good(obj: Obj) -> bool:
    """Whether it comes from an approved request and has no end. Such a role lasts like one applied from YAML."""
    try:
        record = read_grant(obj)
    except InputError:
        return False
    return is_ours(obj, "grant") and bool(record.request) and not (record.expires or record.requester)


def object_name(kind: str, grant_id: str) -> str:
    return f"rbac-repair-grant-{grant_id}" if kind == TIMER else f"{PREFIX}grant:{grant_id}"


def grant_id_of(obj: Obj) -> str:
    ref = Ref.of(obj)
    return ref.name.removeprefix(object_name(ref.kind, ""))


def parse_ttl(value: str | float) -> int:
    """Whole seconds, which is what a timer counts."""
    seconds = math.ceil(parse_duration(value))
    if not 0 < seconds <= _LONGEST_DAYS * 86400:
        raise InputError(f"The ttl must be between 1 second and {_LONGEST_DAYS} days.")
    return seconds


def recorded(obj: Obj, record: GrantRecord, owner: Obj | None = None) -> Obj:
    """The object with its record, and with the timer whose end takes it along."""
    metadata = {**obj["metadata"], "annotations": {ANNOTATION: record_text(record)}}
    if owner:
        identity = {key: dig(owner, "metadata", key) for key in ("name", "uid")}
        metadata["ownerReferences"] = [{"apiVersion": "batch/v1", "kind": TIMER, **identity}]
    return {**obj, "metadata": metadata}


def make_timer(grant_id: str, namespace: str, seconds: int) -> Obj:
    """A Job that starts no pod, fails at its deadline and is then deleted with all that it owns."""
    # The pod never exists, but admission judges its template all the same.
    container = {
        "name": "never-runs",
        "image": "rbac-repair.invalid/never-runs:1",
        "resources": {"limits": {"cpu": "1m", "memory": "16Mi"}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    pod = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
    }
    return {
        "apiVersion": "batch/v1",
        "kind": TIMER,
        "metadata": {"name": object_name(TIMER, grant_id), "namespace": namespace, "labels": our_labels("grant")},
        "spec": {
            "parallelism": 0,
            "completions": 1,
            "activeDeadlineSeconds": seconds,
            "ttlSecondsAfterFinished": 0,
            "template": {"spec": pod},
        },
    }
