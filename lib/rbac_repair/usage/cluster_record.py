"""Reading the record of use that watchers keep in the cluster."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container
from contextlib import suppress

import msgspec

from rbac_repair.kube.gateway import Gateway
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import joined, kubectl
from rbac_repair.model.errors import RefusedError
from rbac_repair.model.objects import HOME, Obj, is_ours, labels_of, our_selector
from rbac_repair.model.report import Finding
from rbac_repair.model.span import Span
from rbac_repair.model.stored import LaterFormatError, now
from rbac_repair.usage.pure.event import AuditEvent
from rbac_repair.usage.pure.part import Part
from rbac_repair.usage.pure.sheet import PURPOSE, WATCHER_LABEL, Watcher
from rbac_repair.usage.pure.tally import Selection
from rbac_repair.usage.pure.uses import KEPT_SECONDS, Use
from rbac_repair.usage.reader import UsageRecord


def read_watchers(cluster: Gateway) -> list[Watcher]:
    watchers: list[Watcher] = []
    for sheets in _readable_sheets(cluster).values():
        with suppress(LaterFormatError):
            watchers += filter(None, [Part(sheets).head])
    return watchers


def read_usage(cluster: Gateway, selection: Selection, *, required: bool = False) -> UsageRecord | None:
    """All watchers' parts of the last 90 days, merged. None if there is none.

    A caller that may not read it gets None too, or RefusedError if the record is `required`.
    """
    oldest = now().timestamp() - KEPT_SECONDS
    rows: dict[AuditEvent, Use] = {}
    watchers: list[Watcher] = []
    findings: list[Finding] = []
    for label, sheets in (sheets_by_watcher if required else _readable_sheets)(cluster).items():
        try:
            part = Part(sheets)
        except LaterFormatError as error:
            findings.append(Finding(Codes.UNREAD, "warning", f"A part of the record of use was not read. {error}"))
            continue
        if part.head and part.head.saved.timestamp() < oldest:
            continue
        for event, use in part.rows(refusals=selection.refusals).items():
            if use.last >= oldest and selection.keeps(event):
                event = event._replace(created="") if event.created and not selection.role_names else event
                if (known := rows.setdefault(event, use)) is not use:
                    known.add(use)
        watchers += filter(None, [part.head])
        findings += () if part.is_whole else [_damaged(label)]
    return _merged(rows, watchers, findings) if watchers or findings else None


def _merged(rows: dict[AuditEvent, Use], watchers: list[Watcher], findings: list[Finding]) -> UsageRecord:
    def first_seen(users: Container[str]) -> dict[AuditEvent, int]:
        return {
            event: use.first
            for event, use in rows.items()
            if event.request.user in users or any(each.user in users for each in event.implied)
        }

    timelines = {
        f"the record of {watcher.name} ({name})": msgspec.structs.replace(each.timeline, holes=each.holes())
        for watcher in watchers
        for name, each in watcher.inputs.items()
    }
    cut = sorted(pair for watcher in watchers for pair in watcher.cut_users.items())
    if not (findings or any(each.logged for each in timelines.values())):
        faults = "".join(f" {each.name} {fault}." for each in watchers for fault in each.faults)
        message = f"The record of use holds no audit event yet.{faults}"
        findings.append(Finding(Codes.INCOMPLETE, "warning", message, "See the watcher's own log for the cause."))
    return UsageRecord(
        Counter({event: use.count for event, use in rows.items()}),
        findings,
        tuple((name, Span.over(each.logged)) for name, each in timelines.items()),
        tuple(timelines.values()),
        first_seen,
        {event: use.last for event, use in rows.items()},
        tuple(watchers),
        dict(cut),
    )


def sheets_by_watcher(cluster: Gateway) -> dict[str, list[Obj]]:
    found = defaultdict(list)
    for obj in cluster.list("ConfigMap", HOME, labels=our_selector(PURPOSE)):
        if is_ours(obj, PURPOSE):
            found[labels_of(obj).get(WATCHER_LABEL, "")].append(obj)
    return found


def _readable_sheets(cluster: Gateway) -> dict[str, list[Obj]]:
    """Nobody has asked for the record, and every job says so when it has read no log."""
    with suppress(RefusedError):
        return sheets_by_watcher(cluster)
    return {}


def _damaged(label: str) -> Finding:
    message = f"The part of the record of use that {label} keeps is damaged, or some of its ConfigMaps are missing."
    selector = f"{WATCHER_LABEL}={label}"
    delete = kubectl("If that has gone, run: {}", "delete", "configmaps", "-n", HOME, "-l", selector)
    return Finding(Codes.INCOMPLETE, "warning", message, joined("Its watcher mends that.", delete))
