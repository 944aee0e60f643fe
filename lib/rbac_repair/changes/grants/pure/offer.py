"""What a person may grant, and what they must be told first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rbac_repair.changes.grants.pure.record import object_name
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import ALLOW_RISKY
from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import BUILT_IN_NODE_ROLE, Obj, Ref, make_binding
from rbac_repair.model.permission import Permission, expand, minimal, uncovered
from rbac_repair.model.redaction import shown
from rbac_repair.model.report import Finding, Severity
from rbac_repair.model.subject import RBAC_GROUP, Subject
from rbac_repair.model.words import first_few
from rbac_repair.proposals.least_roles import least_roles
from rbac_repair.rbac.evaluation.aggregation import aggregated
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.rbac.risks.near_admin import powerful_accounts
from rbac_repair.rbac.risks.table import risk_of, writes_configmaps

_EDITS = ("update", "patch")
# A delete can orphan what the timer owns, and its status holds the time that it counts from.
_TIMER_EDITS = (
    *(Permission(verb, "batch", "jobs") for verb in (*_EDITS, "delete", "deletecollection")),
    *(Permission(verb, "batch", "jobs/status") for verb in _EDITS),
)
_TAKEOVERS = (
    Permission("create", "", "pods"),
    Permission("create", "", "pods/exec"),
    Permission("create", "", "serviceaccounts/token"),
    Permission("impersonate", "", "serviceaccounts"),
    *(Permission(verb, "", "secrets") for verb in ("get", "list", "create")),
    *(Permission(verb, "apps", "deployments") for verb in ("create", *_EDITS)),
)


@dataclass(frozen=True)
class Offer:
    """Access for one subject: these permissions in roles of our own, or by a binding to `role` in `namespace`."""

    subject: Subject
    permissions: frozenset[Permission]
    role: Ref | None = None
    namespace: str = ""
    groups: tuple[str, ...] = ()
    """Further groups that the subject is said to be in. They can only add warnings."""

    def __post_init__(self) -> None:
        if self.role == BUILT_IN_NODE_ROLE:
            raise InputError("Nobody is ever bound to system:node: it reads every Secret.")
        if why := why_never(self.subject):
            raise InputError(f"{self.subject} gets no grant: {why}.")

    @classmethod
    def of_role(cls, policy: Policy, subject: Subject, role: Ref, namespace: str) -> Offer:
        # An aggregated role holds its sources' rules as soon as the controller manager gets to it.
        rules = [*policy.rules(role), *aggregated(policy).rules(role)]
        offer = cls(subject, frozenset(expand(rules, namespace)), role, namespace)
        if role not in policy.objects:
            # Whoever created it later would decide what the grant holds.
            raise InputError(f"{role._replace(name=shown(role.name))} does not exist.")
        return offer

    @property
    def scopes(self) -> list[str]:
        """The namespaces that get a binding. An empty one stands for the whole cluster."""
        return [self.namespace] if self.role else sorted({each.namespace for each in minimal(self.permissions)})

    def objects(self, grant_id: str) -> list[Obj]:
        name = object_name("Role", grant_id)
        if self.role:
            return [make_binding(name, self.role, [self.subject], namespace=self.namespace, purpose="grant")]
        return least_roles(self.subject, self.permissions, name, "grant")


def why_never(subject: Subject) -> str:
    """Why no flag gets this subject a grant or a request; empty for one that may have them."""
    if subject.is_everyone or not subject.name:
        return "it means anonymous callers or all users"
    return "a node's access comes from the Node authorizer" if subject.is_node else ""


def risks(subject: Subject, permissions: Iterable[Permission]) -> list[str]:
    """A sentence for each way in which granting these is more than it looks."""
    by_risk = defaultdict(list)
    for permission in sorted(permissions):
        if risk := risk_of(permission):
            by_risk[risk].append(permission)
    shared = [f"Every pod that names no account would get what {subject} gets."] if subject.is_default_account else []
    return shared + [f"{first_few(listed)}: this {risk}." for risk, listed in by_risk.items()]


def objections(policy: Policy, offer: Offer, *, timed: bool, allow_risky: bool) -> list[Finding]:
    """Errors, or with `allow_risky` warnings."""
    severity: Severity = "warning" if allow_risky else "error"
    fix = "" if allow_risky else ALLOW_RISKY
    texts = (*risks(offer.subject, offer.permissions), *_neighbours(policy, offer))
    found = [Finding(Codes.RISKY, severity, text, fix) for text in texts]
    if timed:
        found += [Finding(Codes.OUTLIVES_EXPIRY, severity, text, fix) for text in _escapes(policy, offer)]
    return found


def edits_timers(permission: Permission) -> bool:
    return Permission(*permission[:3]) in _TIMER_EDITS


def _neighbours(policy: Policy, offer: Offer) -> Iterator[str]:
    """Whoever controls a namespace's pods, or their configuration, has the access of its service accounts."""
    for namespace in filter(None, offer.scopes):
        here = [each for each in offer.permissions if each.namespace == namespace]
        means = [each for each in here if writes_configmaps(each)]
        means += _held_of(
            (each._replace(namespace=namespace) for each in _TAKEOVERS), {e._replace(name="") for e in here}
        )
        others = [each for each in powerful_accounts(policy, namespace) if each != offer.subject] if means else []
        if others:
            wider = f"the access that {first_few(others)} has outside {namespace}"
            yield f"{first_few(sorted(means))}: this can lead to {wider}."


def _escapes(policy: Policy, offer: Offer) -> Iterator[str]:
    """How the subject could keep the access, by what it holds already and what it is about to get."""
    subject, scopes = offer.subject, offer.scopes
    held = policy.permissions(subject.user, (*subject.groups, *offer.groups)) | offer.permissions
    edits = (edit._replace(namespace=scope) for scope in scopes if scope for edit in _TIMER_EDITS)
    if means := _held_of(edits, held):
        yield f"{subject} could stop the timer, as it may {first_few(means)}."

    # Whoever holds a permission may put it in any role or binding that it can write, so names protect nothing.
    unnamed = {each._replace(name="") for each in held}
    places = {each.namespace for each in held} | {""} if "" in scopes else set(scopes)
    if means := _held_of((write for place in sorted(places) for write in _rbac_writes(place)), unnamed):
        yield f"{subject} could give itself the same access permanently, as it may {first_few(means)}."

    if means := sorted(filter(risk_of, offer.permissions)):
        yield f"What {subject} obtains or starts with {first_few(means)} does not end with the grant."


def _rbac_writes(namespace: str) -> Iterator[Permission]:
    prefix = "" if namespace else "cluster"
    yield from (Permission(verb, RBAC_GROUP, f"{prefix}rolebindings", "", namespace) for verb in ("create", *_EDITS))
    yield from (Permission(verb, RBAC_GROUP, f"{prefix}roles", "", namespace) for verb in _EDITS)


def _held_of(wanted: Iterable[Permission], held: set[Permission]) -> list[Permission]:
    listed = list(wanted)
    lacking = uncovered(listed, held)
    return [each for each in listed if each not in lacking]
