"""Keeping the caller and the cluster's admins able to put back all that a run removes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable

from rbac_repair.diagnosis.pure.losses import removal_refusals
from rbac_repair.features.narrow.pure.ground import only_these
from rbac_repair.model.codes import Codes
from rbac_repair.model.mode import ObservedMode
from rbac_repair.model.objects import HOME, Obj, Ref, role_of
from rbac_repair.model.permission import Permission
from rbac_repair.model.plan import Write
from rbac_repair.model.report import Finding
from rbac_repair.model.request import Request
from rbac_repair.model.subject import MASTERS, RBAC_GROUP, Identity
from rbac_repair.rbac.defaults.distributions import ADMIN_BINDINGS
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.usage.pure.role_writes import RoleWrite, as_caller

_ON_BACKUPS = [Permission(verb, "", "secrets", "", HOME) for verb in ("get", "list", "update")]


class WaysIn:
    """Judges one removal after another, and without the replacements, whatever becomes of those."""

    def __init__(self, policy: Policy, bindings: Iterable[Obj], mode: ObservedMode, caller: Identity | None) -> None:
        self._policy, self._mode, self._caller = policy, mode, caller
        self._gone: set[Ref] = set()
        people = [*filter(None, [caller]), *(Identity(each.user, (each.group,)) for each in ADMIN_BINDINGS)]
        self._theirs = {grant.binding for each in people for grant in policy.grants_to(*each, "")}
        self._mine = {grant.binding for grant in policy.grants_to(*caller)} if caller else set()
        self._to_return: dict[str, dict[Ref, Ref]] = defaultdict(dict)
        """By namespace, one binding for each role."""
        for binding in bindings:
            self._to_return[Ref.of(binding).namespace][role_of(binding)] = Ref.of(binding)

    def remove(self, binding: Obj) -> None:
        self._gone.add(Ref.of(binding))

    def objections(self, binding: Obj) -> list[Finding]:
        ref = Ref.of(binding)
        others = (self._policy.objects[each] for each in self._theirs - self._gone) if ref in self._theirs else ()
        before = only_these(self._policy, [binding, *others])
        refusals = removal_refusals(before, [Write(binding, None)], self._mode, self._caller)
        return refusals + (self._unverifiable(ref) if all(each.stop for each in refusals) else [])

    def _unverifiable(self, ref: Ref) -> list[Finding]:
        mode, caller = self._mode, self._caller
        if not mode.enforces_rbac:
            message = f"The API server runs {mode.name}, so it cannot confirm that anything works without the binding."
            return [Finding(Codes.REMOVAL_REFUSED, "error", message, "Have it enforce RBAC first.")]
        if caller is None or MASTERS in caller.groups or ref not in self._mine:
            return []
        me, without = Request(user=caller.user, groups=caller.groups), {*self._gone, ref}
        places = [ref.namespace] if ref.namespace else list(self._to_return)
        for other in (ref, *(each for place in places for each in self._to_return[place].values())):
            if self._loses_the_way_back(me, other, without):
                message = f"Without {ref}, you could not put {'it' if other == ref else other} back."
                return [Finding(Codes.REMOVAL_REFUSED, "error", message, "Run it as another admin.")]
        return []

    def _loses_the_way_back(self, me: Request, ref: Ref, without: Container[Ref]) -> bool:
        create = as_caller(me, Permission("create", RBAC_GROUP, f"{ref.kind.lower()}s", namespace=ref.namespace))
        write = RoleWrite(create, ref)
        to_bind = [
            each for each in (write.exemptions(self._policy), write.handed_out(self._policy)) if each is not None
        ]
        needs = [to_bind, [[create]], *([[as_caller(me, each)]] for each in _ON_BACKUPS)]
        return any(self._can(ways, self._gone) and not self._can(ways, without) for ways in needs)

    def _can(self, ways: Iterable[list[Request]], without: Container[Ref]) -> bool:
        def is_allowed(request: Request) -> bool:
            return any(grant.binding not in without for grant, _ in self._policy.reasons(request))

        return any(all(map(is_allowed, way)) for way in ways)
