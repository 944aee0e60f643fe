"""What stands against taking a run back, and the command that does so."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rbac_repair.changes.backups.pure.undo_plan import unsafe_access
from rbac_repair.diagnosis.observe import Observation
from rbac_repair.diagnosis.pure.losses import admin_lock_outs, component_losses, describe_losses
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import Text, suggest
from rbac_repair.model.plan import Write
from rbac_repair.model.report import Finding, stop
from rbac_repair.model.words import first_clauses, first_few
from rbac_repair.rbac.defaults.damage import newly_broken_defaults
from rbac_repair.rbac.evaluation.effects import simulate


def to_revert(after: Observation, writes: Sequence[Write], backup: str) -> Text:
    """The command that makes these writes from the backup. It overrides only the stops that they meet today."""
    stops = [*undo_stops(after, writes), *admin_lock_outs(after.policy, simulate(after.policy, writes))]
    despite = ",".join(dict.fromkeys(each.code for each in stops))
    return suggest("To revert this, run: {}", "undo", backup=backup, despite=despite)


def undo_stops(seen: Observation, writes: Sequence[Write]) -> Iterator[Finding]:
    if found := unsafe_access(seen.policy, writes):
        yield stop(Codes.RISKY, f"This restores unsafe access: {first_clauses(found)}.")
    if lost := describe_losses(component_losses(seen.policy, simulate(seen.policy, writes), seen.needs)):
        yield stop(Codes.WOULD_BREAK, f"This removes {first_few(lost)}.")
    if damaged := newly_broken_defaults(seen.policy, simulate(seen.policy, writes), seen.defaults):
        yield stop(Codes.WOULD_BREAK, f"This damages a default again. {damaged[0].message}")
