"""Point a namespace's new pods at a relay for a while, and work out the least role for each service account."""

from __future__ import annotations

import math
import secrets
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from rbac_repair.access.cluster_name import names_its_cluster
from rbac_repair.access.live import Cluster
from rbac_repair.access.recorded_tables import recorded_defaults
from rbac_repair.changes.gate import Confirm, Despite, Gate
from rbac_repair.changes.recordings.leftovers import (
    READY_SECONDS,
    Clearing,
    clear,
    clearing_findings,
    planned_clearing,
    state_of,
)
from rbac_repair.changes.recordings.pure.injection import OPT_OUT, ROOT_CA
from rbac_repair.changes.recordings.pure.session import (
    NAME_LABEL,
    PURPOSE,
    Session,
    Terms,
    objects_of,
    sessions_in,
    terms_of,
)
from rbac_repair.changes.requests.filing import file_asks
from rbac_repair.changes.writer import Writer
from rbac_repair.features.record.address import listen_on, parse_address
from rbac_repair.features.record.hazards import hazards
from rbac_repair.features.record.pure.admission import Webhook
from rbac_repair.features.record.pure.losses import with_refusals_expected
from rbac_repair.features.record.pure.relayed_requests import RelayedRequests
from rbac_repair.features.record.relay import Relay, bare_transport
from rbac_repair.features.record.throwaway_tls import throwaway_tls
from rbac_repair.features.record.unrecorded import unrecorded
from rbac_repair.files.signals import interruptible, uninterrupted
from rbac_repair.kube.polling import polling
from rbac_repair.kube.probes import server_version
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import Speller, joined, kubectl, spelled, suggest
from rbac_repair.model.component import DNS_LABEL
from rbac_repair.model.errors import ApiError, ClusterError, InputError, UnreachableError
from rbac_repair.model.objects import HOME, Obj, Ref, dig, labels_of, our_selector
from rbac_repair.model.plan import Write
from rbac_repair.model.redaction import quoted
from rbac_repair.model.report import Change, Finding, Progress, Report, no_progress, stop
from rbac_repair.model.settings import Settings
from rbac_repair.model.stored import moment_text, now
from rbac_repair.model.subject import Subject, parse_subjects
from rbac_repair.model.user_input import parse_duration
from rbac_repair.model.words import plural
from rbac_repair.rbac.evaluation.effects import change_of

_LONGEST_SECONDS = 7 * 86400
_FIRST_CALL_SECONDS = 15.0
_QUIET_SECONDS = 10.0
"""How long the end may be stuck before it says why, and lets a signal give up."""


@names_its_cluster
def record_pods(
    cluster: Cluster,
    namespace: str,
    duration: str | float,
    *,
    listen: str = "",
    namespaces: str | Sequence[str] = "",
    allow_risky: bool = False,
    exact: bool = False,
    new_namespaces: str | Iterable[str] = (),
    file_requests: bool = False,
    despite: Despite = (),
    confirm: Confirm | None = None,
    progress: Progress = no_progress,
    spell: Speller = str,
) -> Report:
    """A signal ends the recording early. With a `duration` of 0 it only clears what killed recordings left."""
    if (seconds := parse_duration(duration)) > _LONGEST_SECONDS:
        raise InputError("A recording lasts 7 days at most. For longer, read the audit log.")
    if not DNS_LABEL.fullmatch(namespace):
        raise InputError(f"{quoted(namespace)} is not a namespace's name.")
    if namespace in (HOME, *Settings.parse(namespaces=namespaces).namespaces):
        raise InputError(
            f"{namespace} is a trusted namespace, whose pods must not depend on a relay. Use audit for it."
        )
    makers = parse_subjects(new_namespaces)
    gate, writer = Gate(despite), Writer(cluster, progress=_never_failing(progress))
    if not seconds:
        return _only_clear(writer, gate, _stale_sessions(cluster, namespace), confirm)

    (address, port), bare = parse_address(listen), bare_transport(cluster)
    authorities, stale = _authorities(cluster, namespace), _stale_sessions(cluster, namespace)
    defaults = recorded_defaults(server_version(cluster)).policy
    # Before listening, or a killed recording on the same port would look alive.
    plan = _clearing_plan(cluster, stale)
    session = Session(namespace, secrets.token_hex(4))

    def write() -> Report:
        cleared = [finding for each in stale for finding in clear(writer, each, gate)]
        terms = terms_of(str(address), port, now() + timedelta(seconds=seconds))
        webhook = Webhook(session, terms, may_strand=gate.overrides(Codes.NOT_REPLACED))
        relay = Relay(cluster, bare, namespace, webhook)
        tls, certificate = throwaway_tls(terms.address)
        objects = objects_of(session, terms, webhook.path, certificate, authorities)
        with relay.serving(listener, tls):
            ended = _run(writer, gate, session, terms, webhook, objects, seconds, spell)

        injected = (Subject("ServiceAccount", name, namespace) for name, _ in webhook.injected)
        report = relay.relayed.report(defaults, injected, makers, allow_risky=allow_risky, exact=exact)
        findings = (*ended, *cleared, *report.findings, *unrecorded(cluster, namespace, webhook, relay.relayed.calls))
        findings = with_refusals_expected(findings) if file_requests else findings
        report = replace(report, findings=findings, changes=writer.changes)
        return report.followed_by(_file(cluster, relay.relayed, exact)) if file_requests else report

    with listen_on(address, port) as listener:
        port = listener.getsockname()[1]
        recording = Report(
            findings=tuple(hazards(cluster, session, address, port)),
            changes=tuple(Change("create", *ref) for ref in (session.anchor, session.config_map, session.webhook)),
            summary=f"Would record the new pods of namespace {namespace}.",
        )
        return gate.carry_out(plan.followed_by(recording), write, dry_run=False, confirm=confirm)


def _only_clear(writer: Writer, gate: Gate, stale: list[Session], confirm: Confirm | None) -> Report:
    def write() -> Report:
        findings = tuple(finding for each in stale for finding in clear(writer, each, gate))
        return Report(findings=findings, changes=writer.changes, summary=f"{plural(len(writer.done), 'change')} made.")

    return gate.carry_out(_clearing_plan(writer.cluster, stale), write, dry_run=False, confirm=confirm)


def _run(
    writer: Writer,
    gate: Gate,
    session: Session,
    terms: Terms,
    webhook: Webhook,
    objects: list[Obj],
    seconds: float,
    spell: Speller,
) -> list[Finding]:
    findings: list[Finding] = []
    clearing, is_stuck = Clearing(writer, session), True
    try:
        with suppress(KeyboardInterrupt), interruptible():
            try:
                # A write that a signal cut short could land after we have looked for it.
                with uninterrupted():
                    writer.apply(Write(None, obj) for obj in objects)
                findings += _await_first_call(writer.cluster, session, terms, webhook)
                started = f"Recording at {terms.place} until {moment_text(terms.until)}, or Ctrl-C."
                template = "Only new pods are recorded, so restart the workloads now, as with: {}"
                restart = kubectl(template, "rollout", "restart", "deployment", "-n", session.namespace)
                writer.progress(spelled(joined(started, restart), spell))
                time.sleep(seconds)
            finally:
                with suppress(KeyboardInterrupt), uninterrupted():
                    webhook.is_closing = True
                    # A pod that has just been admitted takes a moment to be stored.
                    time.sleep(0.5)
                    clearing.begin()
                    is_stuck = _replace_pods(clearing, _QUIET_SECONDS)
        if is_stuck and webhook.injected:
            _keep_relaying(writer, clearing, READY_SECONDS if gate.overrides(Codes.NOT_REPLACED) else math.inf, spell)
    finally:
        with suppress(KeyboardInterrupt), interruptible(), uninterrupted():
            findings += clearing.finish(gate)
    if not clearing.had_webhook:
        message = f"The roles may lack calls, because someone deleted {session.webhook} during the recording."
        findings.append(stop(Codes.INCOMPLETE, message, "Record again."))
    return findings


def _replace_pods(clearing: Clearing, patience: float) -> bool:
    """Whether it got stuck for longer than `patience` seconds."""
    return any(stalled >= patience for stalled in clearing.pods.rounds(until_stopped=True))


def _keep_relaying(writer: Writer, clearing: Clearing, patience: float, spell: Speller) -> None:
    """Ending now would cut pods off, and deleting them would take a workload down. Waiting does neither."""
    with suppress(KeyboardInterrupt), interruptible():
        for held in clearing.pods.held:
            writer.progress(spelled(joined(str(held), held.way_on), spell))
        if clearing.pods.fault:
            writer.progress(clearing.pods.fault.spelled(spell))
        writer.progress(
            "The relay stays until its last pod has gone. Ctrl-C gives up, and cuts those pods off from the API server."
        )
        _replace_pods(clearing, patience)


def _await_first_call(cluster: Cluster, session: Session, terms: Terms, webhook: Webhook) -> list[Finding]:
    """The server ignores a webhook that it cannot reach, so a dry run of a pod shows whether it can."""
    metadata = {"generateName": "rbac-repair-probe-", "namespace": session.namespace, "labels": {OPT_OUT: "false"}}
    pod: Obj = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}
    pod["spec"] = {"containers": [{"name": "probe", "image": "probe"}]}
    for _ in polling(_FIRST_CALL_SECONDS, 0.2):
        refusal = None
        try:
            cluster.create(pod, dry_run=True)
        except ApiError as error:
            refusal = error
        if webhook.was_called:
            return []
    if refusal:
        message = f"It is not known whether the API server reaches the webhook. A trial pod was refused. {refusal}"
        return [Finding(Codes.INCOMPLETE, "warning", message)]
    template = f"The API server does not reach the webhook at {terms.place}. Open that port, or change {{}}."
    raise UnreachableError(suggest(template, listen=True))


def _stale_sessions(cluster: Cluster, namespace: str) -> list[Session]:
    """All that were killed, and those of this namespace that may have been."""
    stale = []
    for session in sessions_in(cluster.list("ClusterRole", labels=our_selector(PURPOSE))):
        state, is_here = state_of(session), session.namespace == namespace
        if state == "running" and is_here:
            raise InputError(f"Namespace {namespace} is being recorded from this machine already. End that first.")
        if state == "killed" or is_here:
            stale.append(session)
    return stale


def _authorities(cluster: Cluster, namespace: str) -> str:
    """Those that the namespace's pods trust today."""
    if not (found := cluster.get(Ref("Namespace", "", namespace))):
        raise InputError(f"There is no namespace {namespace}.")
    if labels_of(found).get(NAME_LABEL) != namespace:
        raise InputError("Recording pods needs Kubernetes 1.21 or later, where a webhook can name one namespace.")
    return str(dig(cluster.get(Ref("ConfigMap", namespace, ROOT_CA)), "data", "ca.crt") or "")


def _clearing_plan(cluster: Cluster, stale: list[Session]) -> Report:
    return Report(
        findings=tuple(finding for each in stale for finding in clearing_findings(cluster, each)),
        changes=tuple(change_of(write) for each in stale for write in planned_clearing(cluster, each)),
        summary="Would clear what recordings have left." if stale else "",
    )


def _file(cluster: Cluster, relayed: RelayedRequests, exact: bool) -> Report:
    try:
        return file_asks(cluster, relayed.refused(), exact=exact)
    except ClusterError as error:
        return Report(findings=(Finding(Codes.NOT_FILED, "error", f"The requests were not filed. {error}"),))


def _never_failing(progress: Progress) -> Progress:
    """After a hang-up there is no terminal to write to, and the pods must still be replaced."""

    def tell(line: str) -> None:
        with suppress(OSError):
            progress(line)

    return tell
