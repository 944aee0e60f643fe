"""What the bindings of one run leave behind them, and whom each of them binds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Generic, TypeVar

from rbac_repair.changes.backups.pure.replacements import replacements_in
from rbac_repair.changes.grants.pure.record import is_approved_for_good
from rbac_repair.model.objects import BINDING_KINDS, Obj, Ref, is_ours, role_of, subjects_of
from rbac_repair.model.request import Request
from rbac_repair.model.subject import Subject
from rbac_repair.rbac.evaluation.default_roles import Defaults
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.rbac.risks.open_access import without_broad_groups

T = TypeVar("T")


class Ground:
    def __init__(self, policy: Policy, bindings: Collection[Obj], defaults: Defaults) -> None:
        self.policy = policy
        """With the bindings, even if an earlier attempt has removed some."""
        self.defaults = defaults
        grants = ((ref, obj) for ref, obj in policy.objects.items() if is_ours(obj, "grant"))
        timed = (ref for ref, obj in grants if ref.kind in BINDING_KINDS and not is_approved_for_good(obj))
        earlier = (Ref.of(obj) for binding in bindings for obj in replacements_in(policy, binding))
        self.lasting = without_broad_groups(policy.without([*earlier, *timed]), defaults.ceiling)
        """A grant may end, and an earlier attempt's roles are planned afresh."""
        self.rest = self.lasting.without(map(Ref.of, bindings))
        """What each binding's plan may rely on, whichever of the others go."""


class ByHolder(Generic[T]):
    """Things, found by the bindings whose subjects include the caller that each is about."""

    def __init__(self, items: Iterable[T], caller: Callable[[T], Request | Subject]) -> None:
        self._items = list(items)
        self._numbers: dict[Subject, list[int]] = defaultdict(list)
        for number, who in enumerate(map(caller, self._items)):
            for subject in (Subject.of_user(who.user), *(Subject("Group", name) for name in who.groups)):
                self._numbers[subject].append(number)

    def of(self, binding: Obj) -> list[T]:
        numbers = {number for subject in subjects_of(binding) for number in self._numbers.get(subject, ())}
        return [self._items[number] for number in sorted(numbers)]


def only_these(policy: Policy, bindings: Iterable[Obj]) -> Policy:
    """The bindings, with their roles."""
    return Policy.from_objects(obj for each in bindings for obj in (each, policy.objects.get(role_of(each))) if obj)
