"""Carrying out the steps of a reset on a live cluster."""

from __future__ import annotations

from collections.abc import Sequence

from rbac_repair.changes.backups.store import BackupStore
from rbac_repair.changes.writer import RollBack, Writer, await_other_servers, await_unbinding, converge
from rbac_repair.features.reset.leases import silent_nodes
from rbac_repair.features.reset.pure.reset_plan import Reset, Step
from rbac_repair.kube.reading import read_node_names, read_policy
from rbac_repair.kube.writes import server_dry_run
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import suggest
from rbac_repair.model.errors import ApiError
from rbac_repair.model.objects import role_of, subjects_of
from rbac_repair.model.permission import expand
from rbac_repair.model.plan import Plan, Write, same_content
from rbac_repair.model.report import Finding
from rbac_repair.model.words import plural
from rbac_repair.rbac.defaults.node_workaround import plan_settling, suspended_bindings
from rbac_repair.rbac.evaluation.policy import Policy

_MOST_DRY_RUNS = 5
_PUT_BACK = RollBack(
    lambda writer: writer.apply(plan_settling(read_policy(writer.cluster), put_back=True)),
    suggest("Nodes may be left unbound from system:node. Run this again: {}", "reset-roles"),
)


class Resetting:
    """Each step plans again from a fresh read, and may touch only the objects in the plan that was shown."""

    def __init__(self, writer: Writer, store: BackupStore, reset: Reset, shown: Sequence[Write]) -> None:
        self._writer, self._cluster, self._store, self._reset = writer, writer.cluster, store, reset
        self._shown = {write.ref for write in shown}
        self._read: Policy | None = None
        self.findings: list[Finding] = []

    def run(self) -> None:
        for step in self._reset.before_leases:
            self._take(step)
        self._unbind_nodes()
        for step in self._reset.after_leases:
            self._take(step)

    def _unbind_nodes(self) -> None:
        planned, resumed = self._reset.unbind(self._policy()).writes, bool(suspended_bindings(self._policy()))
        if planned or resumed:
            kubelets = self._reset.kubelets
            # Without the earlier attempt's list, any lease may be that of a kubelet which it has cut off.
            unknown = kubelets.departed if resumed and self._store.renewing() is None else ()
            nodes = sorted({*kubelets.renewing, *read_node_names(self._cluster), *unknown} - {*kubelets.overridden})
            if nodes and not resumed and not self._can_put_back(planned):
                return
            self._read = None
            self._store.record_renewing(nodes, resumed=bool(suspended_bindings(self._policy())))
        # A fault or a signal must not leave a kubelet cut off with nobody watching.
        with self._writer.guard(_PUT_BACK):
            silent = self._try_without_bindings()
        if silent:
            message = (
                "The bindings to system:node were put back, because without them these nodes did not renew their"
                f" Leases: {', '.join(silent)}."
            )
            fix = "Give each kubelet the name system:node:NODE in the group system:nodes, then run this again."
            details = {"nodes": silent}
            self.findings.append(Finding(Codes.WORKAROUND_KEPT, "error", message, fix, "confirmed", details=details))

    def _try_without_bindings(self) -> list[str]:
        """Returns the nodes for whose sake the bindings went back."""
        unbound = self._take(self._reset.unbind)
        if not suspended_bindings(self._policy()):
            return []
        # There is nothing to wait for where the bindings go back whatever the leases show.
        if not self._reset.settle(self._policy()).findings and (silent := self._silent_nodes(unbound)):
            self._writer.roll_back(_PUT_BACK)
            self._read = None
            return silent
        self._take(self._reset.settle)
        return []

    def _can_put_back(self, planned: Sequence[Write]) -> bool:
        """An admission policy may let these bindings go, and forbid their return."""
        try:
            for write in planned[:_MOST_DRY_RUNS]:
                server_dry_run(self._cluster, write.before or {}, update=True)
        except ApiError as error:
            if error.status == 404:
                return True  # Another reset has got there first.
            message = f"Nodes stay bound to system:node, because unbinding them could not be reverted. {error}"
            fix = "Have admission allow these bindings until the reset is done."
            self.findings.append(Finding(Codes.WORKAROUND_KEPT, "error", message, fix, "confirmed"))
            return False
        return True

    def _silent_nodes(self, unbound: Sequence[Write]) -> list[str]:
        nodes = {*self._reset.kubelets.renewing, *(self._store.renewing() or ())}
        nodes -= set(self._reset.kubelets.overridden)
        if not nodes:
            return []
        if unbound:
            self._await_authorizer(unbound[-1])
        self._writer.progress(f"Waiting for {plural(len(nodes), 'node')} to renew their leases")
        silent = silent_nodes(self._cluster, nodes)
        self._read = None
        return silent

    def _await_authorizer(self, last: Write) -> None:
        """A renewal proves nothing until the authorizer has stopped using the bindings."""
        binding = last.before or {}
        node = next(subject for subject in subjects_of(binding) if subject.is_node)
        held = sorted(expand(self._policy().rules(role_of(binding)), last.ref.namespace))
        if held:
            await_unbinding(self._cluster, held[0].request(node), last.ref)
        await_other_servers()

    def _take(self, step: Step) -> list[Write]:
        def attempt() -> tuple[Plan, list[Write]]:
            plan = step(self._policy())
            writes = [write for write in plan.writes if write.ref in self._shown]
            if writes:
                self._read = None
                self._store.record(writes)
            landed = self._writer.apply(writes)
            # A webhook may have changed what was stored, and `undo` must know that state for ours.
            self._store.record(
                [new for new, old in zip(landed, writes, strict=True) if not same_content(new.after, old.after)]
            )
            return plan, landed

        plan, landed = converge(attempt)
        self.findings += plan.findings
        return landed

    def _policy(self) -> Policy:
        self._read = self._read or read_policy(self._cluster)
        return self._read
