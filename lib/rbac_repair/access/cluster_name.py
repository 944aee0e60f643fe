"""Every report and every plan says which cluster it is about."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, ParamSpec

from rbac_repair.access.live import Cluster
from rbac_repair.model.report import Report
from rbac_repair.rbac.snapshots.snapshot import Snapshot

P = ParamSpec("P")


def names_its_cluster(job: Callable[P, Report]) -> Callable[P, Report]:
    """For a job that takes a cluster or a snapshot, and may show its plan to `confirm`."""

    @wraps(job)
    def named(*args: Any, **kwargs: Any) -> Report:
        given = (*args, kwargs.get("cluster"), kwargs.get("source"))
        name = next((each.name for each in given if isinstance(each, Cluster | Snapshot)), "")
        if confirm := kwargs.get("confirm"):
            kwargs["confirm"] = lambda plan: confirm(replace(plan, cluster=name))
        return replace(job(*args, **kwargs), cluster=name)

    return named
