"""Mistakes in a manifest that Kubernetes would refuse half-way through, or would silently accept."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import Any

from rbac_repair.files.pure.documents import HELM_ACTION, HELM_VALUE, UNRENDERED, Document
from rbac_repair.model.component import DNS_LABEL
from rbac_repair.model.objects import BINDING_KINDS, RBAC_KINDS, Obj, dig
from rbac_repair.model.subject import RBAC_GROUP
from rbac_repair.model.words import closest, did_you_mean

_API_VERSION = re.compile(r"([a-z0-9][-a-z0-9.]*/)?[a-zA-Z0-9][-a-zA-Z0-9]*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_RULE_FIELDS = ("apiGroups", "resources", "resourceNames", "nonResourceURLs", "verbs")
_RBAC_FIELDS = ("apiVersion", "kind", "metadata", "rules", "aggregationRule", "roleRef", "subjects")
_IDENTITY_FIELDS = ("name", "namespace", "generateName", "labels")


def check_document(document: Document) -> None:
    """Raise an InputError that names the place of the first mistake."""
    obj = document.value
    _check_is_object(document)
    metadata = _mapping(document, obj, "metadata")
    _check_spelling(document, metadata, _IDENTITY_FIELDS)
    _check_identity(document, metadata)
    for mapping, key, text in _texts_under(obj, "image"):
        if HELM_VALUE.search(text):
            raise document.error(UNRENDERED, mapping, key)
    for owner in _mappings(document, metadata, "ownerReferences"):
        for key in ("apiVersion", "kind", "name"):
            _text(document, owner, key, required=True)
    if is_rbac(obj):
        _check_spelling(document, obj, _RBAC_FIELDS)
        for key in metadata.keys() & {"rules", "subjects"}:
            raise document.error(f"{key} is indented under metadata, where it counts for nothing.", metadata, key)
        if obj["kind"] in BINDING_KINDS:
            _check_binding(document)
        else:
            for rule in _mappings(document, obj, "rules"):
                _check_rule(document, rule)


def group_of(obj: Obj) -> str:
    return str(obj["apiVersion"]).rpartition("/")[0]


def is_rbac(obj: Obj) -> bool:
    """Other API groups have kinds named Role too."""
    return obj["kind"] in RBAC_KINDS and group_of(obj) == RBAC_GROUP


def _check_is_object(document: Document) -> None:
    obj = document.value
    if document.source.endswith("Chart.yaml") and "kind" not in obj:
        raise document.error("this is a Helm chart that has not been rendered. Pipe in the output of `helm template`.")
    is_kustomization = str(obj.get("apiVersion")).startswith("kustomize.config.k8s.io/")
    if is_kustomization or re.search(r"kustomization\.ya?ml$", document.source):
        raise document.error("this is a kustomization. Pipe in the output of `kustomize build`.")
    _check_spelling(document, obj, ("apiVersion", "kind", "metadata"))
    for key in ("kind", "apiVersion"):
        if not _text(document, obj, key):
            raise document.error(f"this is not a Kubernetes object: it has no {key}.")
    if not _API_VERSION.fullmatch(obj["apiVersion"]):
        raise document.error(f"{obj['apiVersion']!r} is not an apiVersion, such as v1 or apps/v1.", obj, "apiVersion")


def _check_identity(document: Document, metadata: Obj) -> None:
    name, prefix, namespace = (_text(document, metadata, key) for key in ("name", "generateName", "namespace"))
    if not name and not prefix:
        raise document.error(f"this {document.value['kind']} has no metadata.name.", document.value, "metadata")
    if name in (".", "..") or "/" in name or "%" in name:
        raise document.error(
            f"Kubernetes would refuse the name {name!r}: a name cannot be . or .., or contain / or %.", metadata, "name"
        )
    if (document.value["apiVersion"], document.value["kind"]) == ("v1", "Namespace"):
        namespace = name
    if namespace and not DNS_LABEL.fullmatch(namespace):
        raise document.error(f"{namespace!r} is not a valid namespace name.", metadata, "namespace")
    labels = _mapping(document, metadata, "labels")
    for key, value in labels.items():
        if isinstance(value, str) and HELM_ACTION.search(value):
            raise document.error(UNRENDERED, labels, key)


def _check_rule(document: Document, rule: Obj) -> None:
    for key in rule:
        if key not in _RULE_FIELDS:
            meant = closest(key, _RULE_FIELDS)
            hint = did_you_mean(meant) or f"A rule has {', '.join(_RULE_FIELDS)}."
            widens = meant == "resourceNames" and not rule.get(meant)
            effect = ", and the rule would cover every name" if widens else ""
            problem = f"a rule has no field {key!r}. Kubernetes would drop it silently{effect}. {hint}"
            raise document.error(problem, rule, key)
        _check_texts(document, rule, key)
    if rule.get("nonResourceURLs"):
        if document.value["kind"] == "Role":
            raise document.error("Kubernetes would refuse nonResourceURLs in a Role. Use a ClusterRole.", rule)
        if any(rule.get(key) for key in ("apiGroups", "resources", "resourceNames")):
            raise document.error("Kubernetes would refuse a rule with both resources and nonResourceURLs.", rule)
    for key in ("verbs",) if rule.get("nonResourceURLs") else ("verbs", "apiGroups", "resources"):
        if not rule.get(key):
            hint = ' The core group is written [""].' if key == "apiGroups" else ""
            raise document.error(f"Kubernetes would refuse a rule with no {key}.{hint}", rule)


def _check_binding(document: Document) -> None:
    obj = document.value
    target = _mapping(document, obj, "roleRef")
    if not target:
        raise document.error("Kubernetes would refuse a binding with no roleRef.")
    for entry in (target, *_mappings(document, obj, "subjects")):
        _check_spelling(document, entry, ("apiGroup", "kind", "name", "namespace"))
        for key in ("kind", "name", "namespace"):
            _text(document, entry, key, required=key != "namespace")
    allowed = ("Role", "ClusterRole") if obj["kind"] == "RoleBinding" else ("ClusterRole",)
    if target["kind"] not in allowed:
        problem = f"Kubernetes would refuse this roleRef: its kind must be {' or '.join(allowed)}."
        raise document.error(problem, target, "kind")


def _check_spelling(document: Document, mapping: Obj, fields: Collection[str]) -> None:
    """Only near misses count, since other versions of Kubernetes have other fields."""
    for key in mapping:
        if key not in fields and (meant := closest(key, fields, 0.8)) and meant not in mapping:
            problem = f"there is no field {key!r}, and Kubernetes would drop it silently. {did_you_mean(meant)}"
            raise document.error(problem, mapping, key)


def _text(document: Document, mapping: Obj, key: str, *, required: bool = False) -> str:
    value = mapping.get(key)
    if required and value in (None, ""):
        raise document.error(f"{key} is missing, which Kubernetes would refuse.", mapping)
    _check_text(document, value, mapping, key)
    return value or ""


def _check_texts(document: Document, mapping: Obj, key: str) -> None:
    values = mapping[key]
    if values is not None and not isinstance(values, list):
        raise document.error(f"{key} must be a list, or Kubernetes would refuse it. Put it in brackets.", mapping, key)
    for value in values or ():
        _check_text(document, value, mapping, key)


def _check_text(document: Document, value: Any, mapping: Obj, key: str) -> None:
    if value is None:
        return
    if not isinstance(value, str):
        raise document.error(f"{key} must be text, or Kubernetes would refuse it. Put it in quotes.", mapping, key)
    if HELM_ACTION.search(value):
        raise document.error(UNRENDERED, mapping, key)
    if _SURROGATE.search(value):
        raise document.error(f"{key} is not valid Unicode.", mapping, key)


def _mapping(document: Document, parent: Obj, key: str) -> Obj:
    value = parent.get(key)
    if value is not None and not isinstance(value, dict):
        raise document.error(f"{key} must be a mapping, or Kubernetes would refuse it.", parent, key)
    return value or {}


def _mappings(document: Document, parent: Obj, key: str) -> list[Obj]:
    values = dig(parent, key)
    if values is not None and not (isinstance(values, list) and all(isinstance(each, dict) for each in values)):
        raise document.error(f"{key} must be a list of mappings, or Kubernetes would refuse it.", parent, key)
    return values or []


def _texts_under(obj: Obj, key: str) -> Iterator[tuple[Obj, str, str]]:
    pending: list[Any] = [obj]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            if isinstance(value.get(key), str):
                yield value, key, value[key]
            pending += value.values()
        elif isinstance(value, list):
            pending += value
