"""Asking many questions of one large policy without going through all of it for each."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from rbac_repair.model.objects import Obj, Ref, role_of
from rbac_repair.model.request import Request
from rbac_repair.rbac.evaluation.policy import Grant, Policy

T = TypeVar("T")


def once_per_policy(make: Callable[[Policy], T]) -> Callable[[Policy], T]:
    """The result is kept for as long as the policy is, so it must not refer to the policy."""
    made: WeakKeyDictionary[Policy, T] = WeakKeyDictionary()

    @wraps(make)
    def kept(policy: Policy) -> T:
        if policy not in made:
            made[policy] = make(policy)
        return made[policy]

    return kept


class Extended(Policy):
    """A policy with a few more objects. Its own bindings must not refer to the added roles."""

    def __init__(self, base: Policy, added: Iterable[Obj]) -> None:
        new = {Ref.of(obj): obj for obj in added}
        super().__init__(ChainMap(new, base.objects))  # type: ignore[arg-type]  # only the first is ever written
        roles = {role: base.objects[role] for role in map(role_of, new.values()) if role in base.objects}
        self._base, self._added = base, Policy(roles | new)

    def allows(self, request: Request) -> bool:
        return self._base.allows(request) or self._added.allows(request)

    def grants_to(self, user: str, groups: Iterable[str], namespace: str | None = None) -> Iterator[Grant]:
        groups = tuple(groups)
        yield from self._base.grants_to(user, groups, namespace)
        yield from self._added.grants_to(user, groups, namespace)
