"""Which of a log's blind spots hold up the switch, and which are only named."""

from __future__ import annotations

from rbac_repair.features.reconcile.decisions import Decisions
from rbac_repair.features.reconcile.logs import CheckedLogs
from rbac_repair.model.request import Request
from rbac_repair.model.words import first_few


def excuse_the_denied(checked_logs: CheckedLogs, decisions: Decisions) -> None:
    """Denying makes no room for a client's further requests, so those must not hold up the switch for ever."""
    unwanted = decisions.unwanted_users
    for gap in [each for each in checked_logs.gaps if each.users and each.users <= unwanted]:
        checked_logs.gaps.remove(gap)
        checked_logs.caveats.append(gap.clause)


def note_gone_namespaces(checked_logs: CheckedLogs, refused: set[Request], decisions: Decisions) -> None:
    if there := refused - decisions.left - decisions.denied:
        checked_logs.caveats.append(f"deleted namespaces ({first_few(sorted({each.namespace for each in there}))})")
