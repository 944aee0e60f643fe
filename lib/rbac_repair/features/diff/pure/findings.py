"""What in a change to a policy should stop it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain

from rbac_repair.components.pure.gaps import ComponentNeed
from rbac_repair.diagnosis.pure.losses import component_losses
from rbac_repair.features.diff.pure.change import PolicyChange
from rbac_repair.model.codes import Codes
from rbac_repair.model.objects import BINDING_KINDS, Ref, role_of
from rbac_repair.model.permission import Permission, uncovered
from rbac_repair.model.report import Finding, stop
from rbac_repair.model.request import Request
from rbac_repair.model.subject import Subject
from rbac_repair.model.words import first_few
from rbac_repair.rbac.escalation.built_in import is_built_in, is_intact_default
from rbac_repair.rbac.escalation.findings import path_finding
from rbac_repair.rbac.escalation.paths import Path, bindings_on
from rbac_repair.rbac.evaluation.default_roles import Defaults
from rbac_repair.rbac.evaluation.effects import Effect
from rbac_repair.rbac.evaluation.effects import effects as effects_of
from rbac_repair.rbac.risks.table import risk_of
from rbac_repair.usage.pure.role_writes import RoleWrite

_KEEP = "Keep that permission, or grant it another way first."


def risky_gains(change: PolicyChange, effects: Iterable[Effect], defaults: Defaults) -> Iterator[Finding]:
    """An upgrade gives Kubernetes' own controllers new permissions, which is nobody's mistake."""
    after = change.after
    for subject, gained, _ in effects:
        if not (risky := list(filter(risk_of, gained))):
            continue
        own = (
            each for each in after.grants_to(subject.user, subject.groups) if is_intact_default(each, after, defaults)
        )
        if risky := sorted(
            uncovered(risky, (each for grant in own for each in after.granted(grant))), key=_worst_first
        ):
            message = f"{subject} gains {first_few(risky)}. The first {risk_of(risky[0])}."
            if len(risky) == 1:
                message = f"{subject} gains {risky[0]}, which {risk_of(risky[0])}."
            request = risky[0].request(subject)
            details = {"subject": str(subject), "permissions": list(map(str, risky))}
            finding = stop(Codes.RISKY, message, request=request, details=details)
            yield change.placed(finding, change.causes(request))


def gains_through_kept_labels(change: PolicyChange, known: Iterable[Effect], defaults: Defaults) -> Iterator[Finding]:
    """Beyond the `known` effects, which are those of replacing each role."""
    if (merged := change.with_labels_kept()) is None:
        return
    had = {each.subject: set(each.gained) for each in known}
    more = (
        each._replace(gained=tuple(set(each.gained) - had.get(each.subject, set())))
        for each in effects_of(merged.before, merged.after)
    )
    why = "That comes through an aggregation label that the files leave out, and that kubectl apply may leave in place."
    for finding in risky_gains(merged, more, defaults):
        yield replace(finding, message=f"{finding.message} {why}")


def public_gains(change: PolicyChange, effects: Iterable[Effect]) -> Iterator[Finding]:
    """Any access to resources is risky for callers without credentials, and worth a look for all who have some."""
    for subject, gained, _ in effects:
        if subject.is_everyone and not any(map(risk_of, gained)) and (given := [e for e in gained if not e.path]):
            who = "Anyone who reaches the API server" if subject.is_anonymous else "Every pod with a token"
            message = f"{subject} gains {first_few(given)}. {who} can do that."
            request = given[0].request(subject)
            details = {"subject": str(subject), "permissions": list(map(str, given))}
            finding = Finding(Codes.RISKY, "warning", message, request=request, details=details)
            yield change.placed(finding.as_stop() if subject.is_anonymous else finding, change.causes(request))


def new_paths(
    change: PolicyChange, before: Mapping[Subject, Path], after: Mapping[Subject, Path], defaults: Defaults
) -> Iterator[Finding]:
    """A subject that had a path, of its own or through a group, gains none."""
    for subject, path in after.items():
        had = any(each in before for each in (subject, *(Subject("Group", name) for name in subject.groups)))
        if not had and not is_built_in(subject, path, change.after, defaults):
            found = path_finding(subject, path)
            finding = stop(Codes.ADMIN_PATH, f"New: {found.message}", details=found.details)
            roles = (grant.role for step in path for grant in step.grants)
            yield change.placed(finding, chain(bindings_on(path), roles))


def needed_losses(
    change: PolicyChange, effects: Iterable[Effect], needs: Iterable[ComponentNeed], defaults: Defaults
) -> Iterator[Finding]:
    """Of known components, and of those for whom Kubernetes has default roles."""
    lost: dict[tuple[str, Subject], list[Request]] = defaultdict(list)
    for need in component_losses(change.before, change.after, needs):
        lost[need.installation.name, need.subject].append(need.request)
    named = {subject for _, subject in lost}
    for subject, _, gone in effects:
        own = (grant for grant in defaults.policy.grants_to(subject.user, subject.groups) if grant.subject == subject)
        if gone and subject not in named:
            for permission in sorted({each for grant in own for each in defaults.policy.granted(grant)}):
                if change.before.holds(subject, permission) and not change.after.holds(subject, permission):
                    lost["Kubernetes' own defaults", subject].append(permission.request(subject))
    for (name, subject), requests in lost.items():
        permissions = [str(Permission.of(each)) for each in requests]
        message = f"{subject} can no longer {first_few(permissions)}, which is needed by {name}."
        details = {"subject": str(subject), "permissions": permissions}
        finding = stop(Codes.WOULD_BREAK, message, _KEEP, request=requests[0], details=details)
        yield change.placed(finding, change.causes(requests[0]))


def writers_losses(change: PolicyChange, writes: Iterable[RoleWrite]) -> Iterator[Finding]:
    """Whoever wrote a role must go on holding what it holds."""
    for write in writes:
        held, exemptions = write.handed_out(change.before), write.exemptions(change.before)
        ways = [exemptions] if held is None else [held, exemptions]
        worked = [way for way in ways if all(map(change.before.allows, way))]
        if worked and not any(all(map(change.after.allows, way)) for way in ways):
            lost = [each for each in worked[0] if not change.after.allows(each)]
            user = write.request.user
            message = f"{user} can no longer {first_few(map(Permission.of, lost))}, and so cannot write {write} again."
            finding = stop(Codes.WOULD_BREAK, message, _KEEP, request=lost[0], details={"subject": user})
            yield change.placed(finding, change.causes(lost[0]))


def doubts(change: PolicyChange, may_give_access: Callable[[Ref], bool]) -> Iterator[Finding]:
    """Where the change may not do what it is judged to do. `may_give_access` is asked of an unknown role."""
    for write in change.writes:
        if write.ref.kind not in BINDING_KINDS or write.after is None:
            continue
        role = role_of(write.after)
        if role not in change.after.objects:
            message = f"{write.ref} names {role}, which is not known, so what it gives is not counted."
            finding = Finding(Codes.MISSING_ROLE, "warning", message, "Add the file that defines the role.")
            yield change.placed(finding.as_stop() if may_give_access(role) else finding, [write.ref])
        if write.action == "replace" and change.documents:
            message = f"{write.ref} changes its role, which kubectl apply cannot do."
            fix = "It is judged as if deleted and created again, as kubectl auth reconcile does."
            yield change.placed(Finding(Codes.IMMUTABLE_ROLE, "warning", message, fix), [write.ref])


def _worst_first(permission: Permission) -> tuple[bool, bool, Permission]:
    return permission.resource != "*", permission.resource != "secrets", permission
