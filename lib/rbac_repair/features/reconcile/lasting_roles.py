"""Whether the roles that were drawn from a log will also serve tomorrow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

import msgspec

from rbac_repair.diagnosis.logged_requests import checks_of
from rbac_repair.diagnosis.observe import Observation
from rbac_repair.model.codes import Codes
from rbac_repair.model.objects import BINDING_KINDS, PREFIX, is_ours, subjects_of
from rbac_repair.model.permission import Permission
from rbac_repair.model.report import Finding
from rbac_repair.model.request import Request
from rbac_repair.model.span import Span
from rbac_repair.model.subject import Subject
from rbac_repair.proposals.learning import Background, work_in_new_namespaces
from rbac_repair.proposals.reasons import BINDS_ROLES, namespace_creator_finding
from rbac_repair.proposals.settling import Trial, trials
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.usage.pure.event import AuditEvent, first_asked

_FEW = 10


class NamespaceCreator(msgspec.Struct, array_like=True, frozen=True):
    """A client that creates namespaces, and would be refused in its next one."""

    user: str
    namespaces: list[str]
    lacks: list[str]


class Outlook(msgspec.Struct, omit_defaults=True):
    trials: list[Trial] = []
    makers: list[NamespaceCreator] = []

    def shortened(self, limit: int) -> Outlook:
        """For other machines: so many subjects, the unsettled ones first, each with a few permissions."""
        worst = sorted(self.trials, key=lambda each: not each.new)[:limit]
        makers = [
            NamespaceCreator(each.user, each.namespaces[:_FEW], each.lacks[:_FEW]) for each in self.makers[:limit]
        ]
        return Outlook([each._replace(new=each.new[:_FEW]) for each in worst], makers)


class DrawnRoles:
    """Those that a person has applied from a proposal, or approved. Other roles were written for a program's job."""

    def __init__(self, observation: Observation) -> None:
        self._observation, self._policy = observation, observation.effective
        self._bindings = {
            ref: obj
            for ref, obj in self._policy.objects.items()
            if ref.kind in BINDING_KINDS and ref.name.startswith(PREFIX) and not is_ours(obj, "component")
        }

    def users(self, events: Iterable[AuditEvent], refused: Iterable[Request]) -> set[str]:
        """Those who hold such a role, or are yet to get one."""
        holders = {subject for obj in self._bindings.values() for subject in subjects_of(obj)}
        groups = {subject.name for subject in holders if subject.kind == "Group"}
        requests = (event.request for event in events)
        members = (each for each in requests if _creates_a_namespace(each) or not groups.isdisjoint(each.groups))
        users = {*(subject.user for subject in holders), *(each.user for each in (*members, *refused))}
        return {user for user in users if user and not Subject.of_user(user).is_node}

    def asked(self, events: Mapping[AuditEvent, int], users: Collection[str]) -> dict[Request, int]:
        return first_asked(events, partial(checks_of, observation=self._observation), users)

    def outlook(self, asked: Mapping[Request, int], span: Span | None, unwanted: Collection[Request] = ()) -> Outlook:
        """Nobody is waiting for a role for the `unwanted` requests."""
        needed = [each for each in asked if each not in unwanted and not self._others.allows(each)]
        background = Background(requests=asked, whole=True, policy=self._others)
        return Outlook(list(trials(needed, asked, span, background)), self._makers(needed, background))

    def _makers(self, needed: Iterable[Request], background: Background) -> list[NamespaceCreator]:
        creates = (each for each in background.requests if _creates_a_namespace(each) and self._policy.allows(each))
        binds = BINDS_ROLES._asdict()
        users = {each.user for each in creates if not self._policy.allows(replace(each, **binds))}
        makers = replace(background, policy=self._policy, new_namespaces=set(map(Subject.of_user, users)))
        lacking = defaultdict(list)
        for request in set(work_in_new_namespaces(makers)).intersection(needed):
            lacking[request.user].append(Permission.of(request))
        return [
            NamespaceCreator(
                user,
                sorted({each.namespace for each in work}),
                sorted({str(each._replace(name="", namespace="")) for each in work}),
            )
            for user, work in sorted(lacking.items())
        ]

    @cached_property
    def _others(self) -> Policy:
        return self._policy.without(self._bindings) if self._bindings else self._policy


def _creates_a_namespace(request: Request) -> bool:
    return request.resource == "namespaces" and request.verb == "create"


def outlook_findings(
    outlooks: Sequence[Outlook], known: Iterable[Finding], unwanted: Container[str], *, waived: bool
) -> Iterator[Finding]:
    """Of several servers' outlooks, the worst for each subject. The `unwanted` users have been denied their roles."""
    every = (trial for outlook in outlooks for trial in outlook.trials)
    by_subject = {trial.subject: trial for trial in sorted(every, key=lambda each: len(each.new))}
    yield from (each.finding(waived=waived or each.subject.user in unwanted) for _, each in sorted(by_subject.items()))
    told = {each.details.get("subject") for each in known if each.code == Codes.MISSING_NAMESPACE}
    for user, maker in sorted({each.user: each for outlook in outlooks for each in outlook.makers}.items()):
        if user not in told:
            yield namespace_creator_finding(Subject.of_user(user), maker.namespaces, maker.lacks)
