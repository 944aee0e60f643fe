"""A page of roles or bindings, with every field but managedFields, which takes as long to decode as all the rest."""

from typing import Any, TypedDict


class _Metadata(TypedDict, total=False):
    name: Any
    generateName: Any
    namespace: Any
    selfLink: Any
    uid: Any
    resourceVersion: Any
    generation: Any
    creationTimestamp: Any
    deletionTimestamp: Any
    deletionGracePeriodSeconds: Any
    labels: Any
    annotations: Any
    ownerReferences: Any
    finalizers: Any


class _Item(TypedDict, total=False):
    metadata: _Metadata
    rules: Any
    aggregationRule: Any
    subjects: Any
    roleRef: Any


class RbacPage(TypedDict, total=False):
    kind: Any
    metadata: Any
    items: list[_Item] | None
