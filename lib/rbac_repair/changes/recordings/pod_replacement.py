"""Replacing the pods that point at a relay, without taking a workload down."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from rbac_repair.changes.recordings.eviction import evict, read_budgets, why_not_evictable
from rbac_repair.changes.recordings.pure.injection import is_injected
from rbac_repair.changes.recordings.pure.session import Session
from rbac_repair.changes.recordings.pure.workloads import has_ended, is_alive, is_replaceable, name_of, workload_of
from rbac_repair.changes.writer import Writer
from rbac_repair.model.command import Text, joined, kubectl
from rbac_repair.model.errors import ApiError, ClusterError
from rbac_repair.model.objects import Obj, Ref, dig
from rbac_repair.model.pods import controller_of, is_ready
from rbac_repair.model.stored import now
from rbac_repair.model.words import first_few

_ROUND_SECONDS = 0.5
_SLOWEST_ROUND_SECONDS = 5.0


class Held(NamedTuple):
    """A workload's pods that cannot be evicted yet."""

    workload: Ref
    pods: list[str]
    why: str

    def __str__(self) -> str:
        return f"{self.workload} still has pods that point at the relay ({first_few(self.pods)}), because {self.why}."

    @property
    def way_on(self) -> Text:
        namespace = self.workload.namespace
        return joined(
            kubectl("See what holds them with: {}", "get", "poddisruptionbudgets,pods", "-n", namespace),
            kubectl("If the workload can spare one, run: {}", "delete", "pod", "-n", namespace, self.pods[0]),
        )


class Replacement:
    """A Ready pod is evicted only while its workload has all its pods Ready, and its budget allows it."""

    def __init__(self, writer: Writer, session: Session) -> None:
        self.held: list[Held] = []
        self.stranded: list[Obj] = []
        """Pods that are never evicted, because nothing is known to replace them."""
        self.fault: ClusterError | None = None
        """What kept the last round from looking."""
        self.is_recovering = False
        """Whether a workload lacks a Ready pod, so that waiting may help."""
        self._writer, self._session = writer, session
        self._has_looked = self._is_shutting_down = False
        self._controllers: dict[Ref, set[Ref]] = defaultdict(set)
        self._at_first: dict[Ref, int] = {}
        self._evicted: Counter[Ref] = Counter()

    @property
    def is_done(self) -> bool:
        return self._has_looked and not (self.held or self.fault)

    def rounds(self, *, until_stopped: bool = False) -> Iterator[float]:
        """Evict what may go, until nothing is left. Between rounds it yields the seconds since the last eviction.

        With `until_stopped` it also waits for evicted pods to shut down, since they may call the API server to do so.
        """
        cluster, since = self._writer.cluster, time.monotonic()
        end = since + cluster.seconds_left / 4
        while True:
            before = self._evicted.total()
            try:
                self._round()
            except ClusterError as error:
                self.fault = error
            if self._evicted.total() > before:
                since = time.monotonic()
            elif self.is_done and not (until_stopped and self._is_shutting_down):
                return
            if time.monotonic() >= end:
                return
            yield (stalled := time.monotonic() - since)
            time.sleep(min(_ROUND_SECONDS + stalled / 20, _SLOWEST_ROUND_SECONDS))

    def _round(self) -> None:
        namespace = self._session.namespace
        pods = self._writer.cluster.list("Pod", namespace)
        workloads: dict[Ref, list[Obj]] = defaultdict(list, {each: [] for each in self._at_first})
        for pod in filter(is_replaceable, filter(is_alive, pods)):
            workloads[workload_of(pod, namespace)].append(pod)
        relayed = list(filter(self._is_relayed, pods))
        self.stranded = [pod for pod in relayed if is_alive(pod) and not is_replaceable(pod)]
        self._is_shutting_down = any(map(_is_in_grace_period, relayed))
        self.is_recovering = False
        self.held = [held for workload, own in sorted(workloads.items()) if (held := self._advance(workload, own))]
        self._has_looked, self.fault = True, None

    def _advance(self, workload: Ref, pods: list[Obj]) -> Held | None:
        relayed = list(filter(self._is_relayed, pods))
        if not relayed and workload not in self._at_first:
            return None
        ready, wanted = sum(map(is_ready, pods)), self._wanted(workload, pods)
        self.is_recovering |= ready < wanted
        due = [pod for pod in relayed if not is_ready(pod)] or (relayed[:1] if ready >= wanted else [])
        why = f"only {ready} of its {wanted} pods are Ready" if ready < wanted else "they are evicted one at a time"
        at_first = self._at_first.setdefault(workload, len(relayed))
        # Otherwise a template that was copied from a recorded pod would have its pods evicted for ever.
        if self._evicted[workload] >= at_first + max(at_first, wanted):
            due, why = [], "its new pods point at the relay too"
        for pod in due:
            try:
                evict(self._writer, pod)
            except ApiError as error:
                budgets = read_budgets(self._writer.cluster, workload.namespace)
                why = why_not_evictable(pod, budgets) or f"the API server refuses ({str(error).rstrip('.')})"
            else:
                self._evicted[workload] += 1
                relayed.remove(pod)
        return Held(workload, sorted(map(name_of, relayed)), why) if relayed else None

    def _wanted(self, workload: Ref, pods: list[Obj]) -> int:
        """The controllers say so, so that a later run does not take a workload that is short of pods for whole."""
        owners = filter(None, map(controller_of, pods))
        self._controllers[workload] |= {Ref(each["kind"], workload.namespace, each["name"]) for each in owners}
        controllers = map(self._writer.cluster.get, self._controllers[workload])
        return sum(
            dig(each, "spec", "replicas") or dig(each, "status", "desiredNumberScheduled") or 0 for each in controllers
        )

    def _is_relayed(self, pod: Obj) -> bool:
        return is_injected(pod, self._session.config_map.name)


def _is_in_grace_period(pod: Obj) -> bool:
    deadline = dig(pod, "metadata", "deletionTimestamp")
    return bool(deadline) and not has_ended(pod) and now() < datetime.fromisoformat(deadline.replace("Z", "+00:00"))
