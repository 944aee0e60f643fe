"""Which grants have ended, and which will not end by themselves."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime

import msgspec

from rbac_repair.changes.grants.pure.record import TIMER, GrantRecord, grant_id_of, read_grant
from rbac_repair.model.codes import Code, Codes
from rbac_repair.model.command import Text, run
from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import BINDING_KINDS, Obj, Ref, dig
from rbac_repair.model.report import Finding
from rbac_repair.model.stored import LaterFormatError, moment_text

_SLACK_SECONDS = 60


def has_expired(obj: Obj, now: datetime) -> bool:
    """By the object's own record. One that cannot be read has not."""
    try:
        expires = read_grant(obj).expires
    except InputError:
        return False
    return expires is not None and expires <= now


def timer_fault(timer: Obj, record: GrantRecord) -> str:
    """Why the timer will not go off on time; empty if it will."""
    spec = timer.get("spec") or {}
    if spec.get("suspend"):
        return "is suspended"
    if spec.get("ttlSecondsAfterFinished") != 0:
        return "is not deleted when it ends"
    lifetime = (record.expires - record.granted_at).total_seconds() if record.expires else 0
    deadline = spec.get("activeDeadlineSeconds")
    return (
        "has a missing or extended activeDeadlineSeconds"
        if deadline is None or deadline > lifetime + _SLACK_SECONDS
        else ""
    )


def start_fault(timer: Obj, record: GrantRecord) -> str:
    """A Job's deadline counts from when the controller manager starts it. Empty if that was in time."""
    started = dig(timer, "status", "startTime")
    if not started:
        return "has not started, as when the controller manager is down"
    delay = msgspec.convert(started, datetime) - record.granted_at
    return f"started {delay} late, and will end as late" if delay.total_seconds() > _SLACK_SECONDS else ""


def grant_findings(objects: Iterable[Obj], timers: list[Obj] | None, now: datetime) -> Iterator[Finding]:
    """What is wrong with these objects of ours. `timers` is None where they could not be read.

    Only a cluster-wide grant can be an error, because any tenant can forge a grant in its own namespace.
    """
    by_uid = {dig(timer, "metadata", "uid"): timer for timer in timers or ()}
    bindings = [obj for obj in objects if obj["kind"] in BINDING_KINDS]
    for binding in bindings:
        ref = Ref.of(binding)
        try:
            record = read_grant(binding)
        except InputError as error:
            yield unreadable_finding(binding, error)
            continue
        if record.expires is None:
            continue
        due = moment_text(record.expires)
        if record.expires <= now:
            message = f"{ref} for {record.subject} should have ended at {due}."
            overdue = _finding(Codes.OVERDUE_GRANT, binding, message, run("revoke", expired=True))
            yield overdue if ref.namespace else replace(overdue, severity="error")
        if ref.namespace and timers is not None:
            owners = dig(binding, "metadata", "ownerReferences") or []
            # The garbage collector waits for every owner, so a second one keeps the binding too.
            timer = by_uid.get(owners[0].get("uid")) if len(owners) == 1 else None
            if timer is None:
                yield _finding(
                    Codes.ORPHANED_TIMER,
                    binding,
                    f"{ref} will not end at {due}: its timer Job is missing or is not its only owner.",
                )
            elif fault := timer_fault(timer, record) or start_fault(timer, record):
                yield _finding(Codes.SUSPENDED_TIMER, binding, f"The timer that ends {ref} at {due} {fault}.")

    bound = {(Ref.of(binding).namespace, grant_id_of(binding)) for binding in bindings}
    for timer in timers or ():
        if (Ref.of(timer).namespace, grant_id_of(timer)) not in bound:
            yield _finding(
                Codes.ORPHANED_TIMER, timer, f"{Ref.of(timer)} is the timer of a binding that no longer exists."
            )


def unreadable_finding(obj: Obj, error: InputError) -> Finding:
    if isinstance(error, LaterFormatError):
        return Finding(Codes.LATER_FORMAT, "warning", f"{error} It is left alone.", evidence="confirmed")
    damaged = _finding(Codes.DAMAGED_GRANT, obj, f"{error} Its expiry time is unknown.")
    # It has no timer either, so nothing will end it.
    return damaged if Ref.of(obj).namespace else replace(damaged, severity="error")


def removal_order(obj: Obj) -> tuple[bool, int]:
    """What no tenant can forge comes first; then bindings, their roles, and last the timer that would end both."""
    ref = Ref.of(obj)
    return bool(ref.namespace), 0 if ref.kind in BINDING_KINDS else 2 if ref.kind == TIMER else 1


def _finding(code: Code, obj: Obj, message: str, fix: Text = "") -> Finding:
    grant_id = grant_id_of(obj)
    fix = fix or run("revoke", grant_id)
    return Finding(code, "warning", message, fix, "confirmed", details={"grant": grant_id})
