"""Planning the bindings of one run together, so that each that is ready can go whatever becomes of the others."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from rbac_repair.access.live import Cluster
from rbac_repair.changes.gate import Gate
from rbac_repair.diagnosis.affected_clients import workloads_of
from rbac_repair.diagnosis.observe import Observation
from rbac_repair.features.narrow.evidence import BindingEvidence, blind_spots, settling
from rbac_repair.features.narrow.pure.ground import ByHolder, Ground, only_these
from rbac_repair.features.narrow.pure.outcome import Candidate, Outcome
from rbac_repair.features.narrow.pure.plan import Narrowing, Replacement
from rbac_repair.features.narrow.pure.sweep import Sweep, is_all_used
from rbac_repair.features.narrow.pure.target import ownership
from rbac_repair.features.narrow.pure.unlogged import unlogged_losses
from rbac_repair.features.narrow.pure.ways_in import WaysIn
from rbac_repair.kube.background import side_by_side
from rbac_repair.kube.lookup import field_managers
from rbac_repair.kube.reviews import who_am_i
from rbac_repair.model.objects import Obj, Ref, dig, subjects_of
from rbac_repair.model.permission import minimal, uncovered
from rbac_repair.model.report import Finding
from rbac_repair.model.stored import moment_text, now
from rbac_repair.model.subject import Subject
from rbac_repair.rbac.evaluation.derived import Extended
from rbac_repair.rbac.evaluation.effects import given_by
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.rbac.risks.open_access import open_access
from rbac_repair.usage.evidence import Evidence


class Choices(NamedTuple):
    min_span: float
    allow_risky: bool
    exact: bool
    new_namespaces: tuple[Subject, ...]


@dataclass
class Campaign:
    cluster: Cluster
    stored: Observation
    bindings: Sequence[Obj]
    """An interrupted run may have removed some of them."""
    swept: Collection[Ref]
    """Those of them that nobody has named."""
    evidence: Evidence
    choices: Choices
    gate: Gate

    def __post_init__(self) -> None:
        self.seen = seen = self.stored.with_policy(self.stored.policy.with_objects(self.bindings))
        self._log = BindingEvidence(seen, self.evidence, self.bindings, self.choices.min_span, exact=self.choices.exact)
        self._caller = who_am_i(self.cluster)
        self._taken, self._skipped = self._sweep()
        self._ground = Ground(seen.policy, self._taken, seen.defaults)
        self._needs = ByHolder(seen.needs, lambda need: need.request)
        subjects = {subject for binding in self._taken for subject in subjects_of(binding)}
        self._workloads = ByHolder(workloads_of(self.cluster, subjects), lambda each: each[0])
        active = (obj for obj in self.cluster.list("Namespace") if dig(obj, "status", "phase") == "Active")
        self._namespaces = {Ref.of(obj).name for obj in active}
        self._owners = self._read_owners()

    def outcome(self, about_the_run: Iterable[Finding]) -> Outcome:
        planned = {Ref.of(each): self._candidate(each, self._ground.rest) for each in self._taken}
        needless = {ref for ref, each in planned.items() if ref in self.swept and not any(each.lost.values())}
        planned |= self._relying_on_those_that_stay(planned, needless)
        candidates = list(self._keeping_ways_in([each for ref, each in planned.items() if ref not in needless]))
        findings = [*about_the_run, *self._log.stops()]
        # Closing the backup would leave a removal unverified, so what stops that binding stops all.
        common = self.gate.in_the_way(
            [*findings, *(one for each in candidates if each.removed for one in each.findings)]
        )
        stops = {each.ref: list(dict.fromkeys([*common, *self.gate.in_the_way(each.findings)])) for each in candidates}
        return Outcome(candidates=candidates, stops=stops, skipped=self._skipped, findings=findings)

    def _sweep(self) -> tuple[list[Obj], dict[Ref, str]]:
        policy = self.seen.policy
        sweep = Sweep(
            policy=policy,
            caller=self._caller,
            components={need.subject for need in self.seen.needs},
            trusted=self.seen.settings.namespaces,
            accepted={each.binding for each in open_access(policy) if each.accepted},
            old_enough=moment_text(now() - timedelta(seconds=self.choices.min_span)),
        )
        taken, skipped = [], {}
        for binding in self.bindings:
            ref, used = Ref.of(binding), self._log.use_of(binding).by_rbac
            if ref in self.swept and is_all_used(policy, binding, used):
                continue
            if ref in self.swept and (why := sweep.why_skipped(binding, used)):
                skipped[ref] = why
            else:
                taken.append(binding)
        return taken, skipped

    def _read_owners(self) -> dict[Ref, list[Finding]]:
        present = [ref for ref in map(Ref.of, self._taken) if ref in self.stored.policy.objects]
        writers = dict(zip(present, side_by_side(partial(field_managers, self.cluster), present), strict=True))
        defaults = self.seen.defaults
        return {Ref.of(each): list(ownership(each, defaults, writers.get(Ref.of(each), ()))) for each in self._taken}

    def _relying_on_those_that_stay(
        self, planned: Mapping[Ref, Candidate], needless: Collection[Ref]
    ) -> dict[Ref, Candidate]:
        """Second plans, which need no role for what another binding gives that is sure to stay.

        That binding is never a wider one, which would then be all that its subjects have.
        """
        policy, lasting = self.seen.policy, self._ground.lasting
        staying = {ref for ref, each in planned.items() if ref in needless or self.gate.in_the_way(each.findings)}
        pool = only_these(lasting, (lasting.objects[ref] for ref in staying if ref in lasting.objects))
        # A deployer's binding is replaced by a commit, at a time that we do not know.
        settled, again = (
            {*needless, *(ref for ref, findings in self._owners.items() if self.gate.in_the_way(findings))},
            {},
        )
        for ref in sorted(planned, key=lambda each: (each not in staying, each)) if staying else ():
            binding = planned[ref].binding
            given = given_by(policy, binding)
            callers = {(each.user, each.groups) for each in self._log.use_of(binding).by_rbac}
            callers.update((each.user, each.groups) for each in subjects_of(binding))
            shared = {grant.binding for each in callers for grant in pool.grants_to(*each, ref.namespace or None)}
            others = (lasting.objects[each] for each in sorted((shared - {ref}) & staying))
            partners = [each for each in others if uncovered(given, given_by(policy, each))]
            if partners and ref not in settled:
                again[ref] = self._candidate(binding, Extended(self._ground.rest, partners))
                if not self.gate.in_the_way(again[ref].findings):
                    staying.discard(ref)
                    settled.update(map(Ref.of, partners))
        return again

    def _keeping_ways_in(self, candidates: Sequence[Candidate]) -> Iterator[Candidate]:
        going = (each.binding for each in candidates if not self.gate.in_the_way(each.findings))
        ways_in = WaysIn(self.seen.policy, going, self.seen.mode, self._caller)
        for candidate in candidates:
            findings = (*ways_in.objections(candidate.binding), *candidate.findings)
            if not self.gate.in_the_way(findings):
                ways_in.remove(candidate.binding)
            yield replace(candidate, findings=findings)

    def _candidate(self, binding: Obj, rest: Policy) -> Candidate:
        ref, log, policy = Ref.of(binding), self._log, self.seen.policy
        plan, given = self._replacement(binding, rest), given_by(policy, binding)
        known = {need.subject for need in self._needs.of(binding)}
        held = {each: plan.after.permissions(each.user, each.groups) for each in subjects_of(binding)}
        findings = (
            *self._owners[ref],
            *log.stops_of(binding),
            *plan.findings,
            *settling(plan.trials, waived=not self.choices.min_span),
            *log.admission_losses(binding, plan.after),
            *unlogged_losses(policy, plan.after, binding, known),
            *log.unknown_members(binding),
            *log.silent_users(binding, plan.after, self._workloads.of(binding), known),
            *blind_spots(self.seen, binding, log.audit_policy),
        )
        return Candidate(
            binding=binding,
            removed=ref not in self.stored.policy.objects,
            plan=plan,
            lost={subject: sorted(minimal(uncovered(given, each))) for subject, each in held.items()},
            findings=findings,
        )

    def _replacement(self, binding: Obj, rest: Policy) -> Replacement:
        log, use = self._log, self._log.use_of(binding)
        plan = Narrowing(
            ground=self._ground,
            rest=rest,
            binding=binding,
            removed=Ref.of(binding) not in self.stored.policy.objects,
            used=use.by_rbac,
            first_seen=log.first_seen(binding),
            span=self.evidence.coverage.latest,
            role_writes=log.role_writes.of(binding),
            needs=self._needs.of(binding),
            workload_accounts={account for account, _ in self._workloads.of(binding)},
            kubelets_are_called=log.kubelets_are_called,
            logs_events=log.logs_events(binding),
            namespaces=self._namespaces,
            allow_risky=self.choices.allow_risky,
            exact=self.choices.exact,
            new_namespaces=self.choices.new_namespaces,
        ).plan()
        return replace(plan, by_node=use.by_node)
