"""What Helm 3 and 4 demand of whoever installs a chart, worked out from its render."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from rbac_repair.manifests.pure.demands import LIST_CRDS, Installation
from rbac_repair.manifests.pure.items import CRD, Item, Key
from rbac_repair.model.objects import Obj, dig
from rbac_repair.model.permission import Permission
from rbac_repair.rbac.evaluation.demand import Demand

HOOK = "helm.sh/hook"
# `--atomic` uninstalls after a failed install, and rolls back after a failed upgrade.
_ACTIONS = {"install": ("install", "delete"), "upgrade": ("upgrade", "rollback"), "delete": ("delete",)}
_JOB = ("batch", "Job")
_RUNS = (_JOB, ("", "Pod"))
_CONFIGURATION = (("", "ConfigMap"), ("", "Secret"))
_RANDOM = re.compile(r"[-.](?=[a-z]*[0-9])[a-z0-9]{5,}$")
_DIGEST = re.compile(r"[-.](?:[0-9a-f]{8,}|(?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{5,})$")
_REVISION = re.compile(r"(?:^|[-.])(?:r|v|rev)?[0-9]+(?:$|-)")
_PODS, _REPLICA_SETS = ("", "pods"), ("apps", "replicasets")
# What each version lists to tell whether a workload is ready.
_OWNED: dict[int, dict[tuple[str, str], tuple[tuple[str, str], ...]]] = {
    3: {
        ("apps", "Deployment"): (_REPLICA_SETS,),
        ("apps", "ReplicaSet"): (_PODS,),
        ("", "ReplicationController"): (_PODS,),
    },
    4: {
        ("apps", "Deployment"): (_REPLICA_SETS, _PODS),
        ("apps", "ReplicaSet"): (_PODS,),
        ("apps", "StatefulSet"): (_PODS,),
    },
}


class Release(Installation):
    """One chart on its way into a cluster. `home` is the release's namespace."""

    def demands(self) -> Iterator[Demand]:
        steps = self.method.steps
        verbs = ("list", "get", "update", "delete", *(["create"] if self.method.applies else []))
        yield Demand.of("for Helm to keep the release", *(Permission(v, "", "secrets", "", self.home) for v in verbs))
        for item in self.items:
            if events := _events(item):
                if any(f"{when}-{do}" in events for step in steps for do in _ACTIONS[step] for when in ("pre", "post")):
                    yield from self._to_run_hook(item)
            elif is_from_crds(item):
                if "install" in steps:
                    yield from self._to_define(item)
            else:
                yield from self._to_manage(item)

    @property
    def namespaces(self) -> set[str]:
        return super().namespaces | {self.home}

    def varies(self, item: Item) -> bool:
        """Charts name a Job or a hook after the revision or at random, and configuration after its content."""
        kind, name = item.key[:2], item.key.name
        if kind in _RUNS and (_events(item) or kind == _JOB):
            return item.key in self._renamed or is_numbered(name) or bool(_RANDOM.search(name))
        if _events(item) and item.namespace == self.home and (item.key in self._renamed or is_numbered(name)):
            return True
        hashed = kind in _CONFIGURATION and _DIGEST.search(name) and "upgrade" in self.method.steps
        return bool(hashed) or super().varies(item)

    @cached_property
    def _renamed(self) -> set[Key]:
        """Objects of one template and kind, of which no render has all."""
        names: dict[object, dict[str, set[Key]]] = defaultdict(lambda: defaultdict(set))
        for item in self.items:
            if item.document.template:
                names[item.document.template, item.key[:3]][item.document.source].add(item.key)
        renamed: set[Key] = set()
        for renders in (list(each.values()) for each in names.values()):
            if (every := set.union(*renders)) not in renders:
                renamed |= every - set.intersection(*renders)
        return renamed

    def _to_manage(self, item: Item) -> Iterator[Demand]:
        steps, reason = self.method.steps, f"to apply {item}"
        if self.method.applies:
            yield from self._requests(reason, item, "get")
            yield from self._to_write(reason, item)
        if "install" in steps or "delete" in steps or self._droppable(item) or self.varies(item):
            kept = _annotation(item, "helm.sh/resource-policy") == "keep"
            yield from () if kept else self._to_delete(item)
        if self.method.applies:
            yield from self._to_wait(item)

    def _to_run_hook(self, item: Item) -> Iterator[Demand]:
        reason = f"to run the hook {item}"
        yield from self._to_write(reason, item)
        if item.key[:2] != CRD:
            yield from self._to_delete(item)
        if 3 in self.method.helm and item.key[:2] in _RUNS:
            yield from self._requests(reason, item, "list", "watch")
        yield from self._to_watch(item)
        if _annotation(item, "helm.sh/hook-output-log-policy") and item.key[:2] in _RUNS:
            is_pod = item.key.kind == "Pod"
            logs = Permission("get", "", "pods/log", self._name(item) if is_pod else "", item.namespace)
            pods = Permission("list", "", "pods", logs.name, item.namespace)
            yield Demand.of(f"to show the log of the hook {item}", pods, logs)

    def _to_define(self, item: Item) -> Iterator[Demand]:
        """Helm tries to create what is in crds/ even if it exists, and never upgrades or deletes it."""
        reason = f"to install {item} from crds/"
        yield from self._to_write(reason, item)
        if 3 in self.method.helm:
            yield from self._requests(reason, item, "get")
        yield from self._to_watch(item)

    def _to_delete(self, item: Item) -> Iterator[Demand]:
        verbs = ("delete", "get") if 3 in self.method.helm else ("delete",)
        yield from self._requests(f"to delete {item}", item, *verbs)
        yield from self._to_watch(item)

    def _to_watch(self, item: Item) -> Iterator[Demand]:
        """Helm 4 waits for any object by watching all of its kind in its namespace."""
        if 4 in self.method.helm:
            whole = (self._on(item, verb)._replace(name="") for verb in ("list", "watch"))
            yield Demand.of(f"for Helm 4 to wait for {item}", *whole)

    def _to_wait(self, item: Item) -> Iterator[Demand]:
        yield from self._to_watch(item)
        for version in self.method.helm:
            for owned in _OWNED[version].get(item.key[:2], ()):
                yield Demand.of(f"to wait for {item}", Permission("list", *owned, namespace=item.namespace))

    def _creates(self, item: Item) -> bool:
        return bool(_events(item)) or is_from_crds(item) or super()._creates(item)

    def _patches(self, item: Item) -> bool:
        if 4 in self.method.helm:
            return True
        return not _events(item) and not is_from_crds(item) and super()._patches(item)

    @property
    def _applies_twice(self) -> bool:
        return False

    def _to_validate(self, item: Item) -> Iterator[Demand]:
        """For a moment after a CRD is created, OpenAPI lacks its kind, and Helm looks among the CRDs instead."""
        definition = Key(*CRD, "", f"{item.resource.plural}.{item.key.group}")
        if item.key in self._awaiting and "install" in self.method.steps and not self.stored.get(definition):
            yield Demand.of(f"for Helm to validate {item}", LIST_CRDS)

    def _precedes(self, first: Item, second: Item) -> bool:
        """Helm sorts by kind, which puts roles ahead of bindings, and hooks by weight and then by name."""
        before, after = _events(first), _events(second)
        if not before and not after:
            return first.is_rbac
        return (
            bool(after) and after <= before and (_weight(first), first.key.name) <= (_weight(second), second.key.name)
        )

    def _lasting(self, key: Key) -> Obj | None:
        """A hook may be gone by the time that it is needed."""
        return None if any(map(_events, self._variants.get(key, ()))) else super()._lasting(key)


def is_numbered(name: str) -> bool:
    """Whether a hook's name may hold the revision."""
    return bool(_REVISION.search(name))


def is_from_crds(item: Item) -> bool:
    document = item.document
    if document.template:
        own = re.sub(r"^.*/charts/", "", document.template).split("/")
        return "crds" in own[:2] and "templates" not in own[:2]
    folders = document.source.split("/")[:-1]
    return item.key[:2] == CRD and "crds" in folders and "templates" not in folders


def is_helms(item: Item) -> bool:
    """Whether it plainly comes from `helm template`."""
    return bool(item.document.template or _events(item))


def _annotation(item: Item, key: str) -> str:
    value = dig(item.obj, "metadata", "annotations", key)
    return "" if value is None else str(value).strip().lower()


def _events(item: Item) -> set[str]:
    """When it runs as a hook; never, for an ordinary object."""
    return {event.strip() for event in _annotation(item, HOOK).split(",")} - {""}


def _weight(item: Item) -> int:
    weight = _annotation(item, "helm.sh/hook-weight")
    return int(weight) if re.fullmatch(r"[-+]?[0-9]{1,18}", weight) else 0
