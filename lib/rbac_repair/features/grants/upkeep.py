"""The evidence that something runs `revoke --expired` by itself, without which a cluster-wide grant never ends."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Literal

import msgspec

from rbac_repair.access.live import Cluster
from rbac_repair.changes.grants.pure.record import read_grant
from rbac_repair.changes.writer import Writer, converge
from rbac_repair.model.codes import Codes
from rbac_repair.model.errors import ClusterError, InputError, RefusedError
from rbac_repair.model.objects import HOME, Obj, Ref, dig, is_ours, our_labels
from rbac_repair.model.plan import Write
from rbac_repair.model.report import Finding
from rbac_repair.model.stored import LaterFormatError, Moment, now, read_record, record_text
from rbac_repair.model.words import sentences

Runner = Literal["timer", "charm"]
"""What ends expired grants on a schedule."""

VERSION = 1
UPKEEP = Ref("ConfigMap", HOME, "rbac-repair-upkeep")
"""Tenants cannot write here. A Lease would not do, since many operators may write those in every namespace."""
RECENT_MINUTES = 15
_KEY = "upkeep.json"
_RENEWAL = timedelta(minutes=1)
_CLOCK_SKEW = timedelta(minutes=5)


class UpkeepRecord(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    last_run: dict[str, Moment] = {}
    """By runner."""


def record_run(cluster: Cluster, runner: Runner, grants: Iterable[Obj]) -> list[Finding]:
    """A hook makes no write on a cluster that needs none, so the charm's runs count only while a grant awaits them."""
    if runner == "charm" and not _awaiting(grants):
        return []

    def attempt() -> None:
        present, moment = cluster.get(UPKEEP), now()
        runs = _runs_in(present)
        if runner in runs and abs(moment - runs[runner]) < _RENEWAL:
            return
        metadata = {"name": UPKEEP.name, "namespace": HOME, "labels": our_labels("upkeep")}
        fresh = {"apiVersion": "v1", "kind": UPKEEP.kind, "metadata": metadata}
        data = {_KEY: record_text(UpkeepRecord(last_run={**runs, runner: moment}))}
        Writer(cluster).apply([Write(present, {**(present or fresh), "data": data})])

    try:
        converge(attempt)
    except (ClusterError, InputError) as error:
        message = sentences("New cluster-wide timed grants will stop, because this run was not recorded.", str(error))
        return [Finding(Codes.NO_TIMER, "warning", message)]
    return []


def recent_runner(cluster: Cluster, objects: Iterable[Obj]) -> str:
    """What has ended expired grants lately; empty if nothing is known to. `objects` are the roles and bindings."""
    try:
        runs, moment = _runs_in(cluster.get(UPKEEP)), now()
    except (RefusedError, InputError):
        return ""
    recent = (name for name, ran in runs.items() if -_CLOCK_SKEW <= moment - ran <= timedelta(minutes=RECENT_MINUTES))
    # The charm's last unit ends the grants that await it, so one that the charm has seen shows that it is still there.
    return next((name for name in recent if name != "charm" or any(at <= runs[name] for at in _awaiting(objects))), "")


def _runs_in(config_map: Obj | None) -> dict[str, datetime]:
    """Raises InputError for a ConfigMap that must be left alone. A damaged record shows no run."""
    if config_map is None:
        return {}
    if not is_ours(config_map, "upkeep"):
        raise InputError(f"{UPKEEP} is named like ours but lacks rbac-repair's label, so it is left alone.")
    try:
        return read_record(dig(config_map, "data", _KEY), UpkeepRecord, VERSION, str(UPKEEP)).last_run
    except LaterFormatError:
        raise
    except InputError:
        return {}


def _awaiting(objects: Iterable[Obj]) -> list[datetime]:
    """When each cluster-wide timed grant was made."""
    made = []
    for obj in objects:
        if obj["kind"] == "ClusterRoleBinding" and is_ours(obj, "grant"):
            with suppress(InputError):
                record = read_grant(obj)
                made += [record.granted_at] if record.expires else []
    return made
