"""The roles that take the place of one binding, and what they cannot cover."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import filterfalse

from rbac_repair.changes.backups.pure.replacements import replacement, replacements_in, under_its_names
from rbac_repair.components.pure.gaps import ComponentNeed, component_needs
from rbac_repair.components.pure.node_role import node_need_replacing
from rbac_repair.diagnosis.pure.losses import component_losses
from rbac_repair.features.narrow.pure.ground import Ground, only_these
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import Text
from rbac_repair.model.objects import (
    GET_NAMESPACES,
    Obj,
    Ref,
    role_of,
    subjects_of,
)
from rbac_repair.model.permission import Need, Permission, minimal, uncovered
from rbac_repair.model.plan import Plan, Write, in_safe_order, same_content
from rbac_repair.model.report import Finding, stop
from rbac_repair.model.request import Request
from rbac_repair.model.span import Span
from rbac_repair.model.subject import AUTHENTICATED, Subject
from rbac_repair.model.words import first_few
from rbac_repair.proposals.component_roles import plan_repair
from rbac_repair.proposals.fitting import Fit
from rbac_repair.proposals.learning import Background, learn
from rbac_repair.proposals.omissions import why_unfit
from rbac_repair.proposals.proposer import propose
from rbac_repair.proposals.reasons import new_namespace_findings
from rbac_repair.proposals.settling import Trial, trials
from rbac_repair.rbac.evaluation.default_roles import restored
from rbac_repair.rbac.evaluation.derived import Extended
from rbac_repair.rbac.evaluation.effects import given_by, simulate
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.rbac.evaluation.unlogged_checks import harmless_checks
from rbac_repair.rbac.evaluation.widening import Step, widening_findings
from rbac_repair.rbac.risks.table import risk_of
from rbac_repair.usage.pure.role_writes import RoleWrite

_UNLOGGED = "no audit log would show its use, and it is harmless"
_EVENTS = [Permission(verb, group, "events") for group in ("", "events.k8s.io") for verb in ("create", "patch")]


@dataclass(frozen=True)
class Replacement:
    writes: tuple[Write, ...]
    """All but the removal of the binding."""
    kept: Mapping[Subject, list[str]]
    """Each subject's permissions, and the existing roles that it is bound to."""
    required: tuple[Request, ...]
    """What the binding allows today, and must still be allowed without it."""
    findings: tuple[Finding, ...]
    trials: tuple[Trial, ...]
    after: Policy
    """The replacements, and what they rely on."""
    by_node: Sequence[Request] = ()
    """A request of each kind that is left to the Node authorizer."""


@dataclass(frozen=True, kw_only=True)
class Narrowing:
    ground: Ground
    rest: Policy
    """What is left to rely on."""
    binding: Obj
    removed: bool = False
    used: Sequence[Request] = ()
    """The logged requests that the binding allows, less those that the Node authorizer allows too."""
    first_seen: Mapping[Request, int] = field(default_factory=dict)
    """All that their callers asked, and since when."""
    span: Span | None = None
    role_writes: Sequence[RoleWrite] = ()
    needs: Sequence[ComponentNeed] = ()
    workload_accounts: Collection[Subject] = ()
    kubelets_are_called: bool = False
    """Whether the log shows kubelets asking about their own clients."""
    logs_events: bool = True
    namespaces: Collection[str]
    """Those in which a Role can be created."""
    allow_risky: bool = False
    exact: bool = False
    new_namespaces: Collection[Subject] = ()

    def plan(self) -> Replacement:
        repair = self._repair()
        rest = simulate(self.rest, repair) if repair else self.rest
        components = [need.request for need in self._losses(rest)]
        handed_out, unknown = self._behind_writes(rest)
        lost = [each for each in self.used if not rest.allows(each)]
        unfit = {each: why for each in lost if (why := why_unfit(each, Permission.of(each), ()))}
        logged = [each for each in lost if each not in unfit]
        background = self._background(rest, [*logged, *components, *handed_out])
        needs, homeless, makers = self._placed(logged, background, exact=self.exact)
        unlogged = self._placed([*components, *handed_out], background, exact=True)[0]
        proposal = propose(needs, background, allow_risky=self.allow_risky, exact=self.exact)
        beside = propose(unlogged, background, allow_risky=self.allow_risky, exact=True)

        kept: dict[Subject, set[Permission]] = defaultdict(set)
        for subject, permissions in (*proposal.rules.items(), *beside.rules.items()):
            if not subject.is_node:
                kept[subject].update(filter(background.admits, permissions))
        harmless = {} if self.exact else self._harmless(Extended(rest, self._objects(kept, proposal.fits)))
        for subject, unseen in harmless.items():
            kept[subject].update(unseen)
        objects = self._objects(kept, proposal.fits)
        own, after = self._writes(objects), Extended(rest, objects)

        notes = [each for each in (*proposal.findings, *beside.findings) if each.code != Codes.MISSING_NAMESPACE]
        omitted = [
            *(each for each in notes if each.code == Codes.OMITTED),
            *(left_out(each, *why) for each, why in unfit.items()),
            *unknown,
            *self._for_nodes(needs, after),
        ]
        findings = (
            *self._breakages(after),
            *own.findings,
            *map(omission_stop, omitted),
            *(each.as_stop() for each in makers),
            *self._homeless(filterfalse(after.allows, homeless), told={each.details["subject"] for each in makers}),
            *(each for each in notes if each.code != Codes.OMITTED),
            *widening_findings(Step(who, each, _UNLOGGED) for who, held in harmless.items() for each in held),
        )
        needed = (*self.used, *handed_out, *(need.request for need in self.needs if self._only.allows(need.request)))
        shown = replace(proposal, rules={subject: minimal(held) for subject, held in kept.items()})
        lasting = set(logged).difference(homeless)
        return Replacement(
            in_safe_order([*repair, *own.writes]),
            {subject: listed for subject in kept if (listed := shown.listed(subject))},
            tuple(filter(after.allows, dict.fromkeys(needed))),
            findings,
            tuple(trials(lasting, self.first_seen, self.span, background, exact=self.exact)),
            after,
        )

    def _background(self, rest: Policy, requests: Iterable[Request]) -> Background:
        holders = {}
        for request in requests:
            caller, permission = Subject.of_user(request.user), Permission.of(request)
            holders[caller, permission] = holders[caller, _unplaced(permission)] = self._holder(request)
        return Background(
            requests=self.first_seen,
            whole=True,
            policy=rest,
            shelf=self.ground.lasting,
            ceiling=given_by(self.policy, self.binding),
            new_namespaces=self.new_namespaces,
            holders=holders,
            # A group's other members may get only what this binding gave them too.
            teams=Subject("Group", AUTHENTICATED) in subjects_of(self.binding),
        )

    @property
    def policy(self) -> Policy:
        return self.ground.policy

    @cached_property
    def _only(self) -> Policy:
        return only_these(self.policy, [self.binding])

    @cached_property
    def _earlier(self) -> list[Obj]:
        return replacements_in(self.policy, self.binding)

    def _harmless(self, after: Policy) -> dict[Subject, list[Permission]]:
        """What each holder keeps although the log cannot show that it is used."""
        used: dict[Subject, set[Permission]] = {subject: set() for subject in subjects_of(self.binding)}
        used |= {
            each: set() for each in self.workload_accounts if self._binds(Request(user=each.user, groups=each.groups))
        }
        for request in self.used:
            used.setdefault(self._holder(request), set()).add(Permission.of(request))
        given, place = given_by(self.policy, self.binding), Ref.of(self.binding).namespace
        events = [] if self.logs_events else [each._replace(namespace=place) for each in _EVENTS]
        known = {need.subject for need in self.needs}
        found = {}
        for subject, seen in used.items():
            shared = subject.is_default_account and (subject.kind == "Group" or not self.allow_risky)
            if not (shared or subject.is_everyone or subject.is_node or subject in known):
                wanted = {*harmless_checks(given, seen, kubelets_are_called=self.kubelets_are_called), *events}
                wanted -= uncovered(wanted, given)
                found[subject] = [each for each in sorted(wanted) if not (risk_of(each) or after.holds(subject, each))]
        return {subject: permissions for subject, permissions in found.items() if permissions}

    def _losses(self, after: Policy) -> list[ComponentNeed]:
        needs = [need for need in self.needs if self._only.allows(need.request)]
        return component_losses(self._only, after, needs) if needs else []

    def _repair(self) -> tuple[Write, ...]:
        """Components get the roles that `repair` would give them, and that it keeps up to date."""
        if Ref.of(self.binding).namespace:
            return ()
        gaps = self._losses(self.rest)
        lost = (each for each in self.used if Permission.of(each)[:3] == GET_NAMESPACES[:3])
        if any(Subject.of_user(each.user).is_node and not self.rest.allows(each) for each in lost):
            gaps += component_needs([node_need_replacing(str(Ref.of(self.binding)))], self.ground.defaults)
        if not gaps:
            return ()
        # What it will not grant by itself becomes part of the proposal, and is judged there.
        return plan_repair(self.ground.lasting.without([Ref.of(self.binding)]), gaps, self.ground.defaults).writes

    def _behind_writes(self, rest: Policy) -> tuple[list[Request], list[Finding]]:
        """The permissions that writers of roles must keep, and the writes for which those cannot be known."""
        needed: list[Request] = []
        unknown = []
        for write in self.role_writes:
            request, exemptions = write.request, write.exemptions(self.policy)
            if not self._binds(request) or all(map(rest.allows, exemptions)):
                continue
            held = write.handed_out(self.policy)
            if held is not None and all(map(self.policy.allows, held)):
                needed += (each for each in held if self._only.allows(each) and not rest.allows(each))
            elif held is not None:
                needed += filter(self._only.allows, exemptions)
            else:
                why = f"it wrote {write}, which is not there to show what its writer must hold"
                unknown.append(left_out(exemptions[0], why, "Grant it what such roles hold."))
        return needed, list({each.message: each for each in unknown}.values())

    def _binds(self, request: Request) -> bool:
        return any(self._only.grants_to(request.user, request.groups, request.namespace))

    def _holder(self, request: Request) -> Subject:
        """Access that came with a group stays with it, so that it ends when a person leaves the group.

        The groups that Kubernetes itself fills are split up by user.
        """
        caller = Subject.of_user(request.user)
        bound = [grant.subject for grant in self._only.grants_to(request.user, request.groups)]
        if caller.is_node or caller.is_anonymous or any(map(_is_everyone_of_a_kind, bound)):
            return caller
        return caller if caller in bound or not bound else min(bound)

    def _placed(
        self, requests: Iterable[Request], background: Background, *, exact: bool
    ) -> tuple[list[Need], list[Request], list[Finding]]:
        """The needs, the requests in namespaces that can hold no Role, and the clients that make such namespaces."""
        asked = {each: Need(Subject.of_user(each.user), Permission.of(each)) for each in requests}
        widened, habits = learn(asked.values(), background, allow_risky=self.allow_risky, exact=exact)
        needs, homeless = set(), []
        for request, (caller, permission, _) in asked.items():
            place = widened[caller, permission].permissions[0].namespace
            if not place or place in self.namespaces:
                needs.add(Need(caller, permission))
            elif _unplaced(permission) != permission and not Ref.of(self.binding).namespace:
                needs.add(Need(caller, _unplaced(permission)))
            else:
                homeless.append(request)
        return sorted(needs), homeless, list(new_namespace_findings(widened, habits, background))

    def _objects(
        self, kept: Mapping[Subject, Collection[Permission]], fits: Mapping[Subject, Sequence[Fit]]
    ) -> list[Obj]:
        made = (replacement(self.binding, who, held, fits.get(who, ())) for who, held in sorted(kept.items()))
        return [obj for objects in made for obj in objects]

    def _writes(self, objects: Iterable[Obj]) -> Plan:
        """While the binding is there it covers an earlier attempt's roles. Once it has gone, those only grow."""
        wanted = {Ref.of(obj): obj for obj in objects}
        writes = [] if self.removed else [Write(obj, None) for obj in self._earlier if Ref.of(obj) not in wanted]
        for ref, obj in wanted.items():
            present = self.policy.objects.get(ref)
            write = Write(present, restored(present, obj) if self.removed else obj)
            if not same_content(*write):
                writes.append(write)
        alike = under_its_names(self.ground.lasting, self.binding)
        others = (obj for obj in alike if Ref.of(obj) in wanted or role_of(obj) in wanted)
        messages = (f"{Ref.of(obj)} is not ours, and uses the name of a replacement." for obj in others)
        findings = (Finding(Codes.CONFLICT, "error", message, "Delete or rename it.") for message in messages)
        return Plan(tuple(writes), tuple(findings))

    def _for_nodes(self, needs: Iterable[Need], after: Policy) -> Iterator[Finding]:
        """A proposal counts `get namespaces` as met by the one node role, which may not have been planned."""
        for subject, permission, _ in needs:
            if subject.is_node and permission[:3] == GET_NAMESPACES[:3] and not after.holds(subject, permission):
                yield left_out(permission.request(subject), "the role for all nodes cannot take its place", "")

    def _breakages(self, after: Policy) -> Iterator[Finding]:
        by_component = defaultdict(list)
        for need in self._losses(after):
            by_component[need.installation.name].append(need.permission)
        for name, lost in by_component.items():
            message = f"Without {Ref.of(self.binding)}, {name} could no longer {first_few(lost)}."
            yield stop(Codes.WOULD_BREAK, message, "Grant that another way, then run this again.")

    def _homeless(self, requests: Iterable[Request], told: Container[str]) -> Iterator[Finding]:
        by_user = defaultdict(set)
        for request in (each for each in requests if each.user not in told):
            by_user[request.user].add(request.namespace)
        creators = {each.user for each in self.used if Permission.of(each) == Permission("create", "", "namespaces")}
        for user, names in sorted(by_user.items()):
            message = f"{user} gets no role in namespaces that do not exist now: {first_few(sorted(names))}."
            fix = "If it works in short-lived namespaces, grant it that access cluster-wide first."
            details = {"subject": user, "namespaces": sorted(names)}
            finding = Finding(Codes.MISSING_NAMESPACE, "warning", message, fix, details=details)
            yield finding.as_stop() if user in creators else finding


def omission_stop(omitted: Finding) -> Finding:
    return replace(omitted.as_stop(), details={"subject": _subject_of(omitted.request), **omitted.details})


def _is_everyone_of_a_kind(subject: Subject) -> bool:
    return subject.kind == "Group" and (subject.is_everyone or subject.is_default_account or subject.is_node)


def _unplaced(permission: Permission) -> Permission:
    """A ClusterRole can name a namespace that does not exist."""
    itself = permission[1:4] == ("", "namespaces", permission.namespace)
    return permission._replace(namespace="") if itself else permission


def _subject_of(request: Request | None) -> str:
    return "" if request is None else request.user or f"group:{request.groups[0]}"


def left_out(request: Request, why: str, fix: Text) -> Finding:
    message = f"Left out for {request.user}: {Permission.of(request)}, because {why}."
    return Finding(Codes.OMITTED, "warning", message, fix, request=request)
