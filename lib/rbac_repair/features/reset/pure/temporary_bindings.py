"""Temporary bindings that keep access whole while another binding is deleted and created again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from rbac_repair.model.objects import PREFIX, Obj, Ref, is_ours, make_binding, role_of, subjects_of
from rbac_repair.model.plan import Write
from rbac_repair.rbac.evaluation.policy import Policy

_PREFIX = f"{PREFIX}bridge:"


def with_temporary_bindings(policy: Policy, writes: Iterable[Write]) -> Iterator[Write]:
    """The writes, with a temporary binding before each replacement that would leave its subjects with nothing."""
    for write in writes:
        before, after = write
        if before and after and write.action == "replace" and set(subjects_of(before)) & set(subjects_of(after)):
            name, namespace = f"{_PREFIX}{write.ref.name}", write.ref.namespace
            temporary = make_binding(name, role_of(after), subjects_of(after), namespace=namespace, purpose="component")
            if Ref.of(temporary) not in policy.objects:
                yield Write(None, temporary)
        yield write


def temporary_bindings(policy: Policy) -> list[Obj]:
    return [obj for ref, obj in policy.objects.items() if ref.name.startswith(_PREFIX) and is_ours(obj, "component")]


def plan_temporary_removal(policy: Policy) -> tuple[Write, ...]:
    """Delete each temporary binding whose original stands again."""
    writes = []
    for temporary in temporary_bindings(policy):
        ref = Ref.of(temporary)
        target = policy.objects.get(ref._replace(name=ref.name.removeprefix(_PREFIX)))
        if target and role_of(target) == role_of(temporary):
            writes.append(Write(temporary, None))
    return tuple(writes)
