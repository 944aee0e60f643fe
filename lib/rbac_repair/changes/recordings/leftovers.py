"""Finding and clearing what a recording keeps in the cluster."""

from __future__ import annotations

import errno
import ipaddress
import socket
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Literal

from rbac_repair.access.live import Cluster
from rbac_repair.changes.gate import Gate
from rbac_repair.changes.recordings.eviction import read_budgets, why_not_evictable
from rbac_repair.changes.recordings.pod_replacement import Replacement
from rbac_repair.changes.recordings.pure.injection import is_injected
from rbac_repair.changes.recordings.pure.session import PURPOSE, Session, sessions_in
from rbac_repair.changes.recordings.pure.workloads import is_alive, is_replaceable, name_of, workload_of
from rbac_repair.changes.writer import Writer, converge
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import Text, joined, kubectl, suggest
from rbac_repair.model.errors import ClusterError
from rbac_repair.model.objects import Obj, Ref, labels_of, our_labels
from rbac_repair.model.plan import Write
from rbac_repair.model.report import Finding, stop
from rbac_repair.model.stored import moment_text, now
from rbac_repair.model.words import first_few

_CLEANING_UP = timedelta(minutes=5)
READY_SECONDS = 120.0
"""How long a replacement may take to become Ready."""
_BUDGET_SECONDS = 5.0
"""How long a budget may take to allow the next eviction once every pod is Ready."""


def state_of(session: Session) -> Literal["running", "killed", "unknown"]:
    """Nothing is sent. On the relay's own machine its port is taken or free; elsewhere only the clock tells."""
    if session.terms is None:
        return "unknown"
    if now() - _CLEANING_UP > session.terms.until:
        return "killed"
    try:
        address = ipaddress.ip_address(session.terms.address)
        family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
        with socket.socket(family) as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            trial.bind((session.terms.address, session.terms.port))
        # With ip_nonlocal_bind, as beside keepalived, any address can be bound. Only our own is routed from itself.
        with socket.socket(family, socket.SOCK_DGRAM) as route:
            route.connect((session.terms.address, session.terms.port))
            is_ours = address.is_loopback or ipaddress.ip_address(route.getsockname()[0]) == address
    except (OSError, ValueError, OverflowError) as error:
        return "running" if getattr(error, "errno", None) == errno.EADDRINUSE else "unknown"
    return "killed" if is_ours else "unknown"


def check_recordings(rbac_objects: Iterable[Obj]) -> Iterator[Finding]:
    for session in sessions_in(rbac_objects):
        state, details = state_of(session), {"namespace": session.namespace}
        left = f"{session.webhook}, {session.config_map} and the pods that mount it"
        if state == "killed":
            message = (
                f"A recording of namespace {session.namespace} was killed, so the pods that it pointed at its relay"
                f" cannot reach the API server. It may have left {left}."
            )
            yield Finding(Codes.RECORDING_LEFT, "error", message, how_to_clear(session), details=details)
            continue
        terms = f" at {session.terms.place} until {moment_text(session.terms.until)}" if session.terms else ""
        message = f"New pods in namespace {session.namespace} depend on the relay of a recording{terms}."
        if state == "running":
            yield Finding(Codes.RECORDING, "info", message, details=details)
        else:
            message += f" If that was killed, they cannot reach the API server, and it has left {left}."
            fix = suggest(
                "If so, clear it with: {}", "record", namespace=session.namespace, for_="0", despite=Codes.RECORDING
            )
            yield Finding(Codes.RECORDING_LEFT, "warning", message, fix, details=details)


def how_to_clear(session: Session) -> Text:
    command = suggest("Clear it with: {}", "record", namespace=session.namespace, for_="0")
    return joined("The next record clears it, and so does uninstall.", command)


def planned_clearing(cluster: Cluster, session: Session) -> list[Write]:
    webhook, *rest = (_ours(cluster, ref) for ref in (session.webhook, session.config_map, session.anchor))
    pods = filter(is_replaceable, _injected(cluster, session))
    return [Write(obj, None) for obj in (webhook, *pods, *rest) if obj]


def clearing_findings(cluster: Cluster, session: Session) -> Iterator[Finding]:
    """What belongs in the plan beside `planned_clearing`."""
    namespace = session.namespace
    if state_of(session) != "killed":
        message = f"A recording of namespace {namespace} may still be running, and this would end it."
        yield stop(Codes.RECORDING, message, "End it where it runs, or wait until its time is up.")
    if not (pods := _injected(cluster, session)):
        return
    # These are cut off already, and stopping for them would keep the other pods cut off too.
    budgets = read_budgets(cluster, namespace)
    reasons = {
        workload_of(pod, namespace): why_not_evictable(pod, budgets)
        if is_replaceable(pod)
        else "nothing is known to replace them"
        for pod in pods
    }
    for workload, why in sorted(reasons.items()):
        if why:
            yield Finding(Codes.NOT_REPLACED, "warning", f"The pods of {workload} will not be evicted, because {why}.")


def clear(writer: Writer, session: Session, gate: Gate | None = None) -> list[Finding]:
    """Clear a recording whose relay has gone. `gate` says whether pods that nothing replaces may be forgotten."""
    clearing = Clearing(writer, session)
    clearing.begin()
    for stalled in clearing.pods.rounds():
        if stalled >= (READY_SECONDS if clearing.pods.is_recovering and not clearing.pods.fault else _BUDGET_SECONDS):
            break
    return clearing.finish(gate or Gate())


class Clearing:
    """The webhook goes first, so that replacements start as usual. Then `pods` are replaced, and the rest goes."""

    def __init__(self, writer: Writer, session: Session) -> None:
        self.pods = Replacement(writer, session)
        self.had_webhook = True
        self._writer, self._session = writer, session

    def begin(self) -> None:
        # The pods matter most, and `finish` tries this again.
        with suppress(ClusterError):
            self.had_webhook = _ours(self._writer.cluster, self._session.webhook) is not None
            _delete_ours(self._writer, self._session.webhook)

    def finish(self, gate: Gate) -> list[Finding]:
        """While a pod points at the relay it needs the ConfigMap, and the anchor stays for `check` and the next run."""
        session, pods, fault = self._session, self.pods, self.pods.fault
        is_over = pods.is_done and (not pods.stranded or gate.overrides(Codes.NOT_REPLACED))
        try:
            for ref in (session.webhook, session.config_map, session.anchor) if is_over else (session.webhook,):
                _delete_ours(self._writer, ref)
        except ClusterError as error:
            fault = fault or error
        findings = list(self._left_pods())
        if fault:
            message = f"The recording of namespace {session.namespace} was not cleared away. {fault}"
            findings.append(Finding(Codes.RECORDING_LEFT, "error", message, how_to_clear(session), "confirmed"))
        return findings

    def _left_pods(self) -> Iterator[Finding]:
        namespace = self._session.namespace
        again = suggest("To go on afterwards, run: {}", "record", namespace=namespace, for_="0")
        for held in self.pods.held:
            message, details = f"{held} They cannot reach the API server.", {"namespace": namespace, "pods": held.pods}
            yield Finding(
                Codes.RECORDING_LEFT, "error", message, joined(held.way_on, again), "confirmed", details=details
            )
        if names := sorted(map(name_of, self.pods.stranded)):
            message = (
                f"These pods in namespace {namespace} cannot reach the API server, and were not evicted because they"
                f" belong to a Job or nothing is known to replace them: {first_few(names, 20)}."
            )
            fix = kubectl("Let them end, or create them again after: {}", "delete", "pod", "-n", namespace, *names)
            details = {"namespace": namespace, "pods": names}
            yield stop(Codes.NOT_REPLACED, message, joined(fix, again), evidence="confirmed", details=details)


def _delete_ours(writer: Writer, ref: Ref) -> None:
    converge(lambda: writer.apply([Write(obj, None)] if (obj := _ours(writer.cluster, ref)) else []))


def _ours(cluster: Cluster, ref: Ref) -> Obj | None:
    obj = cluster.get(ref)
    return obj if obj and our_labels(PURPOSE).items() <= labels_of(obj).items() else None


def _injected(cluster: Cluster, session: Session) -> list[Obj]:
    pods = cluster.list("Pod", session.namespace)
    return [pod for pod in pods if is_alive(pod) and is_injected(pod, session.config_map.name)]
