"""What the controller manager does to aggregated ClusterRoles."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from rbac_repair.model.objects import Obj, Ref, dig, labels_of
from rbac_repair.rbac.evaluation.policy import Policy


def aggregated(policy: Policy, changed: Collection[Obj] | None = None) -> Policy:
    """The policy once each aggregated role holds the rules of the roles that it selects.

    `changed` limits that to what follows from a change, given the old and new states of its ClusterRoles.
    """
    roles = {ref: obj for ref, obj in policy.objects.items() if ref.kind == "ClusterRole"}
    collecting = {ref: obj for ref, obj in roles.items() if obj.get("aggregationRule")}
    affected = collecting.keys() if changed is None else _fed_by(changed, collecting)
    if not affected:
        return policy
    sources = {
        ref: [other for other, candidate in roles.items() if other != ref and selects(obj, candidate)]
        for ref, obj in collecting.items()
    }
    return policy.with_objects(
        {**roles[ref], "rules": [rule for leaf in _leaves(ref, sources) for rule in policy.rules(leaf)]}
        for ref in affected
    )


def selectors_of(role: Obj) -> list[Obj]:
    return list(dig(role, "aggregationRule", "clusterRoleSelectors") or ())


def selects(aggregate: Obj, role: Obj) -> bool:
    return any(selector_matches(selector or {}, labels_of(role)) for selector in selectors_of(aggregate))


def selector_matches(selector: Mapping[str, Any], labels: Mapping[str, str]) -> bool:
    """Whether a LabelSelector selects these labels. An empty one selects all."""
    if not (selector.get("matchLabels") or {}).items() <= labels.items():
        return False
    for expression in selector.get("matchExpressions") or ():
        present = expression.get("key") in labels
        listed = present and labels[expression["key"]] in (expression.get("values") or ())
        holds = {"In": listed, "NotIn": not listed, "Exists": present, "DoesNotExist": not present}
        if not holds.get(expression.get("operator"), False):
            return False
    return True


def _fed_by(changed: Collection[Obj], collecting: Mapping[Ref, Obj]) -> set[Ref]:
    found = set(map(Ref.of, changed)) & collecting.keys()
    pending = list(changed)
    while pending:
        role = pending.pop()
        fresh = {ref for ref, obj in collecting.items() if ref not in found and selects(obj, role)}
        found |= fresh
        pending += (collecting[ref] for ref in fresh)
    return found


def _leaves(start: Ref, sources: Mapping[Ref, list[Ref]]) -> list[Ref]:
    seen, pending = {start}, [start]
    while pending:
        fresh = set(sources.get(pending.pop(), ())) - seen
        seen |= fresh
        pending += fresh
    return sorted(seen - sources.keys())
