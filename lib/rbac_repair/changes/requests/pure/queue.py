"""What goes into the queue of requests, how much of it, and what has been settled."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace as with_fields
from datetime import datetime
from itertools import chain, count, zip_longest

from msgspec.structs import replace

from rbac_repair.changes.grants.pure.offer import risks, why_never
from rbac_repair.changes.requests.pure.record import Ask, PermissionRequest, id_in_name, is_grantable, read_request
from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import Obj, is_ours
from rbac_repair.model.permission import Need, Permission, minimal
from rbac_repair.model.stored import clipped
from rbac_repair.model.subject import NODES, Subject
from rbac_repair.proposals.learning import Background, learn
from rbac_repair.rbac.evaluation.policy import Policy, rule_allows
from rbac_repair.rbac.risks.table import risk_of

PER_SUBJECT = 10
PER_TENANT = 30
SHARED = 150
"""Beyond this many, only a tenant with nothing pending gets a place."""
OVERALL = 250
_PERMISSIONS_EACH = 20
_PERMISSIONS_IN_A_BUNDLE = 2000
_EVIDENCE_LINES = 5
_EVIDENCE_LENGTH = 300
_GROUPS = 30
_LARGEST_COUNT = 10**15


class Queue:
    """Our ConfigMaps by ID. Those that cannot be trusted are in `faults`, the others in `requests`."""

    def __init__(self, config_maps: Iterable[Obj]) -> None:
        self.stored = {id_in_name(obj): obj for obj in config_maps if is_ours(obj, "request")}
        self.requests: dict[str, PermissionRequest] = {}
        self.faults: dict[str, InputError] = {}
        self._denied: dict[Subject, set[Permission]] = defaultdict(set)
        self._asked: dict[tuple[Subject, Permission], str] = {}
        for identifier, obj in self.stored.items():
            try:
                request = self.requests[identifier] = read_request(obj)
            except InputError as error:
                self.faults[identifier] = error
                continue
            if request.state == "denied":
                self._denied[request.subject].update(request.permissions)
            else:
                self._asked.update({(request.subject, each): identifier for each in request.permissions})
        self.pending = {key: request for key, request in self.requests.items() if request.state == "pending"}
        self._per_subject = Counter(request.subject for request in self.pending.values())
        self._per_tenant = Counter(tenant_of(request.subject) for request in self.pending.values())

    def is_denied(self, subject: Subject, permission: Permission) -> bool:
        """Denying something for every name denies it for each. A denied wildcard denies only itself."""
        return not self._denied.get(subject, set()).isdisjoint((permission, permission._replace(name="")))

    def asking_for(self, subject: Subject, permission: Permission) -> str:
        """The ID of the pending request that holds the permission, if there is one."""
        unpinned = permission._replace(name="")
        return self._asked.get((subject, permission)) or self._asked.get((subject, unpinned), "")

    def without(self, identifiers: Container[str]) -> Queue:
        return Queue(obj for key, obj in self.stored.items() if key not in identifiers) if identifiers else self

    def has_room(self, subject: Subject) -> bool:
        total, own = len(self.pending) + len(self.faults), self._per_tenant[tenant_of(subject)]
        return self._per_subject[subject] < PER_SUBJECT and own < PER_TENANT and total < (SHARED if own else OVERALL)

    def settled(self, policy: Policy) -> list[str]:
        """The pending requests in which nothing is left to decide."""
        return [
            identifier
            for identifier, request in self.pending.items()
            if all(
                self.is_denied(request.subject, each) or is_allowed(policy, request.subject, request.groups, each)
                for each in request.refused
            )
        ]


def tenant_of(subject: Subject) -> Subject:
    """Whoever owns a namespace can make any number of service accounts in it, so they count as one."""
    return subject._replace(name="") if subject.kind == "ServiceAccount" else subject


def fair_share(asks: Iterable[Ask], most: int) -> list[Ask]:
    """Up to so many: every subject's first, then every subject's second, and so on."""
    turns: dict[Subject, Iterator[int]] = defaultdict(count)
    return sorted(asks, key=lambda ask: next(turns[ask.need.subject]))[:most]


def is_allowed(policy: Policy, subject: Subject, groups: Iterable[str], permission: Permission) -> bool:
    """The evaluator decides, because under AlwaysAllow the server says yes to everything."""
    known = (*subject.groups, *groups)
    grants = policy.grants_to(subject.user, known, permission.namespace)
    return any(rule_allows(rule, permission) for grant in grants for rule in policy.rules(grant.role))


def why_not_filed(ask: Ask) -> str:
    subject, permission, _ = ask.need
    if NODES in ask.groups and not why_never(subject):
        return "it is in the group of nodes"
    return why_never(subject) or (
        "" if is_grantable(subject, permission) else "no RBAC rule can express what it asked for"
    )


def widened_asks(asks: Sequence[Ask], queue: Queue, background: Background, *, exact: bool) -> list[Ask]:
    """The asks for each subject's job, with the reasons. What is pending counts as part of that job.

    What is risky takes consent when it is approved, so none is needed here.
    """
    subjects = {ask.need.subject for ask in asks}
    pending = (request for request in queue.pending.values() if request.subject in subjects)
    earlier = (Need(request.subject, each) for request in pending for each in request.permissions)
    callers = (with_fields(ask.need.permission.request(ask.need.subject), groups=ask.groups) for ask in asks)
    background = with_fields(background, requests=background.requests or list(callers))
    widened = learn([*(ask.need for ask in asks), *earlier], background, allow_risky=True, exact=exact).widened
    merged: dict[tuple[Subject, Permission, tuple[str, ...]], Ask] = {}
    # What both plain and risky work need must not wait for the risky request.
    for ask in sorted(asks, key=lambda each: bool(risk_of(each.need.permission))):
        subject, seen, reason = ask.need
        permissions, steps, _ = widened[subject, seen]
        whys = {step.permission: f"widened to {step.permission}, because {step.why}" for step in steps}
        # With its own namespace among them, a decision on the request is a decision on what was refused.
        own = permissions[0]._replace(namespace=seen.namespace)
        for each in dict.fromkeys((own, *permissions)):
            why = "; ".join(filter(None, [reason, whys.get(each)]))
            known = merged.get((subject, each, ask.groups), Ask(Need(subject, each, why), ask.groups, 0, own))
            refused = known._replace(times=known.times + ask.times, beside=None)
            merged[subject, each, ask.groups] = refused if each == own else known
    return list(merged.values())


def new_requests(
    asks: Iterable[Ask], now: datetime, *, bundle: bool, by_subject: bool = False
) -> list[PermissionRequest]:
    """One request for each subject and resource. Tenants take turns.

    With `bundle` a subject has one in all, and with `by_subject` one for what is plain and one for what is risky.
    """
    together: dict[tuple[object, ...], list[Ask]] = defaultdict(list)
    for ask in asks:
        subject, each = ask.need.subject, ask.beside or ask.need.permission
        # A risky permission stands apart, so that it does not hold up the plain ones beside it.
        topic = () if bundle or by_subject else (each.namespace, each.group, each.resource, each.path)
        together[subject, topic, not bundle and bool(risk_of(each) or risk_of(ask.need.permission))].append(ask)
    by_tenant: dict[Subject, list[PermissionRequest]] = defaultdict(list)
    for group in together.values():
        subject = group[0].need.subject
        by_tenant[tenant_of(subject)] += _requests(subject, group, now, bundle or by_subject)
    return [request for request in chain.from_iterable(zip_longest(*by_tenant.values())) if request]


def repeated(request: PermissionRequest, asks: Sequence[Ask], now: datetime) -> PermissionRequest:
    """The request with further evidence."""
    lines = (*request.evidence, *(clipped(ask.need.reason, _EVIDENCE_LENGTH) for ask in asks if ask.need.reason))
    return replace(
        request,
        evidence=tuple(dict.fromkeys(lines))[:_EVIDENCE_LINES],
        count=min(max(request.count, 0) + sum(ask.times for ask in asks), _LARGEST_COUNT),
        last_seen=now,
    )


def _requests(subject: Subject, asks: list[Ask], now: datetime, bundle: bool) -> Iterator[PermissionRequest]:
    size = _PERMISSIONS_IN_A_BUNDLE if bundle else _PERMISSIONS_EACH
    for start in range(0, len(asks), size):
        part = asks[start : start + size]
        permissions = tuple(sorted({ask.need.permission for ask in part}))
        # Only a group that every refused call came with can settle all of them.
        groups = set.intersection(*(set(ask.groups) for ask in part)) - set(subject.groups)
        blank = PermissionRequest(
            subject=subject,
            permissions=permissions,
            companions=tuple(sorted(set(permissions) - {ask.need.permission for ask in part if not ask.beside})),
            risk=tuple(risks(subject, minimal(permissions))),
            groups=tuple(clipped(group, _EVIDENCE_LENGTH) for group in sorted(groups)[:_GROUPS]),
            count=0,
            first_seen=now,
            last_seen=now,
        )
        yield repeated(blank, part, now)
