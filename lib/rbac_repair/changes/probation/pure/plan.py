"""What to give back for the claims, and what to hold back."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from rbac_repair.changes.probation.pure.claims import Claim, gave, rules_give
from rbac_repair.changes.probation.pure.limits import Denials, Risks, overlaps, why_never_given
from rbac_repair.changes.probation.pure.record import Probation
from rbac_repair.changes.probation.pure.roles import Slot, slots_in
from rbac_repair.changes.requests.pure.record import PermissionRequest
from rbac_repair.model.objects import BINDING_KINDS, PREFIX, Obj, Ref, role_of
from rbac_repair.model.permission import MANY, Need, Permission, expand, minimal, uncovered
from rbac_repair.model.plan import Write
from rbac_repair.model.request import Request
from rbac_repair.model.subject import Subject
from rbac_repair.proposals.learning import Background
from rbac_repair.proposals.proposer import propose
from rbac_repair.rbac.evaluation.aggregation import selects
from rbac_repair.rbac.evaluation.policy import Policy

PERMISSIONS_IN_A_ROLE = 100
ROLES_OF_AN_OWNER = 100
"""For one binding. An owner is a subject that it names, the other accounts of one namespace, or all other users."""
ROLES_OF_THE_UNNAMED = 500
"""For one binding: those of all the subjects that it does not name."""
PERMISSIONS_AT_ONCE = 500
_FULL = "the probation has given back as much as it may"


class Gift(NamedTuple):
    probation: Probation
    slot: Slot
    gained: list[Permission]
    proofs: list[Request]
    """For each permission that was missed, one of the requests that it allows."""
    writes: list[Write]


class Held(NamedTuple):
    claim: Claim
    why: str
    for_a_person: bool


@dataclass
class Outcome:
    gifts: list[Gift] = field(default_factory=list)
    held: list[Held] = field(default_factory=list)
    put_off: int = 0
    """How many claims are left for the next run."""


@dataclass(frozen=True, kw_only=True)
class Scene:
    """What the cluster holds."""

    policy: Policy
    requests: Iterable[PermissionRequest]
    namespaces: Mapping[str, str]
    """The UID of each in which a Role can be created."""
    accounts: Container[Subject]
    now: datetime


def plan_giving_back(claims: Iterable[Sequence[Claim]], scene: Scene) -> Outcome:
    """Of each refusal's claims, the first that stands is judged."""
    planner = _Planner(scene)
    by_slot: dict[Slot, list[Claim]] = defaultdict(list)
    for choices in claims:
        claim = next(filter(planner.stands, choices), None)
        if claim and planner.admits(claim):
            by_slot[Slot(claim.probation.binding, claim.subject, claim.permission.namespace)].append(claim)
    # A flood asks for much, or under names that the binding does not have, so it comes last.
    for slot, wanted in sorted(by_slot.items(), key=lambda item: (not item[1][0].is_named, len(item[1]), item[0])):
        planner.fill(slot, wanted)
    return planner.outcome


class _Planner:
    def __init__(self, scene: Scene) -> None:
        self.outcome = Outcome()
        self._scene, self._policy = scene, scene.policy
        self._risks, self._denials = Risks(scene.policy), Denials(scene.requests)
        self._slots = slots_in(scene.policy)
        self._owners: dict[Ref, Counter[Subject]] = {}
        self._left = PERMISSIONS_AT_ONCE
        objects = scene.policy.objects
        self._aggregates = [obj for obj in objects.values() if obj.get("aggregationRule")]
        self._bindings: dict[Ref, list[Obj]] = defaultdict(list)
        for ref, obj in objects.items():
            if ref.kind in BINDING_KINDS and (role := role_of(obj)).name.startswith(PREFIX):
                self._bindings[role].append(obj)

    def stands(self, claim: Claim) -> bool:
        probation, policy = claim.probation, self._policy
        place = probation.binding.namespace
        return (
            probation.until > self._scene.now
            and probation.binding not in policy.objects
            and (not place or self._scene.namespaces.get(place) == probation.namespace_uid)
            and self._would_give(probation, claim.permission)
            and not (policy.allows(claim.as_asked) or policy.holds(claim.subject, claim.permission))
        )

    def admits(self, claim: Claim) -> bool:
        """If it does not, the claim is among those that are held back."""
        if why := why_never_given(claim) or self._why_pointless(claim):
            self.outcome.held.append(Held(claim, why, False))
        elif why := self._risks.why_risky(claim.subject, claim.permission):
            self.outcome.held.append(Held(claim, why, True))
        return not why

    def fill(self, slot: Slot, claims: list[Claim]) -> None:
        probation, role = claims[0].probation, self._policy.objects.get(slot.role)
        if why := self._why_closed(slot, probation):
            self.outcome.held += (Held(claim, why, True) for claim in claims)
            return
        if self._left <= 0:
            self.outcome.put_off += len(claims)
            return
        claims = sorted(claims, key=lambda each: (-each.times, each.permission))
        claims, later = claims[:PERMISSIONS_AT_ONCE], claims[PERMISSIONS_AT_ONCE:]
        is_bound = slot.role_binding in self._policy.objects
        denied = set().union(*map(self._denials.against, claims))

        def is_safe(permission: Permission) -> bool:
            return (
                permission.namespace == slot.namespace
                and permission.name != MANY
                and self._would_give(probation, permission)
                and not self._risks.why_risky(slot.subject, permission)
                and not overlaps(permission, denied)
            )

        # Whoever can write the role may have added to it, and binding it would give that too.
        earlier = {each for each in slot.held(self._policy) if is_bound or is_safe(each)}
        proposed = self._proposed(slot, probation, {*earlier, *(claim.permission for claim in claims)})
        given, proofs = set(earlier), {}
        for claim in claims:
            widest, *beside = proposed.get(claim.permission, (claim.permission,))
            main = next(filter(is_safe, (widest, claim.permission)), None)
            if main is None:
                self.outcome.held.append(Held(claim, "a person has denied a part of it", True))
            elif main not in proofs:
                grown = (
                    given if len(given) > PERMISSIONS_IN_A_ROLE else minimal({*given, main, *filter(is_safe, beside)})
                )
                if len(grown) > PERMISSIONS_IN_A_ROLE:
                    self.outcome.held.append(Held(claim, _FULL, True))
                else:
                    given, proofs[main] = grown, claim.as_asked
        self.outcome.put_off += len(uncovered((claim.permission for claim in later), given))
        if not proofs:
            return
        writes = [Write(role, slot.new_role(given, self._scene.now, role))]
        writes += [] if is_bound else [Write(None, slot.new_binding())]
        gained = sorted(uncovered(given, earlier if is_bound else ()))
        self.outcome.gifts.append(Gift(probation, slot, gained, list(proofs.values()), writes))
        self._left -= len(proofs)
        self._roles_by_owner(probation)[_owner(probation, slot.subject)] += role is None

    def _would_give(self, probation: Probation, permission: Permission) -> bool:
        """What someone has since taken out of the role, the binding would not give today."""
        rules = self._policy.rules(probation.role) if probation.role in self._policy.objects else probation.rules
        return gave(probation, permission) and rules_give(rules, permission)

    def _why_pointless(self, claim: Claim) -> str:
        subject, place = claim.subject, claim.permission.namespace
        if place and place not in self._scene.namespaces:
            return "its namespace does not exist"
        if subject.kind == "ServiceAccount" and not claim.is_named and subject not in self._scene.accounts:
            return "that service account does not exist"
        return "a person has denied it" if overlaps(claim.permission, self._denials.against(claim)) else ""

    def _why_closed(self, slot: Slot, probation: Probation) -> str:
        """Why the slot's role cannot be made, or cannot grow."""
        objects = self._policy.objects
        role = objects.get(slot.role)
        bindings = [*self._bindings.get(slot.role, ()), *filter(None, [objects.get(slot.role_binding)])]
        if role and (slot not in self._slots or role.get("aggregationRule")):
            return f"{slot.role} is not as rbac-repair wrote it"
        if other := next((obj for obj in bindings if not slot.is_its_binding(obj)), None):
            return f"{Ref.of(other)} uses the name of its role, and is not as rbac-repair wrote it"
        labelled = role or slot.new_role((), self._scene.now)
        if not slot.namespace and (other := next((obj for obj in self._aggregates if selects(obj, labelled)), None)):
            return f"{Ref.of(other)} would collect the rules of its role"
        counts = self._roles_by_owner(probation)
        unnamed = sum(count for owner, count in counts.items() if not owner.name)
        owner = _owner(probation, slot.subject)
        is_full = counts[owner] >= ROLES_OF_AN_OWNER or (not owner.name and unnamed >= ROLES_OF_THE_UNNAMED)
        return _FULL if is_full and not role else ""

    def _roles_by_owner(self, probation: Probation) -> Counter[Subject]:
        if probation.binding not in self._owners:
            own = (slot for slot in self._slots if slot.binding == probation.binding)
            self._owners[probation.binding] = Counter(_owner(probation, slot.subject) for slot in own)
        return self._owners[probation.binding]

    def _proposed(
        self, slot: Slot, probation: Probation, seen: Iterable[Permission]
    ) -> dict[Permission, tuple[Permission, ...]]:
        """With the binding's rules in this one namespace as its ceiling, the proposer reaches into no other."""
        background = Background(policy=self._policy, ceiling=expand(probation.rules, slot.namespace), teams=False)
        proposal = propose((Need(slot.subject, each) for each in seen), background)
        return {permission: each.permissions for (_, permission), each in proposal.widened.items()}


def _owner(probation: Probation, subject: Subject) -> Subject:
    return subject if subject in probation.subjects else subject._replace(name="")
