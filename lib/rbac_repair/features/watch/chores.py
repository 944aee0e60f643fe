"""Work that is done again and again beside the counting. One chore that fails stops no other."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from rbac_repair.access.live import Cluster
from rbac_repair.model.codes import Codes
from rbac_repair.model.errors import Error
from rbac_repair.model.report import Finding, Progress, Report

Connect = Callable[[float], Cluster]
"""Opens the cluster for so many seconds. Each chore has its own connection, so renewed credentials are taken up."""

_SECONDS = 240.0
_RETRY_SECONDS = 5.0
_LONGEST_RETRY = 60.0
_MOST_LINES = 20


@dataclass
class Chore:
    failure: str
    """A sentence for when it fails."""
    job: Callable[[Cluster], Report]
    every: float
    """The least seconds between two runs."""
    is_wanted: Callable[[], bool] = lambda: True

    def __post_init__(self) -> None:
        self._due, self._failures = 0.0, 0
        self._said: set[str] = set()

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due and self.is_wanted()

    def run(self, connect: Connect, log: Progress) -> Report:
        start = time.monotonic()
        try:
            with connect(_SECONDS) as cluster:
                report, self._failures = self.job(cluster), 0
        except Exception as error:
            # Tenants write much of what chores read, and must not be able to end the watcher.
            cause = error if isinstance(error, Error) else f"It met an unexpected {type(error).__name__}."
            report = Report(findings=(Finding(Codes.UNREAD, "error", f"{self.failure} {cause}"),))
            self._failures += 1
        end = time.monotonic()
        # Resting as long as it worked leaves half of the time to counting, however large the cluster is.
        self._due = end + (min(_RETRY_SECONDS * self._failures, _LONGEST_RETRY) or max(self.every, end - start))
        self._tell(report, log)
        return report

    def _tell(self, report: Report, log: Progress) -> None:
        """A fault that lasts is told once."""
        faults = [f"{each.message} {each.fix}".strip() for each in report.findings if each.severity != "info"]
        lines = [
            *(f"{each.as_done()}." for each in report.changes),
            *(each for each in faults if each not in self._said),
        ]
        for line in lines[:_MOST_LINES]:
            log(line)
        self._said = set(faults)


def run_once(chores: Iterable[Chore], connect: Connect, log: Progress) -> list[Report]:
    return [chore.run(connect, log) for chore in chores if chore.is_wanted()]


def run_until(stop: threading.Event, chores: Sequence[Chore], connect: Connect, log: Progress) -> None:
    while not stop.is_set():
        for chore in chores:
            if chore.is_due and not stop.is_set():
                with suppress(OSError):  # Nobody may be reading the log any more.
                    chore.run(connect, log)
        stop.wait(0.2)
