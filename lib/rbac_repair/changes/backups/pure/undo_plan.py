"""The plan that reverts a reset, and the unsafe access that it restores."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rbac_repair.changes.backups.pure.record import Backup, fingerprint
from rbac_repair.changes.backups.pure.replacements import needless_replacements
from rbac_repair.model.codes import Codes
from rbac_repair.model.objects import BINDING_KINDS, BUILT_IN_NODE_ROLE, PREFIX, Ref, role_of, subjects_of
from rbac_repair.model.permission import expand, uncovered
from rbac_repair.model.plan import Plan, Write, in_safe_order
from rbac_repair.model.report import Finding
from rbac_repair.model.words import first_few
from rbac_repair.rbac.evaluation.effects import effects, simulate
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.rbac.risks.table import risk_of


def plan_undo(policy: Policy, backup: Backup) -> Plan:
    """Put back other people's objects where they are still as the reset left them. Ours stay."""
    writes, findings = [], []
    for entry in backup.entries:
        present = policy.objects.get(entry.ref)
        if entry.name.startswith(PREFIX) or not entry.after or fingerprint(present) == fingerprint(entry.before):
            continue
        if fingerprint(present) not in entry.after:
            message = f"{entry.ref} has been changed since the reset, so it is left as it is."
            findings.append(Finding(Codes.CHANGED_SINCE, "error", message))
        else:
            writes.append(Write(present, entry.before))
    return Plan(in_safe_order(writes), tuple(findings))


def plan_withdrawal(restored: Policy, backup: Backup) -> tuple[Write, ...]:
    """Delete what `narrow` put in the place of those bindings that are as they were."""
    bindings = (entry.before for entry in backup.entries if entry.before and entry.kind in BINDING_KINDS)
    back = (obj for obj in bindings if fingerprint(restored.objects.get(Ref.of(obj))) == fingerprint(obj))
    return in_safe_order(Write(each, None) for obj in back for each in needless_replacements(restored, obj))


def unsafe_access(policy: Policy, writes: Sequence[Write]) -> list[str]:
    """What makes these writes dangerous, if anything."""
    found = [each for write in writes for each in _unsafe_in(write)]
    for subject, gained, _ in effects(policy, simulate(policy, writes)):
        exposed = subject.is_everyone or subject.is_default_account
        if risky := [permission for permission in gained if exposed or risk_of(permission)]:
            found.append(f"{subject} could {first_few(risky)}")
    return found


def _unsafe_in(write: Write) -> Iterator[str]:
    """Those that need not show in anyone's permissions today."""
    present, restored = write.before or {}, write.after or {}
    if role_of(restored) == BUILT_IN_NODE_ROLE:
        bound = subjects_of(present) if role_of(present) == BUILT_IN_NODE_ROLE else []
        if added := [subject for subject in subjects_of(restored) if subject not in bound]:
            yield f"{first_few(added)} would be bound to system:node, which reads every Secret"
    if restored.get("aggregationRule") and not present.get("aggregationRule"):
        yield f"{write.ref} would collect the rules of other roles"
    if risky := sorted(filter(risk_of, uncovered(expand(restored.get("rules")), expand(present.get("rules"))))):
        yield f"{write.ref} would allow {first_few(risky)}"
