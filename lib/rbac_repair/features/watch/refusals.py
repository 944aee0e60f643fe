"""What becomes of the refusals that the watcher sees: given back under probation, or filed for a person."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Mapping

from rbac_repair.access.live import Cluster
from rbac_repair.changes.probation.giving_back import give_back
from rbac_repair.changes.requests.filing import file_asks
from rbac_repair.changes.requests.pure.queue import tenant_of
from rbac_repair.changes.requests.pure.record import Ask
from rbac_repair.model.permission import Permission
from rbac_repair.model.report import Report
from rbac_repair.model.subject import Subject
from rbac_repair.proposals.proposer import need_of
from rbac_repair.usage.pure.event import AuditEvent

_PER_SUBJECT = 500
_PER_TENANT = 2000
_OVERALL = 50_000
_JUDGED_AGAIN_AFTER = 20.0


class Refusals:
    """Filled by one thread and worked off by others. What could not be dealt with is kept for the next try."""

    def __init__(self, name: str, *, gives_back: bool, files: bool) -> None:
        self.gives_back, self.files = gives_back, files
        self.is_guarding = False
        """Whether the server has confirmed that this watcher may give back."""
        self._reason = f"refused in the audit log of {name}"
        self._lock = threading.Lock()
        self._to_give: Counter[AuditEvent] = Counter()
        self._to_file: Counter[AuditEvent] = Counter()
        self._judged: dict[AuditEvent, float] = {}

    @property
    def any_to_give(self) -> bool:
        return bool(self._to_give)

    @property
    def any_to_file(self) -> bool:
        return bool(self._to_file)

    def add(self, refused: Mapping[AuditEvent, int]) -> None:
        """A client that tries again and again does not have the policy read each time."""
        since = time.monotonic() - _JUDGED_AGAIN_AFTER
        with self._lock:
            for event, times in refused.items():
                is_new = self.gives_back and self._judged.get(event, since) <= since
                waiting = self._to_give if is_new else self._to_file
                if (is_new or self.files) and (event in waiting or len(waiting) < _OVERALL):
                    waiting[event] += times

    def give_back(self, cluster: Cluster) -> Report:
        with self._lock:
            taken = Counter(self._to_give)
        report, moment = give_back(cluster, taken), time.monotonic()
        with self._lock:
            self._to_give -= taken
            recent = {event: at for event, at in self._judged.items() if at > moment - _JUDGED_AGAIN_AFTER}
            self._judged = recent | dict.fromkeys(taken, moment)
        self.add(taken)
        return report

    def file(self, cluster: Cluster) -> Report:
        with self._lock:
            taken = Counter(self._to_file)
        report = file_asks(cluster, self._fair_asks(taken))
        if report.ok:
            with self._lock:
                self._to_file -= taken
        return report

    def _fair_asks(self, refused: Mapping[AuditEvent, int]) -> list[Ask]:
        """No subject or tenant gets enough to push out the others."""
        asks: dict[tuple[Subject, Permission], Ask] = {}
        per_subject, per_tenant = Counter[Subject](), Counter[Subject]()
        for event, times in refused.items():
            need = need_of(event.request, self._reason)
            subject, tenant = need.subject, tenant_of(need.subject)
            if known := asks.get(need[:2]):
                asks[need[:2]] = known._replace(times=known.times + times)
            elif per_subject[subject] < _PER_SUBJECT and per_tenant[tenant] < _PER_TENANT:
                asks[need[:2]] = Ask(need, event.request.groups, times)
                per_subject[subject] += 1
                per_tenant[tenant] += 1
        return list(asks.values())
