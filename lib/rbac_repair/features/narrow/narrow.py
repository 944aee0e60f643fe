"""Replace one wide binding with the least roles for what was done through it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from rbac_repair.access.cluster_name import names_its_cluster
from rbac_repair.access.live import Cluster
from rbac_repair.access.server_flags import read_flags
from rbac_repair.changes.backups.pure.record import read_backup
from rbac_repair.changes.backups.store import BackupStore, stored_backups
from rbac_repair.changes.gate import UNCHANGED, Confirm, Despite, Gate
from rbac_repair.changes.plan_report import report_of
from rbac_repair.changes.writer import Writer, admission_finding
from rbac_repair.diagnosis.affected_clients import workloads_of
from rbac_repair.diagnosis.observe import Observation, observe
from rbac_repair.diagnosis.undo_stops import to_revert
from rbac_repair.features.narrow.evidence import (
    admission_losses,
    are_kubelets_called,
    blind_spots,
    log_stops,
    requests_through,
    settling,
    silent_users,
    still_admins,
    with_all_logs,
)
from rbac_repair.features.narrow.pure.plan import Narrowing, Replacement, binding_alone
from rbac_repair.features.narrow.pure.target import (
    binding_ref,
    lock_out,
    no_such_binding,
    ownership,
    removed_by,
    unfinished_work,
)
from rbac_repair.features.narrow.pure.unlogged import unknown_members, unlogged_losses
from rbac_repair.features.narrow.swap import Swap
from rbac_repair.files.disk import PathLike, read_text
from rbac_repair.files.signals import interruptible
from rbac_repair.kube.lookup import field_managers
from rbac_repair.kube.probes import ROUNDS_BEFORE_REMOVAL, observe_mode
from rbac_repair.kube.reviews import who_am_i
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import Text, suggest
from rbac_repair.model.errors import AdmissionError, InputError
from rbac_repair.model.mode import ServerFlags
from rbac_repair.model.objects import Obj, Ref, dig, subjects_of
from rbac_repair.model.permission import Permission
from rbac_repair.model.plan import Write
from rbac_repair.model.report import Finding, Progress, Report, no_progress
from rbac_repair.model.settings import Options, Settings
from rbac_repair.model.subject import Subject, parse_subjects
from rbac_repair.model.user_input import parse_duration, parse_list
from rbac_repair.model.words import plural
from rbac_repair.rbac.evaluation.effects import effects, simulate
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.rbac.risks.open_access import without_broad_groups
from rbac_repair.usage.evidence import Evidence, Paths, read_log
from rbac_repair.usage.pure.audit_policy import AuditPolicy, parse_audit_policy
from rbac_repair.usage.pure.coverage import MIN_SPAN
from rbac_repair.usage.pure.event import AuditEvent, first_asked
from rbac_repair.usage.pure.folding import listed_names
from rbac_repair.usage.pure.role_writes import role_writes
from rbac_repair.usage.pure.tally import Selection
from rbac_repair.usage.reader import LogReader, UsageRecord

if TYPE_CHECKING:
    from typing_extensions import Unpack

# The rest is for the writes, and for asking the server twice.
_SHARE_FOR_READING = 0.4


@interruptible()
@names_its_cluster
def narrow(
    cluster: Cluster,
    binding: str,
    *,
    namespace: str = "",
    audit_log: PathLike | Iterable[PathLike] | None = None,
    min_span: str | float = MIN_SPAN,
    despite: Despite = (),
    allow_risky: bool = False,
    drop_omitted: bool = False,
    exact: bool = False,
    new_namespaces: str | Iterable[str] = (),
    dry_run: bool = False,
    flags_file: PathLike | None = None,
    workers: int = 1,
    confirm: Confirm | None = None,
    progress: Progress = no_progress,
    **options: Unpack[Options],
) -> Report:
    """Replace a ClusterRoleBinding, or with `namespace` a RoleBinding, with roles for what `audit_log` shows.

    The log defaults to the one that `flags_file` names. `drop_omitted` is short for `despite` with the codes omitted
    and missing-namespace. `confirm` is shown the plan before anything is written. Signals are handled as in
    `reset_roles`: a binding whose removal is not verified yet is put back.
    """
    ref, span = binding_ref(binding, namespace), parse_duration(min_span)
    makers = parse_subjects(new_namespaces)
    gate = Gate([*parse_list(despite), *((Codes.OMITTED, Codes.MISSING_NAMESPACE) if drop_omitted else ())])
    settings, flags = Settings.parse(**options), read_flags(flags_file)
    store = BackupStore.open(cluster)
    seen = observe(cluster, settings, flags)
    wide = seen.policy.objects.get(ref) or removed_by(store.backup, ref)
    if wide is None:
        return _gone_already(cluster, seen.policy, ref, dry_run)
    selection = Selection(kept_names=None if exact else listed_names(seen.policy), role_names=True)
    reader = LogReader(selection, cluster.seconds_left * _SHARE_FOR_READING, workers, progress)
    evidence = Evidence(cluster, _read(reader, audit_log, flags, ref))
    seen = replace(seen, mode=observe_mode(cluster, flags, rounds=ROUNDS_BEFORE_REMOVAL))
    progress(f"Judging {len(evidence.log.events):,} distinct requests")

    run = _Run(cluster, store, seen, wide, evidence, span, allow_risky=allow_risky, exact=exact, new_namespaces=makers)
    report = gate.carry_out(run.plan(), lambda: run.write(progress), dry_run=dry_run, confirm=confirm)
    return run.concluded(report)


@dataclass
class _Run:
    """The steps of narrowing one binding."""

    cluster: Cluster
    store: BackupStore
    stored: Observation
    binding: Obj
    evidence: Evidence
    min_span: float
    allow_risky: bool
    exact: bool
    new_namespaces: tuple[Subject, ...]

    def __post_init__(self) -> None:
        self.ref = Ref.of(self.binding)
        # An interrupted run may have removed the binding already.
        self.removed = self.ref not in self.stored.policy.objects
        self.seen = self.stored.with_policy(self.stored.policy.with_objects([self.binding]))
        self.only = binding_alone(self.stored.policy, self.binding)
        self.workloads = list(workloads_of(self.cluster, subjects_of(self.binding)))
        self.logging = _audit_policy(self.stored.flags)
        self.use = requests_through(self.seen, self.only, self.evidence.log.events, exact=self.exact)
        self.replacement = self._replacement()
        self.writes = [*self.replacement.writes, *([] if self.removed else [Write(self.binding, None)])]
        self.after = simulate(self.stored.policy, self.writes)
        self.findings = self._findings()
        self.failures: list[Finding] | None = None

    def plan(self) -> Report:
        findings = list(self.findings)
        if self.removed:
            message = f"An interrupted run has removed {self.ref}, and has not verified that."
            findings.append(Finding(Codes.UNFINISHED_RESET, "info", message, self._to_revert()))
        plan = report_of(self.stored.policy, self.writes, findings, dry_run=True)
        summary = f"{self.ref} would be replaced with {self._roles()}. {plan.summary}"
        return replace(plan, rows=self._rows(), mode=self.seen.authorizer.report_mode, summary=summary)

    def write(self, progress: Progress) -> Report:
        writer = Writer(self.cluster, progress=progress)
        try:
            self.failures = Swap(writer, self.store, self.binding, self.replacement, removed=self.removed).run()
        except AdmissionError as error:
            self.failures = [admission_finding(error)]
        findings = [*self.failures, *self.findings]
        if self.store.backup:
            withdraw = suggest("To remove the replacements, run: {}", "undo", backup=self.store.ref.name)
            fix = withdraw if self.failures else self._to_revert()
            findings.append(Finding(Codes.BACKUP, "info", f"The backup is {self.store.ref}.", fix, "confirmed"))
        done = report_of(self.stored.policy, writer.done, findings, dry_run=False)
        done = replace(done, mode=self.seen.authorizer.report_mode)
        if self.failures:
            return replace(done, summary=f"{self.ref} was not narrowed. {done.summary}")
        requests = plural(len(self.replacement.required), "request")
        verified = f"The server still allows the {requests} that went through it"
        summary = f"{self.ref} is replaced with {self._roles()}. {verified}. {done.summary}"
        return replace(done, rows=self._rows(), summary=summary)

    def concluded(self, report: Report) -> Report:
        stopped = self.failures is None and not report.ok and report.findings[0].code != Codes.DECLINED
        summary = f"{self.ref} cannot be narrowed yet. {UNCHANGED}"
        return replace(report, summary=summary, rows=report.rows if report.dry_run else ()) if stopped else report

    def _replacement(self) -> Replacement:
        events, logging = self.evidence.log.events, self.logging
        namespaces = self.cluster.list("Namespace")
        writes_events = Permission("create", "", "events", namespace=self.ref.namespace)
        users = {request.user for request in self.use.by_rbac}
        checks = partial(AuditEvent.passed, version=self.seen.version, exact=self.exact)
        plan = Narrowing(
            policy=self.seen.policy,
            binding=self.binding,
            removed=self.removed,
            used=self.use.by_rbac,
            first_seen=first_asked(self.evidence.log.first_seen(users), checks, users),
            span=self.evidence.coverage.latest,
            role_writes=role_writes(events),
            needs=self.seen.needs,
            workload_accounts={account for account, _ in self.workloads},
            kubelets_are_called=are_kubelets_called(events),
            logs_events=not logging or all(logging.logs(who, None, writes_events) for who in subjects_of(self.binding)),
            defaults=self.seen.defaults,
            namespaces={Ref.of(obj).name for obj in namespaces if dig(obj, "status", "phase") == "Active"},
            allow_risky=self.allow_risky,
            exact=self.exact,
            new_namespaces=self.new_namespaces,
        ).plan()
        return replace(plan, by_node=self.use.by_node)

    def _findings(self) -> list[Finding]:
        seen, binding, events = self.seen, self.binding, self.evidence.log.events
        lasting = without_broad_groups(self.after, seen.defaults.ceiling)
        return [
            *ownership(
                seen.policy, binding, seen.defaults, () if self.removed else field_managers(self.cluster, self.ref)
            ),
            *lock_out(seen.policy, binding, seen.mode, who_am_i(self.cluster)),
            *unfinished_work(self.stored.policy, self.store.backup, self.store.ref.name, self.ref),
            *log_stops(self.evidence, self.min_span, self.ref),
            *self.replacement.findings,
            *settling(self.replacement.trials, waived=not self.min_span),
            *still_admins(self.after, self.replacement.kept),
            *admission_losses(seen, binding, lasting, events, set(self.use.by_rbac)),
            *unlogged_losses(seen.policy, lasting, binding, {need.subject for need in seen.needs}),
            *unknown_members(seen.policy, self.only, binding, events),
            *silent_users(seen, binding, lasting, self.evidence, self.workloads),
            *blind_spots(seen, binding, self.logging),
        ]

    def _to_revert(self) -> Text:
        return to_revert(self.seen.with_policy(self.after), [Write(None, self.binding)], self.store.ref.name)

    def _roles(self) -> str:
        span = self.evidence.coverage.latest or "unknown length"
        return f"roles for {plural(len(self.replacement.kept), 'subject')}, from a log of {span}"

    def _rows(self) -> tuple[dict[str, Any], ...]:
        return tuple(_rows(self.seen.policy, self.after, self.binding, self.replacement))


def _read(reader: LogReader, given: Paths, flags: ServerFlags | None, ref: Ref) -> UsageRecord:
    if (log := read_log(reader, given, flags if flags and flags.audit_log else None)) is None:
        raise InputError(
            f"Only an audit log shows what the binding is used for, and none is here. {with_all_logs(ref)}"
        )
    return log


def _audit_policy(flags: ServerFlags | None) -> AuditPolicy | None:
    """One that cannot be read is taken to log nothing, since it may leave out anything."""
    if not (flags and flags.audit_policy):
        return None
    try:
        return parse_audit_policy(read_text(flags.audit_policy), flags.audit_policy)
    except InputError:
        return AuditPolicy([])


def _gone_already(cluster: Cluster, policy: Policy, ref: Ref, dry_run: bool) -> Report:
    for secret in reversed(stored_backups(cluster)):
        with suppress(InputError):
            if removed_by(read_backup(secret), ref):
                note = Finding(Codes.BACKUP, "info", f"The backup is {Ref.of(secret)}.", evidence="confirmed")
                return Report(findings=(note,), dry_run=dry_run, summary=f"{ref} has been removed already.")
    raise no_such_binding(policy, ref)


def _rows(before: Policy, after: Policy, wide: Obj, plan: Replacement) -> Iterator[dict[str, Any]]:
    """A group's members lose what it loses, so that is listed once."""
    changed = {effect.subject: effect for effect in effects(before, after)}
    for subject in sorted({*changed, *plan.kept}):
        _, gained, lost = changed.get(subject, (subject, (), ()))
        lists: dict[str, Iterable[object]] = {
            "kept": plan.kept.get(subject, ()),
            "gained": gained,
            "lost": lost if subject in subjects_of(wide) else (),
        }
        if any(lists.values()):
            yield {"subject": str(subject), **{key: [*map(str, each)] for key, each in lists.items()}}
