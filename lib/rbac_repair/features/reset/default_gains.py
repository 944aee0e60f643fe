"""Who gains risky permissions when a default role is restored."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from rbac_repair.diagnosis.observe import Observation
from rbac_repair.model.codes import Codes
from rbac_repair.model.report import Finding
from rbac_repair.model.words import first_few
from rbac_repair.rbac.evaluation.effects import Effect
from rbac_repair.rbac.risks.table import risk_of


def risky_gains(seen: Observation, effects: Iterable[Effect]) -> Iterator[Finding]:
    """Whoever has been bound to a default role gains all that is restored to it."""
    intended = {grant.subject for grant in seen.defaults.policy.grants()} | {need.subject for need in seen.needs}
    for subject, gained, _ in effects:
        if subject not in intended and (risky := [each for each in gained if risk_of(each)]):
            shown = first_few(sorted(risky, key=lambda each: each.resource != "secrets"))
            message = f"After this reset, {subject} can {shown}, through a default role that is restored."
            fix = "If that is too much, bind it to a narrower role of your own."
            yield Finding(Codes.RISKY, "warning", message, fix, details={"subject": str(subject)})
