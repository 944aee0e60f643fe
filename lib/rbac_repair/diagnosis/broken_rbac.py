"""Broken roles and bindings in a cluster or a snapshot."""

from __future__ import annotations

from rbac_repair.access.optional_reads import OptionalReads
from rbac_repair.diagnosis.observe import Observation
from rbac_repair.model.codes import Codes
from rbac_repair.model.report import Finding
from rbac_repair.rbac.defaults.damage import damage_findings
from rbac_repair.rbac.defaults.distributions import missing_admin_binding
from rbac_repair.rbac.lint.inspection import Inspection


def broken_findings(observation: Observation) -> list[Finding]:
    """Damaged defaults, and then what anyone else has written that does not work."""
    around, mode = OptionalReads(observation.source), observation.mode
    policy, defaults, accounts = observation.policy, observation.defaults, around.accounts
    # A plain list of objects has no version, and may hold only some of the accounts.
    inspection = Inspection(policy, defaults, around.words, accounts, all_accounts=bool(observation.version))
    return [
        *(damage_findings(policy, defaults, accounts or ()) if mode.rbac_loaded and not mode.uncertainty else ()),
        *filter(None, [missing_admin_binding(observation.effective, observation.version)]),
        *inspection.findings(),
        *(
            Finding(Codes.UNREAD, "warning", f"Roles and bindings were not compared with the {what}. {error}")
            for what, error in around.unread.items()
        ),
    ]
