"""Holding refusals from a text against today's cluster: are they still refused, and why?"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from rbac_repair.access.authorizer import Authorizer
from rbac_repair.access.source import Source
from rbac_repair.diagnosis.refusal_context import RefusalContext
from rbac_repair.features.explain.pure.corrections import Corrections
from rbac_repair.features.explain.root_cause import with_root_cause
from rbac_repair.kube.webhooks import Webhook, read_webhooks
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import joined
from rbac_repair.model.permission import Permission
from rbac_repair.model.report import Evidence, Finding
from rbac_repair.model.request import Request
from rbac_repair.model.settings import Settings
from rbac_repair.model.subject import Subject
from rbac_repair.model.words import first_few, sentences
from rbac_repair.rbac.evaluation.streaming import second_check
from rbac_repair.refusals.refusal import Explanation, Refusal, Tally
from rbac_repair.refusals.wording import corrected_request, finding_of, needs_of

_GROUPS_UNKNOWN = "The message does not give the user's groups, so bindings to them were not counted."
_NOT_FOR_RBAC = ("anonymous", "veto")


class Recheck:
    """Reads from the source only what the refusals call for."""

    def __init__(self, source: Source, tally: Tally, settings: Settings, *, allow_risky: bool, exact: bool) -> None:
        self._authorizer = Authorizer(source)
        self._context = RefusalContext(self._authorizer, settings)
        self.corrections = Corrections(lambda: self._context.index, allow_risky=allow_risky, exact=exact)
        self._groups = _recorded_groups(source, (refusal.request for refusal, _ in tally if refusal.request))
        refusals = [(self._with_caller(refusal), count) for refusal, count in tally]
        self._confirmed = self._authorizer.confirm(
            (each for refusal, _ in refusals for each in self._questions(refusal))
        )
        self.explanations = [self._explained(refusal, finding_of(refusal, count)) for refusal, count in refusals]

    def _with_caller(self, refusal: Refusal) -> Refusal:
        """The log of metrics-server does not say as whom it calls, but its Deployment does."""
        if (asked := refusal.request) and _lacks_groups(asked) and asked.user in self._groups:
            return refusal._replace(request=replace(asked, groups=self._groups[asked.user]))
        if refusal.kind == "scrape-403" and (account := self._context.metrics_server):
            request = Permission("get", "", f"nodes/{refusal.fact('subresources')}").request(account)
            return refusal._replace(kind="kubelet", request=request, whole=True)
        return refusal

    def _questions(self, refusal: Refusal) -> Iterator[Request]:
        if refusal.lacking:
            yield from (need.permission.request(need.subject) for need in needs_of(refusal))
        elif refusal.request and refusal.whole and refusal.kind not in _NOT_FOR_RBAC:
            request = corrected_request(refusal) or refusal.request
            subresources = refusal.fact("subresources").split()
            yield from [replace(request, subresource=each) for each in subresources] or [request]
            if second := second_check(request) and second_check(request, self._authorizer.version):
                yield second

    def _explained(self, refusal: Refusal, offline: Finding) -> Explanation:
        request, asked, allows = refusal.request, list(self._questions(refusal)), self._allows
        if name := refusal.fact("webhook"):
            return Explanation(self._with_webhook(offline, name), [])
        if not asked:
            return self._in_part(refusal, offline)
        evidence = self._evidence(*asked)
        if refusal.lacking or not request:
            if all(map(allows, asked)):
                return _already_allowed(offline, f"{refusal.fact('user')} now holds all that it lacked.", evidence)
            return Explanation(offline, needs_of(refusal))
        if meant := corrected_request(refusal):
            today = f"Today {meant.user} {'has' if allows(meant) else 'does not have'} {Permission.of(meant)}."
            return Explanation(replace(offline, advice=joined(offline.advice, today)), [])
        # Any one of a kubelet's subresources will do, and a stream needs both of its verbs.
        if (any if refusal.kind == "kubelet" else all)(map(allows, asked)):
            allowed = next(filter(allows, asked))
            grant = next((grant for grant, _ in self._authorizer.policy.reasons(allowed)), None)
            through = f", through {grant.binding} and {grant.role}" if grant else ""
            return _already_allowed(offline, f"{allowed.user} may {Permission.of(allowed)} now{through}.", evidence)
        refusal = refusal._replace(request=next(each for each in asked if not allows(each)))
        return self._with_cause(refusal, offline, evidence)

    def _allows(self, request: Request) -> bool:
        return self._confirmed[request] if request in self._confirmed else self._authorizer.predicts(request)

    def _evidence(self, *requests: Request) -> Evidence:
        return "confirmed" if all(each in self._confirmed for each in requests) else "predicted"

    def _with_cause(self, refusal: Refusal, offline: Finding, evidence: Evidence) -> Explanation:
        request = refusal.request or Request()
        subject = Subject.of_user(request.user)
        if refusal.kind == "missing-role" or request != offline.request:
            # The roles that the text names may exist by now; the policy says which are missing today.
            plain = refusal._replace(kind="node" if subject.is_node else "permission", facts=())
            offline = finding_of(plain if refusal.kind == "missing-role" else refusal, offline.details["count"])
        needs = needs_of(refusal, self._authorizer.version) if offline.grant_is_fix else []
        if refusal.kind != "missing-role" and subject.is_node:
            return Explanation(replace(offline, evidence=evidence), needs)
        explained = with_root_cause(self._context, self.corrections, offline, request, needs)
        said = [explained.finding.message]
        if not self._authorizer.mode.refuses:
            said.append("This cluster refuses nothing at present; that is what RBAC would say.")
        if request.user in self._groups:
            said.append(f"The record of use shows the user in {first_few(request.groups)}.")
        elif _lacks_groups(request):
            evidence = "predicted"
            said.append(_GROUPS_UNKNOWN)
        return explained._replace(finding=replace(explained.finding, message=sentences(*said), evidence=evidence))

    def _in_part(self, refusal: Refusal, offline: Finding) -> Explanation:
        """A message that was cut short can still lead to its cause, though never to a proposal."""
        request = refusal.request
        if request and refusal.is_telling and offline.grant_is_fix:
            unscoped = self._context.index.words.is_cluster_scoped(request.group, request.resource)
            home = request.namespace or ("" if unscoped else Subject.of_user(request.user).namespace)
            readings = (replace(request, namespace=each) for each in dict.fromkeys((home, request.namespace)))
            if refused := next((each for each in readings if not self._authorizer.predicts(each)), None):
                reading = f"It is taken to be {f'in {refused.namespace}' if refused.namespace else 'cluster-wide'}."
                assumed = replace(offline, message=sentences(offline.message, reading))
                explained = with_root_cause(self._context, self.corrections, assumed, refused, [])
                if "root_cause" in explained.finding.details:
                    return explained
        return Explanation(offline, [])

    def _with_webhook(self, offline: Finding, name: str) -> Finding:
        if self._webhooks is None:
            return offline
        named = [hook for hook in self._webhooks if hook.name == name]
        known = " ".join(hook.describe() for hook in named) or "This cluster has no webhook of that name now."
        details = {**offline.details, "webhooks": [hook.to_dict() for hook in named]}
        return replace(offline, message=f"{offline.message} {known}", details=details)

    @cached_property
    def _webhooks(self) -> list[Webhook] | None:
        cluster = self._authorizer.source.live
        return read_webhooks(cluster) if cluster else None


def _lacks_groups(request: Request) -> bool:
    subject = Subject.of_user(request.user)
    return subject.kind == "User" and not subject.is_node and request.groups == subject.groups


def _recorded_groups(source: Source, requests: Iterable[Request]) -> dict[str, tuple[str, ...]]:
    """The groups with which each of these people last called, where the cluster keeps a record of use."""
    people = {Subject.of_user(each.user) for each in requests if each.user and _lacks_groups(each)}
    if not (people and source.live):
        return {}
    from rbac_repair.usage.cluster_record import read_usage
    from rbac_repair.usage.pure.tally import Selection

    record = read_usage(source.live, Selection(subjects=tuple(people)))
    times = record.last_seen if record else {}
    # Whoever acts as someone else chooses the groups.
    own = (event for event in times if all(each.user == event.request.user for each in event.implied))
    latest = sorted(own, key=lambda event: (times[event], event.outcome == "denied", event.request.groups))
    return {event.request.user: event.request.groups for event in latest}


def _already_allowed(offline: Finding, message: str, evidence: Evidence) -> Explanation:
    fix = "Grant nothing. Try again; if it is still refused, check that the message comes from this cluster."
    details = {"count": offline.details["count"]}
    return Explanation(
        Finding(Codes.ALREADY_ALLOWED, "info", message, fix, evidence, False, offline.request, details), []
    )
