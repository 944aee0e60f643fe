"""Events, logs and webhooks: reads that fail whenever the cluster is unwell, and so never raise."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

from rbac_repair.kube.gateway import Gateway, collection_path, object_path
from rbac_repair.kube.replies import failure
from rbac_repair.kube.webhooks import Webhook, read_webhooks
from rbac_repair.model.errors import ClusterError
from rbac_repair.model.objects import Obj, Ref, dig

T = TypeVar("T")

_ALL_SECONDS = 12.0
_ONE_SECONDS = 3.0
_RESERVE_SECONDS = 2.0
_MOST_EVENTS = 100
_LOG_TAIL = {"tailLines": 60, "limitBytes": 128 << 10}


class PodDiagnostics:
    """All its reads share one short time limit, within the connection's own."""

    def __init__(self, cluster: Gateway) -> None:
        self._cluster = cluster
        self._end = time.monotonic() + min(_ALL_SECONDS, cluster.transport.seconds_left - _RESERVE_SECONDS)
        self.unread: dict[str, str] = {}
        """For each sort of thing that could not be read, the first reason."""

    def warnings_about(self, obj: Obj) -> list[Obj]:
        path = collection_path("Event", Ref.of(obj).namespace)
        fields = f"involvedObject.uid={dig(obj, 'metadata', 'uid')},type=Warning"
        page = self.attempt("events", lambda: self._cluster.read(path, fieldSelector=fields, limit=_MOST_EVENTS))
        return dig(page, "items") or []

    def log_tail(self, pod: Obj, container: str) -> str:
        """For a container that waits to be restarted, that of its last run."""

        def read() -> str:
            query = {"container": container, **_LOG_TAIL}
            reply = self._cluster.transport.send("GET", f"{object_path(Ref.of(pod))}/log", query=query, retry=False)
            if reply.status != 200:
                raise failure(reply, f"read the log of {Ref.of(pod)}")
            return reply.body.decode(errors="replace")

        return self.attempt("logs", read) or ""

    @cached_property
    def webhooks(self) -> list[Webhook]:
        return self.attempt("webhooks", lambda: read_webhooks(self._cluster)) or []

    def attempt(self, what: str, read: Callable[[], T]) -> T | None:
        left = self._end - time.monotonic()
        # Kubelets that cannot be reached must leave time for the other reads.
        if left <= 0 or (what == "logs" and what in self.unread and left < _ALL_SECONDS / 2):
            self.unread.setdefault(what, "There was no time left.")
            return None
        try:
            with self._cluster.transport.deadline(min(left, _ONE_SECONDS)):
                return read()
        except ClusterError as error:
            self.unread.setdefault(what, str(error))
            return None
