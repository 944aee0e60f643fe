"""Input that may change roles or bindings in a way that cannot be read from it. No verdict may pass over it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from rbac_repair.files.pure.documents import HELM_VALUE, Document
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import Text, joined
from rbac_repair.model.objects import RBAC_API, RBAC_KINDS, Obj, Ref
from rbac_repair.model.report import Cause, Finding, stop
from rbac_repair.model.subject import RBAC_GROUP
from rbac_repair.model.words import closest, did_you_mean

RENDER = (
    "Render the input to plain objects, as with `kubectl kustomize FOLDER > all.yaml` or "
    "`helm template CHART > all.yaml`, and give that file in its place."
)
_INSTALLERS = {
    "helm.toolkit.fluxcd.io": ("HelmRelease",),
    "kustomize.toolkit.fluxcd.io": ("Kustomization",),
    "argoproj.io": ("Application", "ApplicationSet"),
    "helm.cattle.io": ("HelmChart",),
    "rbacmanager.reactiveops.io": ("RBACDefinition",),
    "authorization.openshift.io": RBAC_KINDS,
}
"""Objects from which a controller makes roles and bindings."""
_RBAC_KIND = re.compile(r"(?:cluster)?role(?:binding)?s?(?:list)?", re.IGNORECASE)
_RBAC_FIELDS = frozenset({"rules", "roleRef", "aggregationRule"})


def not_understood(file: str, why: str, line: int = 1, fix: Text = RENDER) -> Finding:
    message = f"{file}:{line}: {why}, so what it does to permissions is not known."
    cause = Cause("Not understood, so what these do to permissions is not known", item=file)
    return stop(Codes.NOT_UNDERSTOOD, message, fix, details={"file": file, "line": line}, cause=cause)


def unclear_documents(documents: Iterable[Document]) -> Iterator[Finding]:
    """At most one finding for each file."""
    named = set()
    for document in documents:
        if document.source not in named and (finding := unclear(document)):
            named.add(document.source)
            yield finding


def unclear(document: Document) -> Finding | None:
    """None for a plain role or binding, and for what has nothing to do with them."""
    line = min(document.lines_of(document.value).values(), default=document.line or 1)
    if why := _why_unrendered(document):
        return not_understood(document.source, why, line)
    if is_mislabelled(document.value):
        kind, api = (str(document.value.get(key) or "none")[:60] for key in ("kind", "apiVersion"))
        hint = "" if kind in RBAC_KINDS else did_you_mean(closest(kind, RBAC_KINDS))
        fix = joined(hint, f"Write it as a Role, ClusterRole, RoleBinding or ClusterRoleBinding of {RBAC_API}.")
        return not_understood(document.source, f"the kind {kind} with the apiVersion {api} is unknown", line, fix)
    return None


def redefinitions(documents: Iterable[Document]) -> Iterator[Finding]:
    """Of two different objects with one name, one may be a patch, or belong to another overlay."""
    first: dict[Ref, Document] = {}
    for document in documents:
        earlier = first.setdefault(ref := Ref.of(document.value), document)
        if earlier.value != document.value:
            why = f"{ref} is also defined, differently, at {earlier.place()}"
            yield not_understood(document.source, why, document.line or 1)


def is_role_or_binding(obj: Obj) -> bool:
    """Other API groups have kinds named Role too. A saved object may lack its apiVersion."""
    return obj.get("kind") in RBAC_KINDS and _group(obj) in (RBAC_GROUP, "")


def is_mislabelled(obj: Obj) -> bool:
    kind = obj.get("kind")
    if _group(obj) == RBAC_GROUP:
        return kind not in RBAC_KINDS
    if kind in RBAC_KINDS and not obj.get("apiVersion"):
        return False
    could_be_custom = "." in _group(obj) and not closest(_group(obj), [RBAC_GROUP], 0.85)
    return bool(_RBAC_KIND.fullmatch(str(kind))) and not could_be_custom and "metadata" in obj


def _group(obj: Obj) -> str:
    return str(obj.get("apiVersion") or "").partition("/")[0]


def _why_unrendered(document: Document) -> str:
    obj, kind = document.value, document.value.get("kind")
    if _group(obj) == "kustomize.config.k8s.io" or re.search(r"[kK]ustomization(\.ya?ml)?$", document.source):
        return "this is a kustomization"
    if document.source.endswith("Chart.yaml") and kind is None:
        return "this is a Helm chart that has not been rendered"
    if kind in _INSTALLERS.get(_group(obj), ()):
        return f"a controller makes other objects from this {kind}"
    if kind is None and ({"op", "path"} <= obj.keys() or obj.keys() & {"roleRef", "subjects"}):
        return "this is a patch"
    if is_role_or_binding(obj):
        return _why_unfinished(obj)
    if any(each.get("kind") in RBAC_KINDS and _RBAC_FIELDS & each.keys() for each in _mappings_in([*obj.values()])):
        return "roles or bindings are nested inside this document"
    return ""


def _why_unfinished(obj: Obj) -> str:
    metadata = obj.get("metadata")
    identity = {key: metadata.get(key) for key in ("name", "namespace")} if isinstance(metadata, dict) else {}
    parts = [identity, *(obj.get(key) for key in (*_RBAC_FIELDS, "subjects"))]
    mappings = list(_mappings_in(parts))
    if any("$patch" in each for each in (obj, *mappings)) or ("Binding" in obj["kind"] and "roleRef" not in obj):
        return "this is a patch"
    values = (value for each in mappings for value in each.values())
    texts = (text for value in values for text in (value if isinstance(value, list) else [value]))
    if any(isinstance(text, str) and (HELM_VALUE.search(text) or "${" in text) for text in texts):
        return "this is a template that has not been rendered"
    return ""


def _mappings_in(pending: list[Any]) -> Iterator[Obj]:
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            yield value
            pending += value.values()
        elif isinstance(value, list):
            pending += value
