"""Filing requests for what was refused, and clearing away those that are settled."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from rbac_repair.access.cluster_name import names_its_cluster
from rbac_repair.access.live import Cluster
from rbac_repair.changes.requests.pure.queue import (
    Queue,
    is_allowed,
    new_requests,
    repeated,
    why_not_filed,
    widened_asks,
)
from rbac_repair.changes.requests.pure.record import Ask, PermissionRequest, read_request, request_ref
from rbac_repair.changes.writer import Writer, admission_finding, converge
from rbac_repair.kube.reading import read_policy
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import joined, run, suggest
from rbac_repair.model.errors import AdmissionError, ConflictError, InputError
from rbac_repair.model.objects import HOME, Ref, is_ours, our_selector
from rbac_repair.model.permission import Need, Permission
from rbac_repair.model.plan import Write
from rbac_repair.model.report import Finding, Report
from rbac_repair.model.stored import now
from rbac_repair.model.subject import Subject, parse_subjects
from rbac_repair.model.words import first_few, plural
from rbac_repair.proposals.learning import Background, work_in_new_namespaces
from rbac_repair.proposals.omissions import why_unfit
from rbac_repair.proposals.proposer import need_of

_RESERVE_SECONDS = 3.0
_FORECAST = "seen in an audit log, and allowed by no role"


def read_queue(cluster: Cluster) -> Queue:
    return Queue(cluster.list("ConfigMap", HOME, labels=our_selector("request")))


@names_its_cluster
def file_requests(
    cluster: Cluster, report: Report, *, exact: bool = False, new_namespaces: str | Iterable[str] = ()
) -> Report:
    """File what the report shows that a grant would fix, except what `repair` closes. Nothing is granted.

    A subject gets one request, and a second for what is risky. Filing the same findings again writes nothing.
    """
    kubelets = {each.details.get("user", "") for each in report.findings if each.code == Codes.KUBELET_NAME}
    findings = tuple(each for each in report.findings if _is_for_a_person(each, kubelets))
    asks = list(asks_in(Report(findings=findings), _FORECAST))
    whole = "AlwaysAllow" in report.mode.observed
    background = Background(requests=report.asked, whole=whole, new_namespaces=parse_subjects(new_namespaces))
    asks += (Ask(need_of(each, _FORECAST), each.groups) for each in work_in_new_namespaces(background))
    # No role can be put in a namespace that has gone, so it would hold up the rest of its subject's request.
    places = {"", *(Ref.of(each).name for each in (cluster.list("Namespace") if asks else ()))}
    gone = {ask.need.permission.namespace for ask in asks} - places
    withdrawn = _withdraw_outside(cluster, places) if asks else Report()
    filed = withdrawn.followed_by(
        file_asks(cluster, asks, exact=exact, standing=True, background=background, places=places)
    )
    if any(finding.code == Codes.REQUEST_FILED for finding in filed.findings):
        filed = replace(filed, next_step=suggest("To see what is pending, run: {}", "requests"))
    if not gone:
        return filed
    message = f"No request is filed for a namespace that does not exist: {first_few(sorted(gone))}."
    return replace(filed, findings=(*filed.findings, Finding(Codes.OMITTED, "warning", message)))


def _withdraw_outside(cluster: Cluster, places: set[str]) -> Report:
    """Delete a forecast's pending requests whose namespace has gone since, so that the rest is filed afresh."""
    queue, writer = read_queue(cluster), Writer(cluster)
    for identifier, request in queue.pending.items():
        forecast = request.evidence and request.evidence[0].startswith(_FORECAST)
        if forecast and not places.issuperset(each.namespace for each in request.permissions):
            with suppress(ConflictError):
                writer.apply([Write(queue.stored[identifier], None)])
    return Report(changes=writer.changes)


def _is_for_a_person(finding: Finding, kubelets: set[str]) -> bool:
    request, details = finding.request, finding.details
    if request is None or details.get("repairable") or details.get("component"):
        return False
    return not why_unfit(request, Permission.of(request), kubelets)


def file_asks(
    cluster: Cluster,
    asks: Iterable[Ask],
    *,
    bundle: bool = False,
    exact: bool = False,
    standing: bool = False,
    background: Background | None = None,
    places: Container[str] | None = None,
    dry_run: bool = False,
) -> Report:
    """File what today's policy still refuses. Nothing is granted, and an error means that it should be tried again.

    With `bundle`, all that a subject lacks is one request, and it is not widened: it was worked out, not observed.
    `standing` asks are all that is known of their subjects and come again unchanged, so repeats are not counted.
    With `places`, nothing is filed for any other namespace.
    """
    eligible, findings = _screened(asks)
    if not eligible:
        return Report(findings=tuple(findings), summary="No request was filed.")
    # In this order, a request that is approved meanwhile is either still queued or already allowed.
    queue, policy = read_queue(cluster), read_policy(cluster)

    def is_open(ask: Ask) -> bool:
        subject, permission, _ = ask.need
        return not queue.is_denied(subject, permission) and not is_allowed(policy, subject, ask.groups, permission)

    background = background or Background()
    # What such a client may do in one namespace is still to be asked for in all.
    seen = [ask for ask in eligible if is_open(ask) or ask.need.subject in background.new_namespaces]
    wanted = widened_asks(seen, queue, background, exact=exact or bundle)
    wanted = [ask for ask in wanted if places is None or ask.need.permission.namespace in places]
    by_request: dict[str, list[Ask]] = defaultdict(list)
    for ask in filter(is_open, wanted):
        by_request[queue.asking_for(*ask.need[:2])].append(ask)
    fresh = by_request.pop("", [])
    if denied := Counter(ask.need.subject for ask in eligible if queue.is_denied(*ask.need[:2])):
        message = f"Not filed again, as denied before: {plural(denied.total(), 'permission')} of {first_few(denied)}."
        findings.append(Finding(Codes.REQUEST_DENIED, "info", message))

    writer = Writer(cluster, dry_run=dry_run)
    try:
        requests = new_requests(fresh, now(), bundle=bundle, by_subject=standing)
        findings += _create(writer, queue, requests, set(queue.settled(policy)) if requests else set())
        for identifier, repeats in by_request.items():
            # A count is not worth running out of time for.
            if not standing and cluster.transport.seconds_left > _RESERVE_SECONDS:
                _merge(writer, identifier, repeats)
            findings.append(_filed(queue.requests[identifier], "is pending already"))
    except AdmissionError as error:
        findings.append(admission_finding(error))
    created = sum(write.before is None for write in writer.done)
    rest = ", and the queue has no room for the rest" if any(each.code == Codes.QUEUE_FULL for each in findings) else ""
    summary = f"{plural(created, 'request')} {'would be ' if dry_run else ''}filed{rest}."
    return Report(findings=tuple(findings), changes=writer.changes, summary=summary)


def asks_in(report: Report, evidence: str, subject: Subject | None = None) -> Iterator[Ask]:
    """The requests of the findings that a grant would fix, for `subject` or else for whoever made each."""
    for finding in report.findings:
        if finding.grant_is_fix and (request := finding.request):
            need = Need(subject or Subject.of_user(request.user), Permission.of(request), evidence)
            yield Ask(need, request.groups, finding.details.get("count", 1))


@names_its_cluster
def clear_settled_requests(cluster: Cluster) -> Report:
    """Delete the pending requests that have become allowed. Denials stay, so that they hold."""
    queue, writer = read_queue(cluster), Writer(cluster)
    for identifier in queue.settled(read_policy(cluster)) if queue.pending else ():
        # One that has just been changed, perhaps denied, is for the next run to judge.
        with suppress(ConflictError):
            writer.apply([Write(queue.stored[identifier], None)])
    return Report(changes=writer.changes)


def _screened(asks: Iterable[Ask]) -> tuple[list[Ask], list[Finding]]:
    eligible = []
    left_out: dict[str, dict[Subject, None]] = defaultdict(dict)
    for ask in asks:
        if why := why_not_filed(ask):
            left_out[why][ask.need.subject] = None
        else:
            eligible.append(ask)
    messages = (f"No request is filed for {first_few(subjects)}: {why}." for why, subjects in left_out.items())
    return eligible, [Finding(Codes.OMITTED, "warning", message) for message in messages]


def _create(writer: Writer, queue: Queue, requests: list[PermissionRequest], settled: set[str]) -> list[Finding]:
    """The `settled` requests take no room: they are not listed, so nobody could make room by deciding them."""
    findings, queue = [], queue.without(settled)
    no_room: Counter[Subject] = Counter()
    for request in requests:
        if not queue.has_room(request.subject):
            no_room[request.subject] += 1
            continue
        try:
            writer.apply([Write(None, request.config_map())])
            findings.append(_filed(request, "would be filed" if writer.dry_run else "is filed"))
        except ConflictError:
            findings.append(_taken(writer.cluster, request))
        # Other units file too. Counting afresh keeps each of them to one request beyond a cap.
        if writer.dry_run:
            queue = Queue([*queue.stored.values(), request.config_map()])
        else:
            queue = read_queue(writer.cluster).without(settled)
    if no_room:
        message = f"The queue has no room for {plural(no_room.total(), 'more request')} of {first_few(no_room)}."
        findings.append(
            Finding(
                Codes.QUEUE_FULL,
                "warning",
                message,
                joined("Approve or deny some, and the next filing adds the rest.", run("requests")),
            )
        )
    return findings


def _taken(cluster: Cluster, request: PermissionRequest) -> Finding:
    """Why a request's name was in use."""
    ref = request_ref(request.id)
    present = cluster.get(ref)
    try:
        if present and not is_ours(present, "request"):
            raise InputError(f"{ref} is named like ours but lacks rbac-repair's label.")
        if present:
            read_request(present)
    except InputError as error:
        return Finding(Codes.CONFLICT, "warning", f"{error} It is left alone.", evidence="confirmed")
    return _filed(request, "has just been filed by someone else")


def _merge(writer: Writer, identifier: str, asks: list[Ask]) -> None:
    """Count repeats, unless the request has been decided or spoilt since it was listed."""

    def attempt() -> None:
        present = writer.cluster.get(request_ref(identifier))
        if present and (request := Queue([present]).pending.get(identifier)):
            writer.apply([Write(present, repeated(request, asks, now()).config_map(present))])

    with suppress(ConflictError):
        converge(attempt)


def _filed(request: PermissionRequest, outcome: str) -> Finding:
    message = f"Request {request.id} for {request.subject} to {first_few(request.permissions)} {outcome}."
    return Finding(Codes.REQUEST_FILED, "info", message, run("requests"), details={"id": request.id})
