"""Every report and every plan says which cluster it is about."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, ParamSpec

from rbac_repair.model.report import Report

P = ParamSpec("P")


def names_its_cluster(job: Callable[P, Report]) -> Callable[P, Report]:
    """For a job that takes a cluster or a snapshot, and may show its plan to `confirm`."""

    @wraps(job)
    def named(*args: Any, **kwargs: Any) -> Report:
        given: tuple[Any, ...] = (*args, kwargs.get("cluster"), kwargs.get("source"))
        # Told by what they can do, so that work on a snapshot does not import the HTTP client.
        name = next((each.name for each in given if hasattr(each, "read_policy")), "")
        if confirm := kwargs.get("confirm"):
            kwargs["confirm"] = lambda plan: confirm(replace(plan, cluster=name))
        return replace(job(*args, **kwargs), cluster=name)

    return named
