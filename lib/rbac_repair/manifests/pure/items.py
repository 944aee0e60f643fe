"""The objects of a manifest, each with its resource and its namespace settled."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rbac_repair.files.pure.documents import Document
from rbac_repair.manifests.pure.checks import group_of, is_rbac
from rbac_repair.model.command import Text, joined, suggest
from rbac_repair.model.errors import InputError
from rbac_repair.model.kinds import Kinds, Resource
from rbac_repair.model.objects import Obj, Ref, dig
from rbac_repair.model.words import closest, did_you_mean

CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")
_FOR_RENDERS = (
    suggest("If they are from two renders of one chart, add {}.", apply="helm"),
    suggest("For two versions that kubectl prunes, add {}.", lifecycle="install,prune"),
)


class Key(NamedTuple):
    """What tells one object in a cluster from another."""

    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of_namespace(cls, name: str) -> Key:
        return cls("", "Namespace", "", name)

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.namespace, self.name)


@dataclass(frozen=True)
class Item:
    document: Document
    resource: Resource
    namespace: str

    @cached_property
    def key(self) -> Key:
        """Its name is empty if the server is to make one up."""
        return Key(self.resource.group, self.resource.kind, self.namespace, self.obj["metadata"].get("name") or "")

    @cached_property
    def obj(self) -> Obj:
        """The object, in its namespace."""
        value = self.document.value
        return {**value, "metadata": {**value["metadata"], "namespace": self.namespace}} if self.namespace else value

    @property
    def is_rbac(self) -> bool:
        return is_rbac(self.obj)

    @property
    def is_namespace(self) -> bool:
        return self.key == Key.of_namespace(self.key.name)

    def __str__(self) -> str:
        return str(self.key.ref._replace(name=self.key.name or f"{self.obj['metadata']['generateName']}*"))


def defined_resources(documents: Iterable[Document]) -> Iterator[Resource]:
    """What the CustomResourceDefinitions among the documents define."""
    for document in documents:
        obj = document.value
        if (group_of(obj), obj["kind"]) != CRD:
            continue
        group, kind, plural = (dig(obj, "spec", *path) for path in (["group"], ["names", "kind"], ["names", "plural"]))
        scope = dig(obj, "spec", "scope") or "Namespaced"
        if not all(each and isinstance(each, str) for each in (group, kind, plural)):
            raise document.error("Kubernetes would refuse a CRD without spec.group, names.kind and names.plural.")
        if scope not in ("Namespaced", "Cluster"):
            raise document.error("a CRD's scope is Namespaced or Cluster.", obj["spec"], "scope")
        yield Resource(group, kind, plural, scope == "Namespaced")


def unknown_kinds(documents: Iterable[Document], kinds: Kinds) -> list[Document]:
    return [each for each in documents if not kinds.of_kind(group_of(each.value), each.value["kind"])]


def items_of(
    documents: Sequence[Document], kinds: Kinds, namespace: str, how_to_supply: Text, *, renders: bool = False
) -> list[Item]:
    """In the order given. An exact repeat counts once; two different objects with one name are an error.

    With `renders`, each file has its own, and so has each output of Helm in one stream.
    """
    items: dict[object, Item] = {}
    for number, document in enumerate(documents):
        resource = kinds.of_kind(group_of(document.value), document.value["kind"])
        if resource is None:
            raise _unknown_kind(document, kinds, how_to_supply)
        own = document.value["metadata"].get("namespace")
        item = Item(document, resource, (own or namespace) if resource.namespaced else "")
        alone = not item.key.name or (renders and document.template)
        first = items.setdefault(number if alone else (item.key, renders and document.source), item)
        if first.obj != item.obj:
            message = defined_twice(str(item), first.document, document)
            apart = document.template or first.document.source != document.source
            raise InputError(joined(message, *(_FOR_RENDERS if apart else ())))
    return list(items.values())


def defined_twice(what: str, first: Document, second: Document) -> str:
    return (
        f"{second.place()}: two different objects have one name, {what}; the other is at {first.place()}. "
        "Kubernetes would silently overwrite the first with the second. Rename or remove one."
    )


def _unknown_kind(document: Document, kinds: Kinds, how_to_supply: Text) -> InputError:
    obj = document.value
    in_group = {each.kind: each for each in kinds if each.group == group_of(obj)}
    close = [in_group[meant]] if (meant := closest(obj["kind"], in_group, 0.85)) else []
    close += (each for each in kinds if each.kind == obj["kind"] and "." not in group_of(obj))
    hint = " " + did_you_mean(f"{close[0].kind} of {close[0].group or 'v1'}") if close else ""
    problem = f"{document.place(obj, 'kind')}: the kind {obj['kind']} of {obj['apiVersion']} is unknown.{hint}"
    return InputError(joined(problem, how_to_supply))
