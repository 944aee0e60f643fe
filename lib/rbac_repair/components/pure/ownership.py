"""Whose component a role serves. Several callers, each with components of its own, can share a cluster."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from rbac_repair.model.component import BUILT_IN
from rbac_repair.model.objects import Obj, annotations_of

_COMPONENT = "rbac-repair/component"


def marked(obj: Obj, components: Iterable[str]) -> Obj:
    """The object with the names of those of its components that not every caller knows."""
    names = ",".join(sorted(set(components).difference(BUILT_IN)))
    return {**obj, "metadata": {**obj["metadata"], "annotations": {_COMPONENT: names}}} if names else obj


def other_callers_components(obj: Obj, defined: Collection[str]) -> list[str]:
    return [name for name in annotations_of(obj).get(_COMPONENT, "").split(",") if name and name not in defined]
