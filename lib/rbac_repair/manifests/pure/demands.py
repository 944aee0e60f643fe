"""What kubectl and the API server demand of whoever applies or deletes a manifest."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rbac_repair.manifests.pure.items import CRD, Item, Key, defined_resources
from rbac_repair.manifests.pure.method import Method
from rbac_repair.manifests.pure.pruning import to_find_prunable
from rbac_repair.model.kinds import Kinds
from rbac_repair.model.objects import ROLE_KINDS, Obj, dig, role_of
from rbac_repair.model.permission import Permission, expand
from rbac_repair.model.subject import RBAC_GROUP
from rbac_repair.rbac.evaluation.demand import Demand
from rbac_repair.rbac.evaluation.unlogged_checks import ADMISSION, CHECKED_KINDS, checked_on_write

_EVERYTHING = (Permission("*", "*", "*"), Permission("*", path="*"))
LIST_CRDS = Permission("list", CRD[0], "customresourcedefinitions")
_KUSTOMIZE_HASH = re.compile(r"-[2456789bcdfghkmt]{10}$")

Stored = Mapping[Key, Obj | None]
"""What is known of a cluster: None for an object that is absent, and no entry where nobody knows."""


@dataclass(frozen=True)
class Installation:
    """One manifest on its way into a cluster."""

    items: Sequence[Item]
    kinds: Kinds
    method: Method
    stored: Stored = field(default_factory=dict)
    fresh: bool = True
    """Whether an install may count on the absence of objects that `stored` does not mention."""
    home: str = "default"
    """The namespace that the installing program is given."""

    def demands(self) -> Iterator[Demand]:
        steps = self.method.steps
        for item in self.items:
            if self.method.applies:
                if item.key.name and not self.method.server_side:
                    yield from self._requests(f"to apply {item}", item, "get")
                yield from self._to_write(f"to apply {item}", item)
            if "delete" in steps and item.key.name:
                # kubectl waits for the object to go, by get, list and watch on its name.
                yield from self._requests(f"to delete {item}", item, "delete", "get", "list", "watch")
            if "prune" in steps and item.key.name:
                yield from self._requests(f"to prune {item}", item, "delete")
        yield from to_find_prunable(self.items, self.method, self.home)

    @property
    def namespaces(self) -> set[str]:
        """Those that something is written to."""
        return ({item.namespace for item in self.items} - {""}) | ({self.home} if self.method.applysets else set())

    def varies(self, item: Item) -> bool:
        """Whether the next upgrade may give it another name, so that no rule can name it."""
        generated = item.key[:2] in (("", "ConfigMap"), ("", "Secret")) and _KUSTOMIZE_HASH.search(item.key.name)
        return bool(generated) and "upgrade" in self.method.steps

    @cached_property
    def awaiting_definition(self) -> list[Item]:
        """Objects that kubectl cannot apply until a second run, because the first only creates their CRD."""
        created = (item.document for item in self.items if item.key[:2] == CRD and self._creates(item))
        kinds = {resource[:2] for resource in defined_resources(created)}
        return [item for item in self.distinct if item.key[:2] in kinds]

    @cached_property
    def _position(self) -> dict[Key, int]:
        return {item.key: number for number, item in enumerate(self.items)}

    @cached_property
    def _order(self) -> dict[int, int]:
        return {id(item): number for number, item in enumerate(self.items)}

    @cached_property
    def _variants(self) -> dict[Key, list[Item]]:
        """Each object as the several renders have it."""
        variants: dict[Key, list[Item]] = {}
        for item in self.items:
            variants.setdefault(item.key, []).append(item)
        return variants

    @cached_property
    def distinct(self) -> list[Item]:
        """Each object once, as the first render has it."""
        return [item for item in self.items if not item.key.name or self._variants[item.key][0] is item]

    @cached_property
    def _renders(self) -> set[str]:
        return {item.document.source for item in self.items}

    @cached_property
    def repeats(self) -> bool:
        """Whether an object comes more than once, which shows that there are several renders."""
        return any(len(items) > 1 for key, items in self._variants.items() if key.name)

    def _droppable(self, item: Item) -> bool:
        """Whether one of the renders may lack it, so that an upgrade deletes it and another creates it."""
        if not self.method.drops or "upgrade" not in self.method.steps:
            return False
        if len(self._renders) == 1:
            return self.repeats
        return {each.document.source for each in self._variants[item.key]} != self._renders

    def referenced(self) -> set[Key]:
        """The objects whose presence in a cluster changes the demands."""
        keys = {item.key for item in self.items} | {Key.of_namespace(name) for name in self.namespaces}
        keys.update(key for item in self.items if (key := _bound(item)))
        return {key for key in keys if key.name}

    def _creates(self, item: Item) -> bool:
        if not self._name(item) or self._droppable(item):
            return True
        upgrades = "upgrade" in self.method.steps
        if upgrades and item.key[:2] == ("batch", "Job") and "ttlSecondsAfterFinished" in _spec(item.obj):
            return True
        return self.stored[item.key] is None if item.key in self.stored else "install" in self.method.steps

    def _patches(self, item: Item) -> bool:
        may_exist = self.stored[item.key] is not None if item.key in self.stored else not self.fresh
        again = "upgrade" in self.method.steps or self._applies_twice
        return bool(item.key.name) and (self.method.server_side or may_exist or again)

    @property
    def _applies_twice(self) -> bool:
        return bool(self.awaiting_definition)

    def _name(self, item: Item) -> str:
        return "" if self.varies(item) else item.key.name

    def _on(self, item: Item, verb: str) -> Permission:
        return Permission(verb, item.key.group, item.resource.plural, self._name(item), item.namespace)

    def _requests(self, reason: str, item: Item, *verbs: str) -> Iterator[Demand]:
        for verb in verbs:
            permission = self._on(item, verb)
            # A request for a Namespace is in that namespace, so a Role there allows it too.
            inside = item.is_namespace and verb not in ("list", "watch")
            otherwise = frozenset({permission._replace(namespace=item.key.name)}) if inside else None
            yield Demand(reason, frozenset({permission}), otherwise)

    def _to_write(self, reason: str, item: Item) -> Iterator[Demand]:
        if self._creates(item):
            yield Demand.of(reason, self._as_written(item, "create"))
        if self._patches(item):
            yield from self._requests(reason, item, "patch")
        yield from self._to_validate(item)
        yield from self._to_set_owners(item)
        if item.is_rbac:
            yield self._to_write_role(item) if item.key.kind in ROLE_KINDS else self._to_write_binding(item)
        elif self._creates(item) or _spec_differs(item.obj, self.stored.get(item.key)):
            yield from (Demand.of(reason, permission) for permission in self._checked_by_kind(item))

    def _to_validate(self, item: Item) -> Iterator[Demand]:
        if self._validation_lists_crds(item):
            yield Demand.of(f"for kubectl to validate {item}", LIST_CRDS)

    def _validation_lists_crds(self, item: Item) -> bool:
        """kubectl looks among the CRDs for a kind that OpenAPI lacks, and if refused reads no further in the file.

        From 1.27 it does not look if the whole API is missing.
        """
        if item.document.lists:
            return item.document.lists[0] != "List"
        if item.key not in self._awaiting:
            return False
        version = item.obj["apiVersion"].rpartition("/")[2]
        api_exists = any(each.group == item.key.group and version in each.versions for each in self.kinds)
        return api_exists or self._position[item.key] < self._last_definition

    @cached_property
    def _last_definition(self) -> int:
        return max(position for key, position in self._position.items() if key[:2] == CRD)

    @cached_property
    def _awaiting(self) -> set[Key]:
        return {item.key for item in self.awaiting_definition}

    def _as_written(self, item: Item, verb: str) -> Permission:
        """A check that the server makes during the write. It sees no name in a POST."""
        named = self.method.server_side or not self._creates(item)
        return self._on(item, verb)._replace(name=self._name(item) if named else "")

    def _to_write_role(self, item: Item) -> Demand:
        escalate = frozenset({self._as_written(item, "escalate")})
        role = self._merged(item)
        if _aggregates(role) or _aggregates(self.stored.get(item.key)):
            return Demand(f"to apply {item}, which aggregates", escalate, frozenset(_EVERYTHING))
        return Demand(f"to apply {item}, which grants it", _rules_of(role, item.namespace), escalate)

    def _to_write_binding(self, item: Item) -> Demand:
        target = role_of(item.obj)
        key = Key(RBAC_GROUP, *target)
        # The server asks about `bind` in the binding's namespace, even for a ClusterRole.
        bind = frozenset({Permission("bind", RBAC_GROUP, f"{target.kind.lower()}s", target.name, item.namespace)})
        if roles := [self._merged(role) for role in self._earlier(key, item)]:
            if any(map(_aggregates, roles)):
                return Demand(f"to apply {item}", bind)
            rules = frozenset(each for role in roles for each in _rules_of(role, item.namespace))
            return Demand(f"to apply {item}, which grants it", rules, bind)
        stored = self._lasting(key)
        return Demand(f"to apply {item}", bind, _rules_of(stored, item.namespace) if stored else None)

    def _to_set_owners(self, item: Item) -> Iterator[Demand]:
        """Checked by the admission plugin OwnerReferencesPermissionEnforcement, where that is on."""
        owners = item.obj["metadata"].get("ownerReferences") or []
        stored = self.stored.get(item.key)
        before = dig(stored, "metadata", "ownerReferences") or []
        if stored and any(owner not in before for owner in owners):
            yield Demand.of(f"to change the owners of {item}", self._on(item, "delete"))
        for owner in owners:
            resource = self.kinds.of_kind(owner["apiVersion"].rpartition("/")[0], owner["kind"])
            if resource and owner.get("blockOwnerDeletion") and owner not in before:
                namespace = item.namespace if resource.namespaced else ""
                finalizers = f"{resource.plural}/finalizers"
                permission = Permission("update", resource.group, finalizers, owner["name"], namespace)
                yield Demand.of(f"to let {item} block its owner's deletion", permission)

    def _checked_by_kind(self, item: Item) -> Iterator[Permission]:
        if item.key[:2] in CHECKED_KINDS:
            policy: Obj | None = item.obj
            if key := _bound(item):
                earlier = self._earlier(key, item)
                policy = earlier[-1].obj if earlier else self.stored.get(key)
            yield from checked_on_write(item.obj, self._parameter_resource(policy))

    def _parameter_resource(self, policy: Obj | None) -> tuple[str, str]:
        """The server asks for a wildcard in place of whatever it cannot resolve at that moment."""
        kind = _text(policy, "spec", "paramKind", "kind")
        if not kind:
            return "*", "*"
        group = _text(policy, "spec", "paramKind", "apiVersion").rpartition("/")[0]
        resource = self.kinds.of_kind(group, kind)
        definition = resource and self._position.get(Key(*CRD, "", f"{resource.plural}.{group}"))
        pending = definition is not None and self._creates(self.items[definition])
        return group, resource.plural if resource and not pending else "*"

    def _earlier(self, key: Key, item: Item) -> list[Item]:
        """The object with this key, as each render has it, if it is applied before the item."""
        variants = self._variants.get(key, [])
        own = [each for each in variants if each.document.source == item.document.source]
        if self.repeats and not own:
            return []
        first = (own or variants)[:1]
        return variants if first and self._precedes(first[0], item) else []

    def _precedes(self, first: Item, second: Item) -> bool:
        return self._order[id(first)] < self._order[id(second)]

    def _lasting(self, key: Key) -> Obj | None:
        """The stored object, if the install can count on it."""
        return self.stored.get(key)

    def _merged(self, item: Item) -> Obj:
        """A patch keeps the fields that the manifest does not mention."""
        return {**(self.stored.get(item.key) or {}), **item.obj}


def is_read_whole(key: Key) -> bool:
    """Whether the demands depend on more of a stored object than its metadata."""
    return key.group in (RBAC_GROUP, ADMISSION) or key[:2] in CHECKED_KINDS


def _bound(item: Item) -> Key | None:
    """The role or the admission policy that a binding names."""
    group, kind = item.key[:2]
    if item.is_rbac and kind not in ROLE_KINDS:
        return Key(group, *role_of(item.obj))
    if (group, kind) in CHECKED_KINDS and kind.endswith("Binding"):
        return Key(group, kind.removesuffix("Binding"), "", _text(item.obj, "spec", "policyName"))
    return None


def _rules_of(role: Obj, namespace: str) -> frozenset[Permission]:
    """What one must hold to grant the role in a namespace. The server wants its paths held too, even there."""
    rules = [{key: [each or "" for each in rule[key] or ()] for key in rule} for rule in role.get("rules") or ()]
    for rule in rules:
        if "" in rule.get("resourceNames", ()):
            del rule["resourceNames"]
    return frozenset(expand(rules, namespace) | {each for each in expand(rules) if each.path})


def _aggregates(role: Obj | None) -> bool:
    return bool(dig(role, "aggregationRule", "clusterRoleSelectors"))


def _spec(obj: Obj) -> Obj:
    spec = obj.get("spec")
    return spec if isinstance(spec, dict) else {}


def _spec_differs(obj: Obj, stored: Obj | None) -> bool:
    """Whether it may differ. The server repeats the checks of `_checked_by_kind` only then."""
    return stored is None or any(_spec(stored).get(key) != value for key, value in _spec(obj).items())


def _text(obj: Any, *keys: str) -> str:
    value = dig(obj, *keys)
    return value if isinstance(value, str) else ""
