"""The few permissions that can lead to more, and who holds each through which binding."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from rbac_repair.model.permission import Rule, resource_patterns
from rbac_repair.model.subject import RBAC_GROUP
from rbac_repair.rbac.evaluation.policy import Grant

Abilities = dict[str, set[str]]
"""Each ability, such as `edit roles`, with the names to which it applies. The empty name stands for all."""
Ways = tuple[Grant, ...]
"""Grants of which any one will do."""

EVERYTHING = "do *"
WORKLOADS = {
    "deployments": "apps",
    "daemonsets": "apps",
    "statefulsets": "apps",
    "replicasets": "apps",
    "cronjobs": "batch",
    "replicationcontrollers": "",
}
"""Those whose pod template can be changed, with their API groups. A Job's cannot."""

_CERTIFICATES = "certificates.k8s.io"
# The reply to a patch is the whole object, even if nothing changes.
_VERBS = {"do": "*", "edit": "update patch", "read": "get list watch patch", "open": "get create"}
# API group, resources, and what is done to them: a verb, or one of the words above.
_NAMESPACED = (
    ("", "serviceaccounts", "create impersonate"),
    ("", "serviceaccounts/token", "create"),
    ("", "secrets", "create read"),
    ("", "pods", "create edit"),
    ("", "pods/exec", "open"),
    ("", "pods/ephemeralcontainers", "edit"),
    ("batch", "jobs", "create"),
    *((group, resource, "create edit") for resource, group in WORKLOADS.items()),
    (RBAC_GROUP, "roles", "create edit bind escalate"),
    (RBAC_GROUP, "rolebindings", "create edit"),
    # For a RoleBinding, the server asks this in the binding's namespace.
    (RBAC_GROUP, "clusterroles", "bind"),
)
_CLUSTER_WIDE = (
    ("*", "*", "do"),
    ("", "users groups", "impersonate"),
    ("", "nodes/proxy", "open"),
    (RBAC_GROUP, "clusterroles", "create edit escalate"),
    (RBAC_GROUP, "clusterrolebindings", "create edit"),
    (_CERTIFICATES, "certificatesigningrequests certificatesigningrequests/nodeclient", "create"),
    (_CERTIFICATES, "certificatesigningrequests/approval", "edit"),
    (_CERTIFICATES, "signers", "approve"),
    ("admissionregistration.k8s.io", "mutatingwebhookconfigurations", "create edit"),
)


def abilities_of(rules: Iterable[Rule], *, cluster_wide: bool) -> Abilities:
    found: Abilities = {}
    for rule in rules:
        names = rule.get("resourceNames")
        verbs, groups = tuple(rule.get("verbs") or ()), tuple(rule.get("apiGroups") or ())
        for resource in rule.get("resources") or ():
            for ability in _abilities(verbs, groups, resource, cluster_wide):
                found.setdefault(ability, set()).update(filter(None, names) if names else ("",))
    # Whoever has that needs no other way, and without that binding has none of them either.
    return {EVERYTHING: {""}} if "" in found.get(EVERYTHING, ()) else found


@lru_cache(maxsize=16384)
def _abilities(verbs: tuple[str, ...], groups: tuple[str, ...], pattern: str, cluster_wide: bool) -> tuple[str, ...]:
    return tuple(
        ability
        for ability, group, needed in _named_by(pattern, cluster_wide)
        if (group in groups or "*" in groups) and not needed.isdisjoint(verbs)
    )


@lru_cache(maxsize=1024)
def _named_by(pattern: str, cluster_wide: bool) -> list[tuple[str, str, set[str]]]:
    """Each ability over a resource that a rule spells so, with its API group and the verbs that give it."""
    return [
        (f"{word} {resource}", group, {"*", *_VERBS.get(word, word).split()})
        for group, resources, words in _NAMESPACED + (_CLUSTER_WIDE if cluster_wide else ())
        for resource in resources.split()
        if pattern in resource_patterns(resource)
        for word in words.split()
    ]


class Holdings:
    """One identity's abilities in one namespace, or cluster-wide. Ways keep the order in which the grants are given."""

    def __init__(self, held: Iterable[tuple[Grant, Abilities]]) -> None:
        self.grants: list[Grant] = []
        self._by_ability: dict[str, list[tuple[Grant, set[str]]]] = {}
        for grant, abilities in held:
            self.grants.append(grant)
            for ability, names in abilities.items():
                self._by_ability.setdefault(ability, []).append((grant, names))

    def ways(self, ability: str, name: str = "") -> Ways:
        """What allows it for this name, or with none for all names."""
        return tuple(grant for grant, names in self._by_ability.get(ability, ()) if "" in names or name in names)

    def names(self, *abilities: str) -> list[str]:
        """Every name that the rules for these abilities give, the empty one among them."""
        if self._by_ability.keys().isdisjoint(abilities):
            return []
        return sorted(
            {name for ability in abilities for _, names in self._by_ability.get(ability, ()) for name in names}
        )

    def creating(self, resource: str, name: str = "") -> tuple[Ways, ...] | None:
        """What it takes to create one, of this name or of any. Only an update that creates shows a name to RBAC."""
        if f"create {resource}" not in self._by_ability:
            return None
        if ways := self.ways(f"create {resource}"):
            return (ways,)
        for each in [name] if name else self.names(f"create {resource}"):
            needs = self.ways(f"create {resource}", each), self.ways(f"edit {resource}", each)
            if all(needs):
                return needs
        return None
