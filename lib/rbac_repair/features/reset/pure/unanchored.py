"""What may be restored from a backup of format 1, which anyone who can edit its Secret may have written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rbac_repair.model.codes import Codes
from rbac_repair.model.command import suggest
from rbac_repair.model.objects import (
    BINDING_KINDS,
    BUILT_IN_NODE_ROLE,
    Obj,
    dig,
    is_labelled_default,
    labels_of,
    role_of,
    subjects_of,
)
from rbac_repair.model.permission import expand, uncovered
from rbac_repair.model.plan import Write
from rbac_repair.model.report import Finding
from rbac_repair.model.words import first_clauses, first_few
from rbac_repair.rbac.defaults.node_workaround import DEFAULT_NODE_BINDING, other_subjects
from rbac_repair.rbac.evaluation.aggregation import selectors_of
from rbac_repair.rbac.evaluation.default_roles import Defaults
from rbac_repair.rbac.evaluation.effects import simulate, takes_away
from rbac_repair.rbac.evaluation.policy import Policy


def unanchored_refusal(
    policy: Policy, writes: Sequence[Write], defaults: Defaults, name: str, *, named: bool
) -> Finding | None:
    """Why nothing may be restored. A person who has `named` the backup vouches for whatever a reset can have stored."""
    if forged := [write.ref for write in writes if not _takes_back_a_reset(write, defaults)]:
        message = f"Nothing is restored, because {name} would change {first_few(forged)} in a way that no reset does."
        return Finding(Codes.UNTRUSTED_BACKUP, "error", message, "Find out who wrote the backup.")
    after = simulate(policy, writes)
    if not named and (harms := [harm for write in writes for harm in _harms(write, after, defaults)]):
        message = (
            f"Nothing is restored, because {name} would {first_clauses(harms)}. It has format 1, so nothing shows"
            " whether someone has edited its Secret."
        )
        fix = suggest("Name the backup if you trust it. To see its plan, run: {}", "undo", backup=name, dry_run=True)
        return Finding(Codes.UNTRUSTED_BACKUP, "error", message, fix)
    return None


def weakened_defaults(writes: Sequence[Write], defaults: Defaults) -> list[str]:
    """The defaults that would lose some of their own rules or subjects, or the labels that aggregate them."""
    pairs = ((write, defaults.policy.objects.get(write.ref)) for write in writes)
    return [
        str(write.ref)
        for write, default in pairs
        if default and takes_away(write) and takes_away(Write(default, write.after))
    ]


def _harms(write: Write, after: Policy, defaults: Defaults) -> Iterator[str]:
    """Judged by the objects and not by today's permissions, since a role or a binding may be completed later."""
    present, restored = write.before or {}, write.after or {}
    default = defaults.policy.objects.get(write.ref) or {}
    # The binding system:node has no subjects to lose, and a workaround may have given it another role.
    if write.after is None or (write.action == "replace" and write.ref != DEFAULT_NODE_BINDING):
        yield f"delete the default {write.ref}"
    elif present and write.ref != BUILT_IN_NODE_ROLE and _has_nothing_of(restored, default):
        yield f"empty the default {write.ref}"
    if write.ref.kind in BINDING_KINDS:
        bound = {each for obj in (present, default) if role_of(obj) == role_of(restored) for each in subjects_of(obj)}
        if added := [each for each in subjects_of(restored) if each not in bound and not each.is_node]:
            yield f"bind {first_few(added)} to {role_of(restored)}"
    elif write.ref != BUILT_IN_NODE_ROLE or other_subjects(after):
        held = expand(present.get("rules")) | expand(default.get("rules"))
        if extra := sorted(uncovered(expand(restored.get("rules")), held)):
            yield f"let {write.ref} {first_few(extra)}"
    if any(selector not in selectors_of(present) + selectors_of(default) for selector in selectors_of(restored)):
        yield f"have {write.ref} collect the rules of other roles"


def _has_nothing_of(obj: Obj, default: Obj) -> bool:
    if bound := set(subjects_of(default)):
        return bound.isdisjoint(subjects_of(obj))
    if selectors_of(default):
        return not selectors_of(obj) and not obj.get("rules")
    wanted = expand(default.get("rules"))
    return bool(wanted) and uncovered(wanted, expand(obj.get("rules"))) == wanted


def _takes_back_a_reset(write: Write, defaults: Defaults) -> bool:
    """Whether a reset can have turned the backup's object into the present one."""
    present, before, ref = *write, write.ref
    # A baseline file can name defaults that are newer than ours.
    from_baseline = is_labelled_default(present or {})
    default = ref in defaults.ceiling.objects or (from_baseline and ref.name.startswith("system:"))
    if before is None:
        return default
    # The garbage collector deletes an object whose owner does not exist.
    if present and dig(before, "metadata", "ownerReferences") != dig(present, "metadata", "ownerReferences"):
        return False
    if ref.kind not in BINDING_KINDS:
        if present is None or not default or not labels_of(before).items() <= labels_of(present).items():
            return False
        removed = uncovered(expand(before.get("rules")), expand(present.get("rules")))
        return ref == BUILT_IN_NODE_ROLE or not removed or bool(selectors_of(before) or selectors_of(present))
    if default and (present is None or role_of(present) != role_of(before)):
        return True
    removed_subjects = set(subjects_of(before)) - set(subjects_of(present or {}))
    if role_of(before) == BUILT_IN_NODE_ROLE or ref == DEFAULT_NODE_BINDING:
        same_role = present is None or role_of(present) == role_of(before)
        return same_role and all(subject.is_node for subject in removed_subjects)
    return default and not removed_subjects
