"""What a check saw and did not see, and what follows from that for the switch to RBAC."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from rbac_repair.model.span import Span
from rbac_repair.model.stored import moment_text

Switch = Literal["", "go", "no", "unknown"]


@dataclass(frozen=True, kw_only=True)
class Coverage:
    components: tuple[str, ...] = ()
    logs: tuple[tuple[str, Span | None], ...] = ()
    """Each audit log that was read, by its file or its unit."""
    not_covered: tuple[str, ...] = ()
    unreported: tuple[str, ...] = ()
    """The other machines whose summaries are missing or old. For the status only: `not_covered` says so too."""
    shows_refusals: bool = False
    """Whether the logs would show a client that is being refused now. For the gauges only."""
    switch: Switch = ""
    """Whether to switch to RBAC: go, not yet, or cannot tell. Empty unless that switch is wanted and still to come."""
    reason: str = ""
    """Why not to go, as a clause."""

    def to_dict(self) -> dict[str, Any]:
        logs = [
            {"source": name, "first": span and moment_text(span.first), "last": span and moment_text(span.last)}
            for name, span in self.logs
        ]
        return {
            "components": list(self.components),
            "logs": logs,
            "not_covered": list(self.not_covered),
            "switch": self.switch,
            "reason": self.reason,
        }
