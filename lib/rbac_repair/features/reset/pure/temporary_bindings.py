"""Temporary bindings that keep access whole while another binding is deleted and created again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from rbac_repair.model.objects import PREFIX, Obj, Ref, is_ours, make_binding, role_of, subjects_of
from rbac_repair.model.plan import Write
from rbac_repair.rbac.evaluation.policy import Policy

_BRIDGE = f"{PREFIX}bridge:"


def bridged(policy: Policy, writes: Iterable[Write]) -> Iterator[Write]:
    """The writes, with a bridge before each replacement whose subjects would be left with nothing in between."""
    for write in writes:
        before, after = write
        if before and after and write.action == "replace" and set(subjects_of(before)) & set(subjects_of(after)):
            name, namespace = f"{_BRIDGE}{write.ref.name}", write.ref.namespace
            bridge = make_binding(name, role_of(after), subjects_of(after), namespace=namespace, purpose="component")
            if Ref.of(bridge) not in policy.objects:
                yield Write(None, bridge)
        yield write


def bridges(policy: Policy) -> list[Obj]:
    return [obj for ref, obj in policy.objects.items() if ref.name.startswith(_BRIDGE) and is_ours(obj, "component")]


def plan_bridge_removal(policy: Policy) -> tuple[Write, ...]:
    """Delete each bridge whose binding stands again."""
    writes = []
    for bridge in bridges(policy):
        ref = Ref.of(bridge)
        target = policy.objects.get(ref._replace(name=ref.name.removeprefix(_BRIDGE)))
        if target and role_of(target) == role_of(bridge):
            writes.append(Write(bridge, None))
    return tuple(writes)
