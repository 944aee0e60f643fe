"""Which of the requests in an audit log RBAC and the Node authorizer will refuse."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from rbac_repair.auditlog.admission_checks import AdmissionChecks
from rbac_repair.auditlog.audit import in_order
from rbac_repair.auditlog.event import AuditEvent
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import Text, run
from rbac_repair.model.permission import Permission
from rbac_repair.model.report import Finding, Report, Severity
from rbac_repair.model.request import Request
from rbac_repair.model.subject import MASTERS, NODES, RBAC_GROUP, Subject
from rbac_repair.model.words import first_few, plural
from rbac_repair.rbac.node import node_name
from rbac_repair.rbac.node_graph import Link
from rbac_repair.rbac.policy import Policy
from rbac_repair.rbac.proposal import propose_for_requests, refusal_code
from rbac_repair.rbac.unlogged_checks import ADMISSION, CERTIFICATES, WRITES
from rbac_repair.rbac.unrecorded import Unrecorded
from rbac_repair.reconcile.hazards import kubelet_name_finding
from rbac_repair.reconcile.observe import Observation
from rbac_repair.sources.namespaces import missing_namespaces


class Doubt(NamedTuple):
    """Why a request is undecided, and what would decide it."""

    reason: str
    fix: Text = ""


_NO_LINK = Doubt("nothing that is on that node now uses it, but a pod that has since gone may have")
_UNKNOWN_LINK = Doubt(
    "that depends on the node's pods, which could not be read", "Check again when the pods can be listed."
)
_ESCALATES = Doubt(
    "the log does not show whether the caller holds all that it hands out",
    "Give it every permission of the roles that it writes or binds, or the verb bind on the latter.",
)
_UNRECORDED = Doubt(
    "the defaults of this Kubernetes version are not recorded, and may allow it",
    "Rehearse with the mode Node,RBAC,AlwaysAllow, which makes the default roles and refuses nothing.",
)


class Verdicts(NamedTuple):
    counts: Counter[Request]
    refused: set[Request]
    undecided: dict[Request, Doubt]
    """With the reason. A request may be refused as it stands, and undecided once it has its role."""

    @property
    def of_gone_pods(self) -> set[Request]:
        """A kubelet's requests for what no pod on its node uses now. Every cluster's log has them."""
        return {request for request, reason in self.undecided.items() if reason == _NO_LINK}


def with_forecast(
    diagnosis: Report,
    observation: Observation,
    verdicts: Verdicts,
    *,
    severity: Severity,
    allow_risky: bool,
    exact: bool,
    denied: Container[Request],
    gone_namespaces: Container[str],
) -> Report:
    """The diagnosis, with a finding for each request that will be refused, and the roles that prevent it.

    A person has decided that the `denied` ones are to be refused. In a namespace that has gone, nothing can break.
    """
    repaired = observation.effective.with_objects(diagnosis.objects)
    refused = in_order(request for request in verdicts.refused if request not in denied)
    undecided = in_order(verdicts.undecided.keys() - verdicts.of_gone_pods)
    unmended = [request for request in refused if not repaired.allows(request)]
    kubelets = _misnamed_kubelets(refused)
    proposal = propose_for_requests(
        unmended, allow_risky=allow_risky, exact=exact, kubelets={user for user, _ in kubelets}
    )
    repairable = verdicts.refused.difference(unmended)

    def refusal(request: Request) -> Finding:
        tense = "cannot" if observation.mode.refuses else "will not be able to"
        count, by_repair = verdicts.counts[request], request in repairable
        message = f"{request.user} {tense} {Permission.of(request)} (asked {plural(count, 'time')})."
        fix = run("repair") if by_repair else proposal.fix_for(request) or _node_fix(request)
        code = refusal_code(request)
        details = {"count": count, "repairable": by_repair, "subject": request.user}
        weight: Severity = "warning" if request.namespace in gone_namespaces else severity
        return Finding(code, weight, message, fix, "predicted", code == Codes.MISSING_PERMISSION, request, details)

    known = {_identity(each.request) for each in diagnosis.findings if each.request and each.grant_is_fix}
    findings = (
        *diagnosis.findings,
        *(refusal(request) for request in refused if _identity(request) not in known),
        *_kubelet_findings(kubelets, diagnosis.findings),
        *proposal.findings,
        *(_undecided(request, verdicts) for request in undecided),
        *_as_decided(request for request in verdicts.refused if request in denied),
        *missing_namespaces(observation.source, proposal.objects),
    )
    objects = (*diagnosis.objects, *proposal.objects)
    return replace(diagnosis, findings=findings, objects=objects, rows=tuple(_rows(refused, undecided)))


def judge_requests(observation: Observation, events: Mapping[AuditEvent, int], *, exact: bool = False) -> Verdicts:
    judge, policy = observation.judge, observation.effective
    verdicts = Verdicts(Counter(), set(), {})
    linked: dict[Request, Link] = {}
    admission = AdmissionChecks(observation.source)
    add_ons = {*observation.accounts, *(need.subject for need in observation.needs)}
    unrecorded = Unrecorded(observation.defaults, observation.mode.rbac_loaded, add_ons)
    for event, count in events.items():
        for request in checks_of(event, observation, exact=exact):
            if MASTERS in request.groups:
                continue
            answer = judge.answer(request, event.on_node)
            if isinstance(answer, Link):
                linked[request] = answer
            elif not answer and event.outcome != "denied" and unrecorded.may_allow(request):
                verdicts.undecided[request] = _UNRECORDED
            elif not answer:
                verdicts.refused.add(request)
            if uncertainty := _unlogged_check(policy, request, admission):
                verdicts.undecided[request] = uncertainty
            if uncertainty or answer is not True:
                verdicts.counts[request] += count
    links = judge.links(set(linked.values()))
    for request, link in linked.items():
        if links is None or link not in links:
            verdicts.undecided[request] = _UNKNOWN_LINK if links is None else _NO_LINK
    return verdicts


def checks_of(event: AuditEvent, observation: Observation, *, exact: bool = False) -> list[Request]:
    """AlwaysAllow logs the check of constrained impersonation even for a caller who holds only the plain verb."""
    checks = event.checks(observation.version, exact=exact)
    plain = event.fallback and all(map(observation.effective.allows, event.fallback))
    return [each for each in checks if not each.verb.startswith("impersonate")] if plain else checks


def _unlogged_check(policy: Policy, request: Request, admission: AdmissionChecks) -> Doubt | None:
    """Some writes are authorized a second time, on what their bodies hold."""
    if request.group == RBAC_GROUP and request.verb in WRITES:
        if request.resource.endswith("bindings"):
            roles = ("clusterroles", "roles") if request.namespace else ("clusterroles",)
            checks = [replace(request, verb="bind", resource=resource, name="") for resource in roles]
        else:
            checks = [replace(request, verb="escalate")]
        return None if all(map(policy.allows, checks)) else _ESCALATES
    unmet = admission.unmet(request, policy) if request.group in (ADMISSION, CERTIFICATES) else None
    return unmet and Doubt(unmet.reason, unmet.fix)


def _identity(request: Request) -> tuple[str, Permission]:
    return request.user, Permission.of(request)


def _node_fix(request: Request) -> str:
    lists_pods = request.resource == "pods" and request.verb in ("list", "watch") and node_name(request)
    return "A node may list and watch pods only with the field selector spec.nodeName=ITS_NAME." if lists_pods else ""


def _misnamed_kubelets(refused: Iterable[Request]) -> dict[tuple[str, str], Request]:
    """By user and node. Only a node's kubelet renews its lease, and one with the right name may always do so."""
    found = {}
    for request in refused:
        renews = (request.resource, request.namespace) == ("leases", "kube-node-lease")
        like_kubelet = NODES in request.groups or Subject.of_user(request.user).is_node or request.user == "kubelet"
        reports = like_kubelet and (request.resource, request.subresource) == ("nodes", "status")
        if (renews or reports) and request.verb in ("update", "patch") and request.name:
            found[request.user, request.name] = request
    return found


def _kubelet_findings(kubelets: Mapping[tuple[str, str], Request], known: Iterable[Finding]) -> Iterator[Finding]:
    reported = {finding.details["node"] for finding in known if finding.code == Codes.KUBELET_NAME}
    for (user, node), request in kubelets.items():
        if node not in reported:
            outside = "" if NODES in request.groups else f", outside the group {NODES}"
            finding = kubelet_name_finding(node, f"The kubelet of {node} calls as {user}{outside}")
            yield replace(finding, details={**finding.details, "user": user})


def _undecided(request: Request, verdicts: Verdicts) -> Finding:
    reason, fix = verdicts.undecided[request]
    message = f"Whether {request.user} may {Permission.of(request)} is undecided: {reason}."
    details = {"count": verdicts.counts[request], "subject": request.user}
    return Finding(Codes.UNDECIDED, "warning", message, fix, request=request, details=details)


def _as_decided(requests: Iterable[Request]) -> Iterator[Finding]:
    if users := Counter(request.user for request in requests):
        message = (
            f"Left refused, as denied before: {plural(users.total(), 'permission')} of {first_few(sorted(users))}."
        )
        yield Finding(Codes.REQUEST_DENIED, "info", message)


def _rows(refused: Iterable[Request], undecided: Iterable[Request]) -> Iterator[dict[str, Any]]:
    by_user: dict[str, Counter[str]] = defaultdict(Counter)
    for column, requests in (("refused", refused), ("undecided", undecided)):
        for request in requests:
            by_user[request.user][column] += 1
    for user, counts in sorted(by_user.items()):
        yield {"user": user, "refused": counts["refused"], "undecided": counts["undecided"]}
