"""Giving back what a removed binding would have allowed."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from rbac_repair.access.cluster_name import names_its_cluster
from rbac_repair.access.live import Cluster
from rbac_repair.changes.events import event_about, leave_events
from rbac_repair.changes.probation.pure import roles
from rbac_repair.changes.probation.pure.claims import Claim, claims_in
from rbac_repair.changes.probation.pure.plan import Gift, Held, Outcome, Scene, plan_giving_back
from rbac_repair.changes.probation.pure.wording import event_name, gift_finding, gift_text, held_findings, summary_of
from rbac_repair.changes.probation.store import namespace_uids, remove_needless_roles, stored_probations
from rbac_repair.changes.requests.filing import file_asks, read_queue
from rbac_repair.changes.requests.pure.queue import fair_share
from rbac_repair.changes.requests.pure.record import Ask
from rbac_repair.changes.writer import Writer, admission_finding, await_verdicts, converge
from rbac_repair.kube.reading import read_policy
from rbac_repair.kube.reviews import review_each, review_self
from rbac_repair.model.codes import Codes
from rbac_repair.model.errors import AdmissionError, ApiError, ConflictError, RefusedError
from rbac_repair.model.objects import HOME, Ref
from rbac_repair.model.permission import Need, Permission, expand
from rbac_repair.model.report import Finding, Report
from rbac_repair.model.request import Request
from rbac_repair.model.stored import LaterFormatError, now
from rbac_repair.model.subject import RBAC_GROUP, Subject
from rbac_repair.proposals.learning import Background
from rbac_repair.usage.pure.event import AuditEvent

PERMISSIONS = tuple(
    Permission(verb, group, resource, namespace=namespace)
    for verbs, group, resources, namespace in (
        ("escalate bind get list create update delete", RBAC_GROUP, "roles clusterroles", ""),
        ("get list create delete", RBAC_GROUP, "rolebindings clusterrolebindings", ""),
        ("list", "", "namespaces serviceaccounts", ""),
        ("create", "", "events", ""),
        ("create", "authorization.k8s.io", "subjectaccessreviews", ""),
        ("get list create delete", "", "configmaps", HOME),
    )
    for resource in resources.split()
    for verb in verbs.split()
)
_MOST_PLANS = 3
_MOST_ASKS = 2000


def may_give_back(cluster: Cluster) -> bool:
    """Whether the caller has `PERMISSIONS`, which are all that `give_back` and `clear_ended` use.

    In every namespace:
    - roles, clusterroles: get, list, create, update, delete, escalate, bind
    - rolebindings, clusterrolebindings: get, list, create, delete
    - namespaces, serviceaccounts: list
    - events, subjectaccessreviews: create

    In kube-system:
    - configmaps: get, list, create, delete

    Whoever may escalate and bind can make itself cluster admin.
    """
    return all(review_self(cluster, each.request(Subject("User", ""))).allowed for each in PERMISSIONS)


@names_its_cluster
def give_back(
    cluster: Cluster, refused: Mapping[AuditEvent, int], *, only: Collection[Ref] | None = None, dry_run: bool = False
) -> Report:
    """Give back what is still refused and a binding under probation gave. For what is risky it files requests.

    `only` names the removed bindings to consider. Anyone may have made the events up.
    """
    running, faults = stored_probations(cluster)
    claims = list(claims_in(refused, (each for each in running if only is None or each.binding in only)))
    if not claims:
        return Report(findings=tuple(faults), dry_run=dry_run, summary=summary_of([], dry_run=dry_run))
    giving = _Giving(Writer(cluster, dry_run=dry_run), claims)
    try:
        converge(giving.attempt)
    except ConflictError as error:
        giving.failures.append(Finding(Codes.INCOMPLETE, "error", f"Not everything was given back. {error}"))
    except LaterFormatError as error:
        message = f"Nothing is given back while a request that may be a denial cannot be read. {error}"
        giving.failures.append(Finding(Codes.LATER_FORMAT, "error", message))
    gifts, outcome = giving.made, giving.outcome
    if gifts and not dry_run:
        gifts = _outlasting(giving.writer, gifts)
    unconfirmed = [] if dry_run else await_verdicts(cluster, (each for gift in gifts for each in gift.proofs))
    findings = (gift_finding(gift, dry_run=dry_run, unconfirmed=unconfirmed) for gift in gifts)
    report = Report(
        findings=(*faults, *giving.failures, *findings, *held_findings(outcome)),
        changes=giving.writer.changes,
        objects=giving.writer.objects if dry_run else (),
        dry_run=dry_run,
        summary=summary_of(gifts, dry_run=dry_run),
    )
    asked = [each for each in outcome.held if each.for_a_person]
    return report.followed_by(_file(cluster, asked, dry_run=dry_run)) if asked else report


class _Giving:
    def __init__(self, writer: Writer, claims: list[list[Claim]]) -> None:
        self.writer, self._cluster, self._claims = writer, writer.cluster, claims
        self.outcome = Outcome()
        self.made: list[Gift] = []
        self.failures: list[Finding] = []
        self._verdicts: dict[Request, bool] = {}

    def attempt(self) -> None:
        """One role that cannot be written holds up no other."""
        self.outcome, self.failures, conflict = self._plan(), [], None
        for gift in self.outcome.gifts:
            try:
                self._give(gift)
            except ConflictError as error:
                conflict = error
            except AdmissionError as error:
                self.failures.append(admission_finding(error))
            except RefusedError:
                raise
            except ApiError as error:
                message = f"{gift.slot.subject} did not get back what it was refused. {error}"
                self.failures.append(Finding(Codes.INCOMPLETE, "error", message, evidence="confirmed"))
        if conflict:
            raise conflict

    def _plan(self) -> Outcome:
        """Another authorizer may allow what RBAC does not. The server is asked only about what would be given."""
        scene = self._read()
        for _ in range(_MOST_PLANS):
            outcome = plan_giving_back((each for each in self._claims if not self._is_allowed(each[0])), scene)
            unasked = {each for gift in outcome.gifts for each in gift.proofs} - self._verdicts.keys()
            self._verdicts |= {each: said.allowed for each, said in review_each(self._cluster, unasked).items()}
            refused = [gift for gift in outcome.gifts if not any(self._verdicts[each] for each in gift.proofs)]
            if len(refused) == len(outcome.gifts):
                break
        return replace(outcome, gifts=refused)

    def _is_allowed(self, claim: Claim) -> bool:
        return bool(self._verdicts) and self._verdicts.get(claim.as_asked, False)

    def _read(self) -> Scene:
        cluster = self._cluster
        queue = read_queue(cluster)
        if later := next((each for each in queue.faults.values() if isinstance(each, LaterFormatError)), None):
            raise later
        unnamed = any(each.subject.namespace and not each.is_named for claims in self._claims for each in claims)
        accounts = map(Ref.of, cluster.list("ServiceAccount", whole=False) if unnamed else ())
        return Scene(
            requests=queue.requests.values(),
            accounts={Subject(ref.kind, ref.name, ref.namespace) for ref in accounts},
            namespaces=namespace_uids(cluster),
            policy=read_policy(cluster),
            now=now(),
        )

    def _give(self, gift: Gift) -> None:
        if gift.probation.until <= now():
            return
        role = self.writer.apply(gift.writes)[0].after
        self.made.append(gift)
        if role and not self.writer.dry_run:
            name, text = event_name(role, gift), gift_text(gift, dry_run=False)
            leave_events(self._cluster, [event_about(role, name, roles.PURPOSE, "Warning", "GivenBack", text)])


def _outlasting(writer: Writer, gifts: list[Gift]) -> list[Gift]:
    """An `undo` that ran meanwhile has not seen these roles, so they are taken back here."""
    running = {each.binding for each in stored_probations(writer.cluster).running}
    if ended := {gift.slot.binding for gift in gifts} - running:
        converge(lambda: remove_needless_roles(writer, ended))
    removed = {write.ref for write in writer.done if write.after is None}
    return [gift for gift in gifts if gift.slot.role not in removed]


def _file(cluster: Cluster, held: Sequence[Held], *, dry_run: bool) -> Report:
    probations = {each.claim.probation.binding: each.claim.probation for each in held}
    ceiling = {each for ref, probation in probations.items() for each in expand(probation.rules, ref.namespace)}
    asks = fair_share(map(_ask, sorted(held, key=lambda each: not each.claim.is_named)), _MOST_ASKS)
    return file_asks(cluster, asks, standing=True, background=Background(ceiling=ceiling), dry_run=dry_run)


def _ask(held: Held) -> Ask:
    probation, subject, permission, request, times = held.claim
    reason = f"refused to {request.user} without {probation.binding}, and not given back, because {held.why}"
    return Ask(Need(subject, permission, reason), () if subject.kind == "Group" else request.groups, times)
