"""The bindings that a run is about, and the reasons to leave one alone."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator

from rbac_repair.changes.backups.pure.record import Backup, fingerprint
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import Text, joined, run, suggest
from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import (
    BINDING_KINDS,
    MANAGED_BY,
    PREFIX,
    Obj,
    Ref,
    dig,
    is_labelled_default,
    labels_of,
)
from rbac_repair.model.redaction import quoted
from rbac_repair.model.report import Finding
from rbac_repair.model.words import closest, did_you_mean, first_few
from rbac_repair.rbac.defaults.damage import manager_of
from rbac_repair.rbac.defaults.node_workaround import node_bindings
from rbac_repair.rbac.evaluation.default_roles import Defaults, opts_out
from rbac_repair.rbac.evaluation.policy import Policy


def no_such_binding(policy: Policy, ref: Ref) -> InputError:
    bindings = [each for each in policy.objects if each.kind in BINDING_KINDS]
    namesakes = [each for each in bindings if each.name == ref.name]
    meant = first_few(namesakes) or closest(ref.name, (each.name for each in bindings if each[:2] == ref[:2]))
    where = f" in {quoted(ref.namespace)}" if ref.namespace else ""
    return InputError(f"There is no {ref.kind} {quoted(ref.name)}{where}. {did_you_mean(meant)}".strip())


def left_unverified(policy: Policy, unfinished: Backup | None) -> dict[Ref, Obj]:
    """The bindings that an interrupted run has removed, as they were. Those to system:node are a reset's."""
    removed = unfinished.removed if unfinished else {}
    gone = {ref: obj for ref, obj in removed.items() if ref not in policy.objects and not ref.name.startswith(PREFIX)}
    return {ref: obj for ref, obj in gone.items() if not node_bindings(Policy.from_objects([obj]))}


def unfinished_work(policy: Policy, backup: Backup | None, name: str, refs: Container[Ref]) -> Iterator[Finding]:
    """Closing the backup of another run would leave its removals unverified."""
    changed = [
        entry.ref
        for entry in (backup.entries if backup else ())
        if entry.ref not in refs and not entry.name.startswith(PREFIX)
        if (state := fingerprint(policy.objects.get(entry.ref))) in entry.after and state != fingerprint(entry.before)
    ]
    if changed:
        message = f"An earlier run was interrupted after it had changed {first_few(changed)}."
        fix = suggest("Run that command again first, or take it back with: {}", "undo", backup=name)
        yield Finding(Codes.UNFINISHED_RESET, "error", message, fix)


def ownership(binding: Obj, defaults: Defaults, writers: Iterable[str]) -> Iterator[Finding]:
    ref = Ref.of(binding)
    if ref.name.startswith(PREFIX):
        fix: Text = "End a grant with revoke; edit or delete any other with kubectl."
        yield Finding(Codes.REMOVAL_REFUSED, "error", f"{ref} is one of ours, which undo would not bring back.", fix)
    elif node_bindings(Policy.from_objects([binding])):
        message = f"{ref} binds nodes to system:node, and each must prove that it works without that."
        yield Finding(Codes.REMOVAL_REFUSED, "error", message, run("reset-roles"))
    elif manager := _manager(binding, defaults, writers):
        message = f"{ref} is managed by {manager}, which would bring it back or keep it."
        fix = joined(
            suggest("Add the replacements from {} where the binding is defined.", output="yaml"),
            "Then delete the binding there.",
        )
        finding = Finding(Codes.MANAGED, "error", message, fix, details={"manager": manager})
        # A finalizer holds up the deletion, whatever a person decides.
        yield finding if dig(binding, "metadata", "finalizers") else finding.as_stop()


def _manager(binding: Obj, defaults: Defaults, writers: Iterable[str]) -> str:
    labels = labels_of(binding)
    if (Ref.of(binding) in defaults.policy.objects or is_labelled_default(binding)) and not opts_out(binding):
        return "the API server"
    if "addonmanager.kubernetes.io/mode" in labels:
        return "the addon manager"
    finalizers = dig(binding, "metadata", "finalizers")
    return (
        manager_of(binding, writers)
        or labels.get(MANAGED_BY)
        or (f"the finalizer {finalizers[0]}" if finalizers else "")
    )
