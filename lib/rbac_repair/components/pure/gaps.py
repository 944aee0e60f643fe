"""What components need, and what of it they lack."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from rbac_repair.components.pure.installation import Installation
from rbac_repair.model.objects import BINDING_KINDS, BUILT_IN_NODE_ROLE, Obj, Ref, role_of, subjects_of
from rbac_repair.model.permission import Permission, expand, minimal
from rbac_repair.model.request import Request
from rbac_repair.model.subject import Subject
from rbac_repair.rbac.evaluation.default_roles import Defaults
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.rbac.risks.open_access import open_access


class ComponentNeed(NamedTuple):
    installation: Installation
    binding: Obj
    """The rendered binding that would give it."""
    subject: Subject
    permission: Permission

    @property
    def request(self) -> Request:
        request = self.permission.request(self.subject)
        known = self.installation.groups if self.subject.kind == "User" else ()
        return replace(request, groups=(*request.groups, *known)) if known else request


def component_needs(installations: Iterable[Installation], defaults: Defaults) -> list[ComponentNeed]:
    return [need for installation in installations for need in _needs(installation, defaults)]


def gaps_in(policy: Policy, needs: Iterable[ComponentNeed]) -> list[ComponentNeed]:
    """The needs that no safe grant meets. A binding to system:node is not one, and neither is open access."""
    unsafe = [Ref.of(binding) for binding in policy.bindings_to(BUILT_IN_NODE_ROLE) if binding.get("subjects")]
    broad_groups = open_access(policy)
    safe = policy.without([*unsafe, *(each.binding for each in broad_groups)]) if unsafe or broad_groups else policy
    # We never give a default account a role, so what was given to that account has to serve.
    wide = [each.binding for each in broad_groups if each.cluster_wide]
    for_defaults = policy.without([*unsafe, *wide]) if broad_groups else safe
    return [n for n in needs if not (for_defaults if n.subject.is_default_account else safe).allows(n.request)]


def _needs(installation: Installation, defaults: Defaults) -> Iterator[ComponentNeed]:
    rendered = defaults.policy.with_objects(installation.objects)
    for binding in installation.objects:
        if binding["kind"] in BINDING_KINDS:
            permissions = sorted(minimal(expand(rendered.rules(role_of(binding)), Ref.of(binding).namespace)))
            for subject in subjects_of(binding):
                yield from (ComponentNeed(installation, binding, subject, each) for each in permissions)
