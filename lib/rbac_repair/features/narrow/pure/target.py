"""The binding that a person names, and the reasons to leave it alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from rbac_repair.changes.backups.pure.record import Backup, fingerprint
from rbac_repair.diagnosis.pure.losses import removal_refusals
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import Text, joined, run, suggest
from rbac_repair.model.errors import InputError
from rbac_repair.model.mode import ObservedMode
from rbac_repair.model.objects import (
    BINDING_KINDS,
    HOME,
    MANAGED_BY,
    PREFIX,
    Obj,
    Ref,
    dig,
    is_labelled_default,
    labels_of,
)
from rbac_repair.model.permission import Permission
from rbac_repair.model.plan import Write
from rbac_repair.model.redaction import quoted
from rbac_repair.model.report import Finding
from rbac_repair.model.request import Request
from rbac_repair.model.subject import MASTERS, RBAC_GROUP, Identity
from rbac_repair.model.words import closest, did_you_mean, first_few
from rbac_repair.rbac.defaults.damage import manager_of
from rbac_repair.rbac.defaults.node_workaround import node_bindings
from rbac_repair.rbac.evaluation.default_roles import Defaults, opts_out
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.usage.pure.role_writes import RoleWrite, as_caller

_KINDS = {f"{kind.lower()}{end}": kind for kind in BINDING_KINDS for end in ("", "s")}


def binding_ref(text: str, namespace: str) -> Ref:
    """From a name, or from what `kubectl get -o name` or one of our findings prints."""
    name, namespace = text.strip(), namespace.strip()
    word, _, rest = name.replace(" ", "/", 1).partition("/")
    kind = _KINDS.get(word.lower().removesuffix(f".{RBAC_GROUP}"), "") if rest else ""
    place, _, name = (rest if kind else name).strip().rpartition("/")
    if place and namespace not in ("", place):
        raise InputError(f"{quoted(text)} is not in the namespace {quoted(namespace)}.")
    namespace = "" if kind == "ClusterRoleBinding" else place or namespace
    if not name:
        raise InputError("Name the binding to narrow.")
    if kind == "RoleBinding" and not namespace:
        raise InputError(joined("A RoleBinding needs its namespace.", suggest("Add {}.", namespace=True)))
    return Ref("RoleBinding" if namespace else "ClusterRoleBinding", namespace, name)


def no_such_binding(policy: Policy, ref: Ref) -> InputError:
    bindings = [each for each in policy.objects if each.kind in BINDING_KINDS]
    namesakes = [each for each in bindings if each.name == ref.name]
    meant = first_few(namesakes) or closest(ref.name, (each.name for each in bindings if each[:2] == ref[:2]))
    where = f" in {quoted(ref.namespace)}" if ref.namespace else ""
    return InputError(f"There is no {ref.kind} {quoted(ref.name)}{where}. {did_you_mean(meant)}".strip())


def removed_by(backup: Backup | None, ref: Ref) -> Obj | None:
    """The binding as it was, if the backup's run set out to delete it."""
    entries = backup.entries if backup else ()
    return next((each.before for each in entries if each.ref == ref and fingerprint(None) in each.after), None)


def unfinished_work(policy: Policy, backup: Backup | None, name: str, ref: Ref) -> Iterator[Finding]:
    """Closing the backup of another run would leave its removals unverified."""
    changed = [
        entry.ref
        for entry in (backup.entries if backup else ())
        if entry.ref != ref and not entry.name.startswith(PREFIX)
        if (state := fingerprint(policy.objects.get(entry.ref))) in entry.after and state != fingerprint(entry.before)
    ]
    if changed:
        message = f"An earlier run was interrupted after it had changed {first_few(changed)}."
        fix = suggest("Run that command again first, or take it back with: {}", "undo", backup=name)
        yield Finding(Codes.UNFINISHED_RESET, "error", message, fix)


def ownership(policy: Policy, binding: Obj, defaults: Defaults, writers: Iterable[str]) -> Iterator[Finding]:
    ref = Ref.of(binding)
    if ref.name.startswith(PREFIX):
        fix: Text = "End a grant with revoke; edit or delete any other with kubectl."
        yield Finding(Codes.REMOVAL_REFUSED, "error", f"{ref} is one of ours, which undo would not bring back.", fix)
    elif binding in node_bindings(policy):
        message = f"{ref} binds nodes to system:node, and each must prove that it works without that."
        yield Finding(Codes.REMOVAL_REFUSED, "error", message, run("reset-roles"))
    elif manager := _manager(binding, defaults, writers):
        message = f"{ref} is managed by {manager}, which would bring it back or keep it."
        fix = joined(
            suggest("Apply the replacements from {}.", output="yaml"),
            "Then take the subjects out of the binding where it is defined.",
        )
        finding = Finding(Codes.MANAGED, "error", message, fix, details={"manager": manager})
        # A finalizer holds up the deletion, whatever a person decides.
        yield finding if dig(binding, "metadata", "finalizers") else finding.as_stop()


def lock_out(policy: Policy, binding: Obj, mode: ObservedMode, caller: Identity | None) -> list[Finding]:
    """Judged without the replacements: the caller must be able to put the binding back whatever becomes of them."""
    refusals = removal_refusals(policy, [Write(binding, None)], mode, caller)
    return refusals + (_unverifiable(policy, binding, mode, caller) if all(each.stop for each in refusals) else [])


def _unverifiable(policy: Policy, binding: Obj, mode: ObservedMode, caller: Identity | None) -> list[Finding]:
    if not mode.enforces_rbac:
        message = f"The API server runs {mode.name}, so it cannot confirm that anything works without the binding."
        return [Finding(Codes.REMOVAL_REFUSED, "error", message, "Have it enforce RBAC first.")]
    if caller is None or MASTERS in caller.groups:
        return []
    ref, rest = Ref.of(binding), policy.without([Ref.of(binding)])
    me = Request(user=caller.user, groups=caller.groups)
    create = as_caller(me, Permission("create", RBAC_GROUP, f"{ref.kind.lower()}s", namespace=ref.namespace))
    write = RoleWrite(create, ref)
    basics = [create, *(as_caller(me, Permission(verb, "", "secrets", "", HOME)) for verb in ("get", "list", "update"))]

    def can_return(state: Policy) -> bool:
        ways = (write.exemptions(policy), write.handed_out(policy))
        return any(way is not None and all(map(state.allows, way)) for way in ways)

    if any(policy.allows(each) and not rest.allows(each) for each in basics) or can_return(policy) > can_return(rest):
        message = f"Without {ref}, you could not put it back."
        return [Finding(Codes.REMOVAL_REFUSED, "error", message, "Run it as another admin.")]
    return []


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
