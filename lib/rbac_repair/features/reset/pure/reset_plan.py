"""The steps of a reset. Each plans from the policy that the steps before it left."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field

from rbac_repair.components.pure.gaps import ComponentNeed, gaps_in
from rbac_repair.components.pure.installation import Installation
from rbac_repair.components.pure.node_role import plan_marking
from rbac_repair.diagnosis.pure.losses import caller_losses, component_losses, describe_losses, sparing_workloads
from rbac_repair.diagnosis.pure.stale import plan_prune, unpruned_findings
from rbac_repair.features.reset.pure.kubelets import (
    Kubelets,
    departed_nodes,
    despite_down_nodes,
    sparing_kubelets,
    unproven_nodes,
)
from rbac_repair.features.reset.pure.temporary_bindings import (
    plan_temporary_removal,
    temporary_bindings,
    with_temporary_bindings,
)
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import Text
from rbac_repair.model.mode import ObservedMode
from rbac_repair.model.objects import Ref, subjects_of
from rbac_repair.model.plan import Plan, Write
from rbac_repair.model.report import Finding
from rbac_repair.model.subject import Identity, Subject
from rbac_repair.model.words import first_few
from rbac_repair.proposals.component_roles import plan_repair
from rbac_repair.rbac.defaults.damage import manager_of, plan_restore
from rbac_repair.rbac.defaults.node_workaround import node_bindings, plan_settling, plan_unbinding, suspended_bindings
from rbac_repair.rbac.evaluation.default_roles import Defaults
from rbac_repair.rbac.evaluation.effective import effective_policy
from rbac_repair.rbac.evaluation.effects import simulate, takes_away
from rbac_repair.rbac.evaluation.policy import Policy

Step = Callable[[Policy], Plan]


@dataclass(frozen=True, kw_only=True)
class Reset:
    installations: Sequence[Installation]
    needs: Sequence[ComponentNeed]
    defaults: Defaults
    mode: ObservedMode
    caller: Identity | None
    running: frozenset[Subject]
    """The service accounts that workloads run as, recognised or not."""
    overlooked: bool
    """Whether some component is running that these settings leave out, or may be and could not be read."""
    all_defaults: bool
    prune: bool
    accounts: Container[Subject] = ()
    """The service accounts of kube-system, where the controller manager makes one for each controller."""
    spares_workloads: bool = True
    """False once a person has overridden the stop for `unknown_workloads`."""
    defined: frozenset[str] = frozenset()
    """The names of the caller's own components."""
    kubelets: Kubelets = field(default_factory=Kubelets)
    unknown_workloads: Mapping[Subject, Ref] = field(default_factory=dict)
    """By their accounts, workloads that the reset could take from, and whose needs no template gives."""

    @property
    def before_leases(self) -> tuple[Step, ...]:
        return (self.repair, self.mark)

    @property
    def after_leases(self) -> tuple[Step, ...]:
        # Restoring and pruning can clear the way for a binding that the first repair had to refuse.
        return (self.restore, self.cut_back, self.repair, self.remove_temporary_bindings)

    def plan_all(self, policy: Policy) -> Plan:
        """The whole reset, supposing that every node goes on working."""
        writes: list[Write] = []
        findings: list[Finding] = []
        for step in (*self.before_leases, self.unbind, self.settle, *self.after_leases):
            plan = step(policy)
            policy = simulate(policy, plan.writes) if plan.writes else policy
            writes += plan.writes
            findings += plan.findings
        return Plan(tuple(writes), tuple(findings))

    def repair(self, policy: Policy) -> Plan:
        """What `repair` does, and also for needs that only an object about to be restored meets today."""
        passing = [Ref.of(temporary) for temporary in temporary_bindings(policy)]
        now = effective_policy(policy, self.mode, lambda: self.defaults)
        later = simulate(now.without(passing), [*plan_unbinding(now), *self._restoration(now).writes])
        gaps = [*gaps_in(now, self.needs), *gaps_in(later, self.needs)]
        return Plan(
            tuple(with_temporary_bindings(policy, plan_repair(policy.without(passing), gaps, self.defaults).writes))
        )

    def mark(self, policy: Policy) -> Plan:
        return Plan(plan_marking(policy, self.installations))

    def unbind(self, policy: Policy) -> Plan:
        if not (writes := plan_unbinding(policy)):
            return Plan()
        if objections := self._unprovable(policy) or self._unreplaced(policy, writes):
            return Plan(findings=tuple(objections))
        managed = ((Ref.of(binding), manager_of(binding)) for binding in node_bindings(policy))
        findings = (
            Finding(
                Codes.MANAGED, "warning", f"{manager} manages {ref}, and may bind nodes again.", "Change it there too."
            )
            for ref, manager in managed
            if manager
        )
        return Plan(writes, (*findings, *departed_nodes(self.kubelets), *despite_down_nodes(self.kubelets)))

    def settle(self, policy: Policy) -> Plan:
        objections = self._unprovable(policy) if suspended_bindings(policy) else []
        return Plan(plan_settling(policy, put_back=bool(objections)), tuple(objections))

    def restore(self, policy: Policy) -> Plan:
        plan = self._restoration(policy)
        safe = self._without_losses(policy, plan.writes)
        return Plan(tuple(with_temporary_bindings(policy, safe.writes)), plan.findings + safe.findings)

    def cut_back(self, policy: Policy) -> Plan:
        if not self.prune:
            return Plan()
        passing = set(map(Ref.of, temporary_bindings(policy)))
        writes = [write for write in plan_prune(policy, self.installations, self.defined) if write.ref not in passing]
        unexplained = self.running - {need.subject for need in self.needs}
        if writes and (self.overlooked or any(unexplained & set(subjects_of(w.before or {})) for w in writes)):
            # Its CNI plugin calls as someone whom no pod runs as, so there is no telling which roles are its own.
            message = (
                f"Nothing was pruned, because a workload that these settings do not cover may still depend on "
                f"{first_few(write.ref for write in writes)}."
            )
            fix = "Use the settings with which the roles were made, or delete them with kubectl."
            return Plan(findings=(Finding(Codes.KEPT, "warning", message, fix),))
        safe = self._without_losses(policy, writes)
        return Plan(safe.writes, (*safe.findings, *unpruned_findings(policy, self.defined, self.running)))

    def remove_temporary_bindings(self, policy: Policy) -> Plan:
        return Plan(plan_temporary_removal(policy))

    def _restoration(self, policy: Policy) -> Plan:
        """Until the server loads RBAC, missing defaults are normal."""
        if not self.mode.rbac_loaded:
            return Plan()
        return plan_restore(policy, self.defaults, everything=self.all_defaults, accounts=self.accounts)

    def _without_losses(self, policy: Policy, writes: Sequence[Write]) -> Plan:
        """The writes; or if removing anything is unsafe, those that only add."""
        removals = [write for write in writes if takes_away(write)]
        if not removals:
            return Plan(tuple(writes))
        for_nodes = sparing_kubelets(policy, writes)
        spared = sparing_workloads(policy, for_nodes.writes, self.unknown_workloads)
        if not self.spares_workloads:
            spared = Plan(for_nodes.writes, spared.findings)
        if self.mode.uncertainty:
            cause = f"the authorization mode is unknown: {self.mode.uncertainty}"
        elif lost := self._losses(policy, writes) or self._losses(policy, spared.writes):
            cause = f"that would take {first_few(lost)}"
        else:
            return Plan(spared.writes, for_nodes.findings + spared.findings)
        message = f"Nothing was removed from {first_few(write.ref for write in removals)}, because {cause}."
        refusal = Finding(Codes.REMOVAL_REFUSED, "error", message)
        return Plan(tuple(write for write in writes if not takes_away(write)), (refusal,))

    def _losses(self, policy: Policy, writes: Sequence[Write]) -> list[str]:
        after = simulate(policy, writes)
        return describe_losses(component_losses(policy, after, self.needs), caller_losses(policy, after, self.caller))

    def _unprovable(self, policy: Policy) -> list[Finding]:
        """Why renewed leases would not show that every kubelet works without its binding."""
        if objection := self._mode_objection():
            return [_stays_bound(objection, "Have every API server enforce RBAC,Node, then run this again.")]
        return unproven_nodes(policy, self.kubelets, self._restoration(policy).writes)

    def _unreplaced(self, policy: Policy, writes: Sequence[Write]) -> list[Finding]:
        if gaps := [gap for gap in gaps_in(policy, self.needs) if gap.subject.is_node]:
            cause = f"no narrow role lets them {gaps[0].permission} yet"
            return [_stays_bound(cause, "Clear the other errors, then run this again.")]
        if lost := self._losses(policy, writes):
            cause = f"unbinding them would take {first_few(lost)}"
            return [_stays_bound(cause, "Grant that another way, then run this again.")]
        return []

    def _mode_objection(self) -> str:
        if self.mode.uncertainty:
            return f"the authorization mode is unknown: {self.mode.uncertainty}"
        if not self.mode.enforces_rbac:
            return f"the API server runs {self.mode.name}, so nothing would show that kubelets work without it"
        return "" if self.mode.node else "the API server is not seen to run the Node authorizer"


def _stays_bound(cause: str, fix: Text) -> Finding:
    return Finding(Codes.WORKAROUND_KEPT, "error", f"Nodes stay bound to system:node, because {cause}.", fix)
