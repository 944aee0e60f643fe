"""Whether the roles that were drawn from a log will also serve tomorrow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial

from rbac_repair.diagnosis.logged_requests import checks_of
from rbac_repair.diagnosis.observe import Observation
from rbac_repair.features.reconcile.decisions import Decisions
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import suggest
from rbac_repair.model.objects import BINDING_KINDS, PREFIX, is_ours, subjects_of
from rbac_repair.model.permission import Permission
from rbac_repair.model.report import Finding
from rbac_repair.model.request import Request
from rbac_repair.model.span import Span
from rbac_repair.model.subject import Subject
from rbac_repair.model.words import first_few
from rbac_repair.proposals.learning import EVERY_NAMESPACE, Background, learn, work_in_new_namespaces
from rbac_repair.proposals.proposer import need_of
from rbac_repair.proposals.reasons import BINDS_ROLES, namespace_creator_finding
from rbac_repair.proposals.settling import trials
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.rbac.evaluation.widening import Step
from rbac_repair.usage.pure.event import AuditEvent, first_asked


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

    def outlook(
        self,
        asked: Mapping[Request, int],
        span: Span | None,
        decisions: Decisions,
        known: Iterable[Finding],
        *,
        waived: bool,
    ) -> Iterator[Finding]:
        """Who has settled, and who has not. Nobody is waiting for a role for what has been denied."""
        needed = [each for each in asked if each not in decisions.denied and not self._others.allows(each)]
        background, unwanted = Background(requests=asked, whole=True, policy=self._others), decisions.unwanted_users
        for trial in trials(needed, asked, span, background):
            yield trial.finding(waived=waived or trial.subject.user in unwanted)
        told = {each.details.get("subject") for each in known if each.code == Codes.MISSING_NAMESPACE}
        for user, work in sorted(self._lacks_in_new_namespaces(needed, background).items()):
            if user not in told:
                lacks = sorted({str(each._replace(name="", namespace="")) for each in work})
                yield namespace_creator_finding(Subject.of_user(user), sorted({each.namespace for each in work}), lacks)

    def lacking_reach(self, asked: Collection[Request]) -> dict[Request, Step]:
        """What a controller may do only where it was seen to, because doing it in every namespace is risky."""
        served = [each for each in asked if each.namespace and self._policy.allows(each)]
        needs = {each: need_of(each) for each in served if not self._others.allows(each)}
        background = Background(requests=asked, whole=True, policy=self._others)
        widened = learn(list(needs.values()), background, allow_risky=False).widened if needs else {}
        return {
            request: step
            for request, need in needs.items()
            for step, _ in widened[need[:2]].withheld
            if step.reach == EVERY_NAMESPACE
            if not self._policy.allows(replace(request, name=step.permission.name, namespace=""))
        }

    def _lacks_in_new_namespaces(
        self, needed: Iterable[Request], background: Background
    ) -> dict[str, list[Permission]]:
        """What each client that creates namespaces would be refused in its next one."""
        creates = (each for each in background.requests if _creates_a_namespace(each) and self._policy.allows(each))
        binds = BINDS_ROLES._asdict()
        users = {each.user for each in creates if not self._policy.allows(replace(each, **binds))}
        makers = replace(background, policy=self._policy, new_namespaces=set(map(Subject.of_user, users)))
        lacking = defaultdict(list)
        for request in set(work_in_new_namespaces(makers)).intersection(needed):
            lacking[request.user].append(Permission.of(request))
        return lacking

    @cached_property
    def _others(self) -> Policy:
        return self._policy.without(self._bindings) if self._bindings else self._policy


def _creates_a_namespace(request: Request) -> bool:
    return request.resource == "namespaces" and request.verb == "create"


def reach_findings(steps: Iterable[Step]) -> Iterator[Finding]:
    lacking = defaultdict(set)
    for step in steps:
        lacking[step.subject, step.why].add(str(step.permission))
    fix = suggest("To propose that, add {}.", allow_risky=True)
    for (subject, why), permissions in sorted(lacking.items()):
        message = (
            f"{subject} will be refused in the next namespace that it serves, because {why}. Its roles do not let it"
            f" {first_few(sorted(permissions))} in every namespace, which is risky."
        )
        details = {"subject": str(subject), "permissions": sorted(permissions), "reason": why}
        yield Finding(Codes.OMITTED, "warning", message, fix, details=details)
