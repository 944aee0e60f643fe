"""Showing a plan before it is carried out."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from rbac_repair.model.objects import RBAC_KINDS
from rbac_repair.model.plan import Plan, Write, net_writes
from rbac_repair.model.report import Finding, Report
from rbac_repair.model.words import plural
from rbac_repair.rbac.evaluation.effects import change_of, effect_rows, simulate
from rbac_repair.rbac.evaluation.node_authorizer import NodeAuthorizer
from rbac_repair.rbac.evaluation.policy import Policy

Confirm = Callable[[Report], bool]
"""Is shown the plan, and says whether to go on."""


def report_of(
    policy: Policy,
    writes: Iterable[Write],
    findings: Iterable[Finding],
    *,
    dry_run: bool,
    node: NodeAuthorizer | None = None,
) -> Report:
    """The writes, starting from `policy`, with the permissions that they give and take."""
    net = net_writes(writes)
    after = simulate(policy, (write for write in net if write.ref.kind in RBAC_KINDS))
    return replace(changes_report(net, findings, dry_run=dry_run), rows=effect_rows(policy, after, node))


def changes_report(writes: Iterable[Write], findings: Iterable[Finding], *, dry_run: bool) -> Report:
    """For a job that has rows of its own."""
    net = net_writes(writes)
    return Report(
        findings=tuple(findings),
        changes=tuple(map(change_of, net)),
        objects=Plan(tuple(write for write in net if write.ref.kind in RBAC_KINDS)).objects,
        dry_run=dry_run,
        summary=f"{plural(len(net), 'change')} {'planned' if dry_run else 'made'}.",
    )
