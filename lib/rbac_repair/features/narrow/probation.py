"""The part that `narrow` has in probations: it begins them, and gives back where no watcher has."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from rbac_repair.access.live import Cluster
from rbac_repair.changes.probation import store
from rbac_repair.changes.probation.giving_back import give_back
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import joined, suggest
from rbac_repair.model.objects import Obj, Ref
from rbac_repair.model.report import Finding, Report
from rbac_repair.model.span import duration_text
from rbac_repair.model.words import first_few
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.usage.cluster_record import read_watchers
from rbac_repair.usage.reader import UsageRecord

PROBATION = "14d"


@dataclass
class Probation:
    cluster: Cluster
    policy: Policy
    seconds: float
    log: UsageRecord | None
    earlier: Collection[Ref] | None
    """The removed bindings to give back for, or None for all."""

    def begin(self, bindings: Sequence[Obj], backup: str) -> None:
        store.begin(self.cluster, bindings, self.policy, seconds=self.seconds, backup=backup)

    def end(self, refs: Collection[Ref]) -> None:
        store.end(self.cluster, refs)

    @cached_property
    def owed(self) -> Report:
        """The plan for the refusals in the log. It has no summary if there is nothing to say."""
        return self._give_back(dry_run=True)

    @property
    def owes(self) -> bool:
        return bool(self.owed.changes or self.owed.findings)

    def give_back(self) -> Report:
        return self._give_back(dry_run=False) if self.owes else Report()

    @cached_property
    def notes(self) -> list[Finding]:
        if not self.seconds:
            return []
        start, details = f"Probation lasts {duration_text(self.seconds)}", {"seconds": self.seconds}
        if guards := [each.name for each in read_watchers(self.cluster) if each.is_running and each.guards]:
            message = f"{start}. The watcher on {first_few(guards)} gives back what is refused, unless it is risky."
            return [Finding(Codes.PROBATION, "info", message, details={**details, "watchers": guards})]
        message = f"{start}, but no watcher is there to give back what is refused."
        again = "When a client is refused, run this again on a newer log."
        fix = joined(again, suggest("Or start a watcher. See: {}", "watch", help=True))
        return [Finding(Codes.PROBATION, "warning", message, fix, details={**details, "watchers": []})]

    def _give_back(self, *, dry_run: bool) -> Report:
        if self.log is None or not (self.earlier is None or self.earlier):
            return Report()
        refused = {event: count for event, count in self.log.events.items() if event.outcome == "denied"}
        report = give_back(self.cluster, refused, only=self.earlier, dry_run=dry_run)
        return replace(report, rows=()) if report.changes or report.findings else Report()
