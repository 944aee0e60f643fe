"""What a proposal tells a person: why it holds what was not seen, what is risky, and what it could not hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from rbac_repair.model.codes import Codes
from rbac_repair.model.command import ALLOW_RISKY, suggest
from rbac_repair.model.permission import Permission, minimal, uncovered
from rbac_repair.model.report import Cause, Finding
from rbac_repair.model.subject import RBAC_GROUP, Subject
from rbac_repair.model.words import first_few, plural
from rbac_repair.proposals.fitting import Fit
from rbac_repair.proposals.habits import Habits
from rbac_repair.proposals.learning import EVERY_NAMESPACE, Background, Key
from rbac_repair.proposals.reach import why_everywhere
from rbac_repair.rbac.evaluation.widening import ONLY_SEEN, Step, Widened, Withheld, widening_findings
from rbac_repair.rbac.risks.table import risk_of

BINDS_ROLES = Permission("create", RBAC_GROUP, "rolebindings")
"""Whoever holds this gives itself access to each new namespace."""


def risk_findings(subject: Subject, permissions: Iterable[Permission]) -> list[Finding]:
    return [
        Finding(Codes.RISKY, "warning", f"Risky for {subject}: {each} {risk}.", request=each.request(subject))
        for each in permissions
        if (risk := risk_of(each))
    ]


def reasons_for(
    kept: Mapping[Key, Widened],
    habits: Mapping[Subject, Habits],
    given: Mapping[Subject, Collection[Permission]],
    holders: Mapping[Key, Subject],
) -> Iterator[Finding]:
    """One reason for each permission in `given` that was not seen, and a word on each that is withheld."""
    steps: dict[Key, Step] = {}
    withheld: dict[Key, Withheld] = {}
    for key, wider in kept.items():
        subject, own = holders.get(key, key[0]), habits[key[0]]
        for step in wider.steps:
            is_new = step.permission in given[subject] and not own.asked(step.permission)
            # That it was seen, under another name or elsewhere, is the better reason.
            if is_new and (step.reach or (subject, step.permission) not in steps):
                steps[subject, step.permission] = step._replace(subject=subject)
        for each in wider.withheld:
            if each.step.reach or (subject, each.step.permission) not in withheld:
                withheld[subject, each.step.permission] = each
    yield from widening_findings(steps.values())
    alike: dict[tuple[Subject, str, str, bool], set[Permission]] = defaultdict(set)
    for (subject, permission), (step, with_consent) in withheld.items():
        alike[subject, step.why, step.reach, with_consent].add(permission)
    for (subject, why, reach, with_consent), permissions in sorted(alike.items()):
        if lacking := sorted(minimal(uncovered(permissions, given[subject]))):
            yield _withheld(subject, lacking, why, reach, with_consent)


def _withheld(subject: Subject, permissions: list[Permission], why: str, reach: str, with_consent: bool) -> Finding:
    """Without its reach, a controller's ordinary work fails in the next namespace."""
    listed, first = [str(each) for each in permissions], permissions[0]
    message = (
        f"{subject} may also need to {first_few(listed)}{reach and f', {reach}'}, because {why}."
        f" That is left out as risky: {first} {risk_of(first)}."
    )
    fix = ALLOW_RISKY if with_consent else "It has not used that yet. If it will, grant it yourself."
    code = Codes.OMITTED if reach == EVERY_NAMESPACE else Codes.WITHHELD
    details = {"subject": str(subject), "permissions": listed, "reason": why}
    cause = Cause(f"Left out as risky, although {why}", item=f"{first_few(listed, 1)} for {subject}")
    return Finding(code, "warning", message, fix, request=first.request(subject), details=details, cause=cause)


def new_namespace_findings(
    needs: Iterable[Key], habits: Mapping[Subject, Habits], background: Background
) -> Iterator[Finding]:
    """RBAC cannot name a namespace that is yet to come, so only a person can choose between all and none."""
    wanted: dict[Subject, set[Permission]] = defaultdict(set)
    for subject, permission in needs:
        if permission.namespace in habits[subject].made_namespaces and subject not in background.new_namespaces:
            anywhere = permission._replace(name="", namespace="")
            if background.admits(anywhere) and not why_everywhere(habits[subject], permission):
                wanted[subject].add(anywhere)
    for subject, permissions in sorted(wanted.items()):
        if not (background.policy and background.policy.holds(subject, BINDS_ROLES)):
            yield namespace_creator_finding(
                subject, sorted(habits[subject].made_namespaces), sorted(map(str, permissions))
            )


def namespace_creator_finding(subject: Subject, namespaces: list[str], permissions: list[str]) -> Finding:
    message = (
        f"{subject} creates namespaces and has worked in {first_few(namespaces)}, so it will be refused in its next"
        f" one. To work there it must be able to {first_few(permissions)} in every namespace, kube-system included."
    )
    fix = suggest("To propose that, add {}.", new_namespaces=str(subject))
    details = {"subject": str(subject), "namespaces": namespaces, "permissions": permissions}
    return Finding(Codes.MISSING_NAMESPACE, "warning", message, fix, details=details)


def fit_finding(subject: Subject, fit: Fit) -> Finding:
    message = f"{subject} is bound to {fit}, with {plural(len(fit.gives), 'permission')}, because {fit.why}."
    permissions = sorted(map(str, fit.gives))
    details = {"subject": str(subject), "role": str(fit.role), "permissions": permissions, "reason": fit.why}
    cause = Cause(f"Bound to an existing role, because {fit.why}", item=f"{fit} for {subject}")
    return Finding(Codes.EXISTING_ROLE, "info", message, ONLY_SEEN, details=details, cause=cause)
