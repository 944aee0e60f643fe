"""Roles and bindings that the API server accepts and that do not do what they say.

Tenants write such objects, so none of these findings is an error.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from rbac_repair.model.codes import Code, Codes
from rbac_repair.model.command import Text
from rbac_repair.model.objects import (
    BINDING_KINDS,
    PURPOSE,
    Obj,
    Ref,
    is_labelled_default,
    is_ours,
    labels_of,
    role_of,
    subjects_of,
)
from rbac_repair.model.permission import Rule, expand
from rbac_repair.model.report import Finding, Severity
from rbac_repair.model.subject import Subject
from rbac_repair.model.words import did_you_mean
from rbac_repair.rbac.evaluation.default_roles import Defaults
from rbac_repair.rbac.evaluation.policy import Policy, rule_allows
from rbac_repair.rbac.lint.dead_rules import MOST_RULES, RuleFault, needs_cluster_scope, rule_faults
from rbac_repair.rbac.lint.misnamed_subjects import subject_meant, written
from rbac_repair.rbac.lint.policy_index import is_risky
from rbac_repair.rbac.lint.similar_names import TYPO, most_alike
from rbac_repair.rbac.lint.vocabulary import Vocabulary

_MOST_GUESSES = 300
"""Names that are compared with others letter by letter. Later ones are still reported, with exact matches only."""
_MOST_PERMISSIONS = 200


class Fault(NamedTuple):
    finding: Finding
    mapping: Obj
    key: str
    """With `mapping`, the place in the object."""


@dataclass
class Inspection:
    policy: Policy
    defaults: Defaults
    words: Vocabulary
    accounts: Collection[Subject] | None
    all_roles: bool = True
    all_accounts: bool = True
    """Without these, what is not seen may exist elsewhere, and an empty namespace stands for any."""
    _by_rule: dict[str, list[RuleFault]] = field(default_factory=dict)
    _guesses: int = 0

    def findings(self) -> list[Finding]:
        """Cluster-wide objects first."""
        ordered = sorted(self.policy.objects, key=lambda ref: (ref.namespace, ref))
        return [fault.finding for ref in ordered for fault in self.faults(self.policy.objects[ref])]

    def faults(self, obj: Obj) -> Iterator[Fault]:
        ref = Ref.of(obj)
        default = self.defaults.ceiling.objects.get(ref)
        # A later Kubernetes has defaults that we do not know, and our own roles follow their components' releases.
        newer_default = not default and is_labelled_default(obj) and ref.name.startswith("system:")
        if newer_default or is_ours(obj, labels_of(obj).get(PURPOSE, "")):
            return
        if ref.kind in BINDING_KINDS:
            yield from () if default else self._role_ref(ref, obj)
            yield from self._subjects(ref, obj, subjects_of(default or {}))
        elif not obj.get("aggregationRule"):
            yield from self._rules(ref, obj.get("rules") or [], (default or {}).get("rules") or [])

    def _rules(self, ref: Ref, rules: list[Rule], intact: list[Rule]) -> Iterator[Fault]:
        for number, rule in enumerate(rules[:MOST_RULES], start=1):
            if rule in intact:
                continue
            key = ref.kind + json.dumps(rule)
            if key not in self._by_rule:
                self._by_rule[key] = rule_faults(rule, self.words, namespaced=ref.kind == "Role")
            for fault in self._by_rule[key]:
                if not (intact and _gives(intact, rule)) and not self._harmless(ref, rules, fault):
                    message = f"{ref}, rule {number}: {fault.problem}. That part allows nothing."
                    details = {"root_cause": fault.cause, "rule": number}
                    yield Fault(_finding(Codes.DEAD_RULE, ref, message, fault.fix, details), rule, fault.field)

    def _harmless(self, ref: Ref, rules: list[Rule], fault: RuleFault) -> bool:
        """Manifests for many versions name the old group beside the new one, and repeat rules in a ClusterRole."""
        if fault.meant is None:
            return False
        if fault.cause != "cluster-scoped":
            return _gives(rules, fault.meant)
        holders, wanted = self._holders.get(ref, ()), expand([fault.meant])
        return bool(holders) and all(self.policy.holds(each, one) for each in holders for one in wanted)

    def _role_ref(self, ref: Ref, binding: Obj) -> Iterator[Fault]:
        role, target = role_of(binding), binding.get("roleRef") or {}
        if not binding.get("subjects"):
            return
        details = {"binding": str(ref), "role": str(role)}
        if not self._exists(role):
            meant = self._role_meant(role, ref)
            severity: Severity = "warning" if self.all_roles or meant else "info"
            message = f"{ref} refers to {role}, which {_absent(self.all_roles)}. {did_you_mean(str(meant or ''))}"
            fix = "Create the role, or delete the binding and create it with the right roleRef."
            details |= {"meant": str(meant)} if meant else {}
            yield Fault(_finding(Codes.MISSING_ROLE, ref, message, fix, details, severity), target, "name")
        elif ref.kind == "RoleBinding" and role.kind == "ClusterRole" and self._only_cluster_wide(role):
            message = f"{ref} gives nothing: all of {role} is cluster-scoped, and a RoleBinding is for one namespace."
            details["root_cause"] = "namespaced-binding"
            yield Fault(_finding(Codes.DEAD_RULE, ref, message, "Use a ClusterRoleBinding.", details), binding, "kind")

    def _exists(self, role: Ref) -> bool:
        """A default role that is missing is reported as damage."""
        if role in self.policy.objects or role in self.defaults.policy.objects:
            return True
        if self.all_roles:
            return False
        places = self._role_places.get(role.name, ())
        anywhere = any(each.kind == role.kind and not (each.namespace and role.namespace) for each in places)
        return anywhere or any(each.name == role.name and each.kind == role.kind for each in self._default_roles)

    def _only_cluster_wide(self, role: Ref) -> bool:
        rules = self.policy.rules(role) or self.defaults.policy.rules(role)
        return bool(rules) and all(
            needs_cluster_scope(rule, resource, self.words)
            for rule in rules
            for resource in rule.get("resources") or ()
        )

    def _role_meant(self, role: Ref, binding: Ref) -> Ref | None:
        unbound = self._unbound_roles
        for scope in dict.fromkeys((binding.namespace, "")):
            twins = (each for each in self._role_places.get(role.name, ()) if each.namespace == scope)
            if twin := next(twins, None):
                return twin
        elsewhere = (each for each in self._role_places.get(role.name, ())[:20] if each not in self._holders)
        if (twin := next(elsewhere, None)) or not self._may_guess():
            return twin
        near = {each.name: each for scope in (role.namespace, "") for each in unbound.get(scope, ())[:100]}
        if name := most_alike(role.name, near):
            return near[name]
        used = (*self._default_roles, *islice(self._roles_in.get(role.namespace, ()), 200))
        named = {each.name: each for each in used if each.name != "system:node"}
        return named.get(most_alike(role.name, named, TYPO))

    def _subjects(self, ref: Ref, binding: Obj, intact: list[Subject]) -> Iterator[Fault]:
        for entry, subject in zip(binding.get("subjects") or (), subjects_of(binding), strict=True):
            if subject in intact:
                continue
            details = {"subject": str(subject)}
            if meant := subject_meant(subject) or self._account_named(subject, ref, role_of(binding)):
                message = f"{ref} names {written(subject)}, which is not the same as {written(meant)}."
                fix = f"If that is who was meant, write the subject as {json.dumps(meant.entry())}."
                details["meant"] = str(meant)
                yield Fault(_finding(Codes.WRONG_SUBJECT, ref, message, fix, details), entry, "kind")
            elif subject.kind == "ServiceAccount" and self._is_missing(subject):
                meant = self._account_meant(subject)
                severity: Severity = "warning" if self.all_accounts or meant else "info"
                hint = did_you_mean(written(meant) if meant else "")
                message = f"{ref} names {written(subject)}, which {_absent(self.all_accounts)}. {hint}"
                fix = "Correct the subject, or remove it: whoever creates that account gets the role."
                details |= {"meant": str(meant)} if meant else {}
                yield Fault(_finding(Codes.MISSING_ACCOUNT, ref, message, fix, details, severity), entry, "name")

    def _account_named(self, subject: Subject, binding: Ref, role: Ref) -> Subject | None:
        """The service account that a user is spelt like, if no binding gives that account anything."""
        if subject.kind == "ServiceAccount":
            return None
        namespace, _, name = subject.name.replace("/", ":").rpartition(":")
        wanted = namespace or binding.namespace
        for account in self._accounts_named.get(name, ())[:20]:
            if account not in self._bound and (account.namespace == wanted or not wanted) and name != "default":
                # Any tenant can name an account after a user who is bound cluster-wide.
                return account if wanted or not is_risky(self.policy, role) else None
        return None

    def _is_missing(self, account: Subject) -> bool:
        if self.accounts is None or account in self.accounts:
            return False
        namesakes = self._accounts_named.get(account.name, ())
        if account.name == "default":
            # The controller manager makes one in each namespace, so only the namespace can be missing.
            return self.all_accounts and bool(namesakes) and account.namespace not in self._accounts_in
        return self.all_accounts or not any(not (each.namespace and account.namespace) for each in namesakes)

    def _account_meant(self, account: Subject) -> Subject | None:
        namesakes = self._accounts_named.get(account.name, ())[:20] if account.name != "default" else ()
        if twin := min(namesakes, key=self._bound.__contains__, default=None):
            return twin
        if (user := Subject("User", account.name)) in self._bound:
            return user
        if not self._may_guess():
            return None
        beside = (*self._accounts_in.get(account.namespace, ())[:200], *self._accounts_in.get("", ())[:100])
        unbound = {each.name: each for each in beside if each not in self._bound and each.name != "default"}
        named = {each.name: each for each in beside}
        return named.get(most_alike(account.name, unbound) or most_alike(account.name, named, TYPO))

    def _may_guess(self) -> bool:
        self._guesses += 1
        return self._guesses <= _MOST_GUESSES

    @cached_property
    def _holders(self) -> dict[Ref, list[Subject]]:
        holders = defaultdict(list)
        for grant in self.policy.grants():
            holders[grant.role].append(grant.subject)
        return holders

    @cached_property
    def _bound(self) -> set[Subject]:
        bound = {subject for subjects in self._holders.values() for subject in subjects}
        return bound if self.all_accounts else bound | {each._replace(namespace="") for each in bound}

    @cached_property
    def _default_roles(self) -> list[Ref]:
        return [ref for ref in self.defaults.ceiling.objects if ref.kind not in BINDING_KINDS]

    @cached_property
    def _roles(self) -> list[Ref]:
        return [ref for ref in self.policy.objects if ref.kind not in BINDING_KINDS]

    @cached_property
    def _role_places(self) -> dict[str, list[Ref]]:
        return _grouped(dict.fromkeys((*self._roles, *self._default_roles)), "name")

    @cached_property
    def _roles_in(self) -> dict[str, list[Ref]]:
        return _grouped(self._roles, "namespace")

    @cached_property
    def _unbound_roles(self) -> dict[str, list[Ref]]:
        known = self.defaults.ceiling.objects
        return _grouped([ref for ref in self._roles if ref not in self._holders and ref not in known], "namespace")

    @cached_property
    def _accounts_named(self) -> dict[str, list[Subject]]:
        return _grouped(sorted(self.accounts or ()), "name")

    @cached_property
    def _accounts_in(self) -> dict[str, list[Subject]]:
        return _grouped(sorted(self.accounts or ()), "namespace")


def _grouped(items: Collection[Any], attribute: str) -> dict[str, list[Any]]:
    groups = defaultdict(list)
    for item in items:
        groups[getattr(item, attribute)].append(item)
    return dict(groups)


def _gives(rules: list[Rule], wanted: Rule) -> bool:
    """A rule too large to compare is taken not to be given."""
    size = 1
    for values in wanted.values():
        size *= len(values or "1")
    return size <= _MOST_PERMISSIONS and all(
        any(rule_allows(rule, each) for rule in rules[:_MOST_PERMISSIONS]) for each in expand([wanted])
    )


def _absent(certain: bool) -> str:
    return "does not exist" if certain else "is not in these files"


def _finding(
    code: Code, ref: Ref, message: str, fix: Text, details: dict[str, Any], severity: Severity = "warning"
) -> Finding:
    fix = fix if severity == "warning" else ""
    return Finding(code, severity, message.strip(), fix, details={"object": str(ref), **details})
