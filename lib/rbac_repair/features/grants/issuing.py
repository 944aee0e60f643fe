"""Putting an offer into the cluster: the steps that `grant` and `approve` share."""

from __future__ import annotations

import secrets
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import timedelta

from rbac_repair.access.live import Cluster
from rbac_repair.changes.gate import Gate
from rbac_repair.changes.grants.pure.expiry import start_fault, timer_fault
from rbac_repair.changes.grants.pure.offer import Offer
from rbac_repair.changes.grants.pure.record import GrantRecord, make_timer, recorded
from rbac_repair.changes.grants.pure.requester import Requester
from rbac_repair.changes.writer import RollBack, Writer, admission_finding, await_verdicts
from rbac_repair.features.grants.revoke import objects_of, remove
from rbac_repair.features.grants.upkeep import RECENT_MINUTES, recent_runner
from rbac_repair.kube.polling import polling
from rbac_repair.kube.reviews import who_am_i
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import joined, kubectl, run, suggest
from rbac_repair.model.errors import AdmissionError, ClusterError, InputError
from rbac_repair.model.objects import Obj, Ref
from rbac_repair.model.permission import Permission, expand, uncovered
from rbac_repair.model.plan import Write
from rbac_repair.model.redaction import shown
from rbac_repair.model.report import Finding, Report, stop
from rbac_repair.model.stored import clipped, moment_text, now
from rbac_repair.model.words import first_few, sentences
from rbac_repair.rbac.evaluation.policy import Policy

REASON_LENGTH = 1000
NOT_GRANTED = "Nothing was granted."
_CLEAN_UP_SECONDS = 30.0
_START_SECONDS = 10.0
_OVERRIDDEN_START_SECONDS = 1.5
_ENDERS = {
    "charm": "The charm ends it at its first hook after the expiry.",
    "timer": "The systemd timer ends it at its first run after the expiry.",
    "command": "It ends with the command or at the expiry, unless this process is killed.",
}


@dataclass(frozen=True, kw_only=True)
class Terms:
    seconds: int | None
    """None for a grant that does not end."""
    allow_risky: bool = False
    reason: str = ""
    request: str = ""
    requester: Requester | None = None
    ended_by: str = ""
    """What is known to end the grant if no timer Job does: the charm, the timer, or the command that holds it."""


@dataclass(frozen=True)
class Draft:
    """A grant for which everything has been read, and nothing written."""

    policy: Policy
    offer: Offer
    terms: Terms
    new_namespaces: tuple[Obj, ...] = ()
    """Those that a manifest defines and that its roles must live in."""


class _StoppedError(Exception):
    """The writes have brought a stop to light."""


def with_ender(cluster: Cluster, policy: Policy, terms: Terms) -> Terms:
    """The terms with what the cluster shows will end the grant, unless the caller knows already."""
    if terms.seconds is None or terms.ended_by:
        return terms
    return replace(terms, ended_by=recent_runner(cluster, policy.objects.values()))


def ending_findings(offers: Iterable[Offer], terms: Terms) -> list[Finding]:
    """No Job can own what is cluster-wide."""
    timerless = terms.seconds is not None and any("" in offer.scopes for offer in offers)
    return [_no_timer("A cluster-wide grant has no timer Job.", terms)] if timerless else []


def give(writer: Writer, draft: Draft, gate: Gate) -> Report:
    """Make the whole grant or none of it, whatever fault, signal or stop comes. Its one row holds the ID.

    The changes are the writer's to tell.
    """
    cluster, offer, dry_run = writer.cluster, draft.offer, writer.dry_run
    if not offer.scopes:
        return Report(dry_run=dry_run, summary=f"{offer.subject} already has this access, so nothing was granted.")
    _require_namespaces(cluster, draft)

    # A name that nobody can foresee is one under which no tenant can plant a role. The letter keeps Juju from
    # reading the ID as a number.
    grant_id = f"g{secrets.token_hex(6)}"
    record = _record(cluster, offer, draft.terms)
    findings: list[Finding] = []
    try:
        with writer.guard(withdrawal(grant_id)):
            for step in _steps(writer, draft, grant_id, record, gate):
                findings += step
                if not Report(findings=gate.decide(findings)).ok:
                    raise _StoppedError
    except _StoppedError:
        return Report(findings=tuple(findings), dry_run=dry_run, summary=NOT_GRANTED)
    except AdmissionError as error:
        return Report(findings=(admission_finding(error),), summary=NOT_GRANTED)

    expires = moment_text(record.expires) if record.expires else "never"
    access = [f"those of {offer.role}"] if offer.role else [str(each) for each in sorted(offer.permissions)]
    row = {"id": "" if dry_run else grant_id, "subject": str(offer.subject), "expires": expires, "permissions": access}
    if dry_run:
        return Report(findings=tuple(findings), rows=(row,), dry_run=True, summary="Nothing was granted yet.")
    to_end = suggest("To end it now, run: {}", "revoke", grant_id)
    return Report(findings=tuple(findings), rows=(row,), summary="Granted.", next_step=to_end)


def withdrawal(grant_id: str) -> RollBack:
    """Takes back whatever there is of a grant."""

    def steps(writer: Writer) -> None:
        if left := remove(writer, objects_of(writer.cluster, grant_id)):
            raise ClusterError(left[0].message)

    otherwise = joined(f"The grant {grant_id} may still be in force.", run("revoke", grant_id))
    return RollBack(steps, otherwise, _CLEAN_UP_SECONDS)


def caller_name(cluster: Cluster) -> str:
    caller = who_am_i(cluster)
    return (caller and caller.user) or "unknown"


def _record(cluster: Cluster, offer: Offer, terms: Terms) -> GrantRecord:
    granted_by, start = caller_name(cluster), now()
    return GrantRecord(
        subject=str(offer.subject),
        # `start` is rounded down, and a grant must not end early.
        expires=None if terms.seconds is None else start + timedelta(seconds=terms.seconds + 1),
        granted_at=start,
        granted_by=granted_by,
        reason=clipped(terms.reason, REASON_LENGTH),
        request=terms.request,
        requester=terms.requester,
    )


def _require_namespaces(cluster: Cluster, draft: Draft) -> None:
    coming = {Ref.of(obj).name for obj in draft.new_namespaces}
    for name in draft.offer.scopes:
        if name and name not in coming and cluster.get(Ref("Namespace", "", name)) is None:
            cause = f"The namespace {name} does not exist. Create it first."
            raise InputError(joined(cause, kubectl("Run: {}", "create", "namespace", name)))


def _steps(writer: Writer, draft: Draft, grant_id: str, record: GrantRecord, gate: Gate) -> Iterator[list[Finding]]:
    """Each step's findings. Timers come first, so that stopping at any write leaves nothing that does not end."""
    terms = draft.terms
    for namespace in draft.new_namespaces:
        _create(writer, namespace)
        message = f"{Ref.of(namespace)} from the manifests is created for the grant's role, and stays after it ends."
        yield [Finding(Codes.NAMESPACE_CREATED, "info", message)]

    timers = {
        scope: _create(writer, recorded(make_timer(grant_id, scope, terms.seconds), record))
        for scope in draft.offer.scopes
        if scope and terms.seconds
    }
    if not writer.dry_run:
        # A busy controller manager must not pass for a missing one, unless nothing depends on the answer.
        seconds = (
            0 if terms.ended_by else _OVERRIDDEN_START_SECONDS if gate.overrides(Codes.NO_TIMER) else _START_SECONDS
        )
        faults = _timer_faults(writer.cluster, timers.values(), record, seconds)
        yield [_no_timer(fault, terms) for fault in faults]

    objects = draft.offer.objects(grant_id)
    writer.apply(Write(None, recorded(obj, record, timers.get(Ref.of(obj).namespace))) for obj in objects)
    yield [] if writer.dry_run else _verify(writer.cluster, draft)


def _timer_faults(cluster: Cluster, timers: Iterable[Obj], record: GrantRecord, seconds: float) -> Iterator[str]:
    """A controller manager that runs starts a Job within moments. With no `seconds`, that is not looked at."""
    end = time.monotonic() + min(seconds, cluster.transport.seconds_left / 3)
    for created in timers:
        ref = Ref.of(created)
        # Servers before 1.21 drop a field that the timer needs, and a webhook may suspend Jobs.
        fault = timer_fault(created, record)
        for _ in polling(end - time.monotonic(), 0.05) if seconds and not fault else ():
            if not (fault := start_fault(timer, record) if (timer := cluster.get(ref)) else ""):
                break
        if fault:
            yield f"The timer Job in {ref.namespace} {fault}."


def _no_timer(cause: str, terms: Terms) -> Finding:
    if terms.ended_by:
        ender = _ENDERS.get(terms.ended_by, f"The next run of {shown(terms.ended_by)} after the expiry ends it.")
        return Finding(Codes.NO_TIMER, "info", f"{cause} {ender}")
    message = sentences(
        f"The access would outlast its ttl. {cause}",
        f"Neither the systemd timer nor the charm is known to have ended expired grants in the last {RECENT_MINUTES}"
        " minutes.",
        "It would last until someone revokes it.",
    )
    fix = "Enable rbac-repair.timer, use the charm's action, or give grant a command to hold the access for."
    return stop(Codes.NO_TIMER, message, fix)


def _create(writer: Writer, obj: Obj) -> Obj:
    return writer.apply([Write(None, obj)])[0].after or obj


def _verify(cluster: Cluster, draft: Draft) -> list[Finding]:
    """Wait until the server honours each binding, by asking for one thing that only it allows."""
    subject = draft.offer.subject
    fresh = uncovered(draft.offer.permissions, draft.policy.permissions(subject.user, subject.groups))
    role = draft.offer.role
    awaited = uncovered(fresh, expand(draft.policy.rules(role), draft.offer.namespace)) if role else set()
    samples = {each.namespace: each.request(subject) for each in sorted(fresh - awaited)}
    message = "With the grant in place, the API server still refuses to let"
    fix = "Look at the authorizers that come before RBAC."
    refused = await_verdicts(cluster, samples.values())
    findings = [
        stop(Codes.UNVERIFIED, f"{message} {subject} {Permission.of(each)}.", fix, evidence="confirmed", request=each)
        for each in refused
    ]
    if awaited:
        message = f"{subject} cannot {first_few(sorted(awaited))} until the controller manager has aggregated {role}."
        findings.append(Finding(Codes.UNVERIFIED, "warning", message))
    return findings
