"""Which of the requests in an audit log RBAC and the Node authorizer will refuse."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from rbac_repair.access.namespaces import missing_namespaces
from rbac_repair.diagnosis.logged_requests import Verdicts
from rbac_repair.diagnosis.observe import Observation
from rbac_repair.diagnosis.switch_hazards import kubelet_name_finding
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import run
from rbac_repair.model.permission import Permission
from rbac_repair.model.report import Finding, Report, Severity
from rbac_repair.model.request import Request, in_order
from rbac_repair.model.subject import NODES, Subject
from rbac_repair.model.words import first_few, plural
from rbac_repair.proposals.learning import Background, work_in_new_namespaces
from rbac_repair.proposals.omissions import refusal_code
from rbac_repair.proposals.proposer import propose_for_requests
from rbac_repair.rbac.evaluation.node_authorizer import node_name


def with_forecast(
    diagnosis: Report,
    observation: Observation,
    verdicts: Verdicts,
    *,
    severity: Severity,
    background: Background,
    to_widen: Iterable[Request],
    allow_risky: bool,
    exact: bool,
    denied: Container[Request],
    gone_namespaces: Container[str],
) -> Report:
    """The diagnosis, with a finding for each request that will be refused, and the roles that prevent it.

    A person has decided that the `denied` ones are to be refused. In a namespace that has gone, nothing can break.
    The requests `to_widen` are allowed, and get roles for where they will come next.
    """
    repaired = observation.effective.with_objects(diagnosis.objects)
    refused = in_order(request for request in verdicts.refused if request not in denied)
    undecided = in_order(verdicts.undecided.keys() - verdicts.of_gone_pods)
    unrepaired = [request for request in refused if not repaired.allows(request)]
    kubelets = _misnamed_kubelets(refused)
    background = replace(background, policy=repaired)
    proposal = propose_for_requests(
        [*unrepaired, *to_widen, *work_in_new_namespaces(background)],
        background,
        allow_risky=allow_risky,
        exact=exact,
        kubelets={user for user, _ in kubelets},
    )
    repairable = verdicts.refused.difference(unrepaired)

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
    rows = tuple(_rows(refused, undecided))
    return replace(diagnosis, findings=findings, objects=objects, rows=rows, asked=tuple(background.requests))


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
