"""Demands that can be met in two ways, and the least permissions that meet them all."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import product
from typing import NamedTuple

from rbac_repair.model.permission import Permission, minimal, resource_patterns

Holds = Callable[[Permission], bool]


class Demand(NamedTuple):
    reason: str
    preferred: frozenset[Permission]
    """What to grant if it is not met."""
    otherwise: frozenset[Permission] | None = None
    """What meets it just as well."""

    @classmethod
    def of(cls, reason: str, *permissions: Permission) -> Demand:
        return cls(reason, frozenset(permissions))


def lacking(demands: Iterable[Demand], holds: Holds) -> dict[Permission, str]:
    """What to add to the permissions that are held, each with the first reason for it."""
    chosen: dict[Permission, str] = {}
    paths: list[Permission] = []

    def is_chosen(each: Permission) -> bool:
        if each.path:
            return any(other.covers(each) for other in paths)
        verb, group, resource, name, namespace, _ = each
        wider = product((verb, "*"), (group, "*"), resource_patterns(resource), (name, ""), (namespace, ""), ("",))
        return not chosen.keys().isdisjoint(wider)

    def absent(permissions: frozenset[Permission]) -> Iterable[Permission]:
        return (each for each in sorted(permissions) if not is_chosen(each) and not holds(each))

    # `escalate` and `bind` come first, because each can make a whole role's rules needless.
    for demand in sorted(demands, key=_urgency):
        if demand.otherwise is None:
            added = [each for each in sorted(demand.preferred) if each not in chosen and not holds(each)]
        else:
            added = list(absent(demand.preferred)) if any(absent(demand.otherwise)) else []
        for each in added:
            chosen[each] = demand.reason
        paths += (each for each in added if each.path)
    return {each: chosen[each] for each in sorted(minimal(chosen), key=lambda each: (each.namespace, each[1:], each))}


def _urgency(demand: Demand) -> int:
    if demand.otherwise is None:
        return 0
    return 1 if all(each.verb in ("escalate", "bind") for each in demand.preferred) else 2
