"""Proposed roles whose namespaces do not exist."""

from __future__ import annotations

from collections.abc import Iterable

from rbac_repair.access.source import Source
from rbac_repair.model.codes import Codes
from rbac_repair.model.errors import ClusterError
from rbac_repair.model.objects import Obj, Ref
from rbac_repair.model.report import Finding
from rbac_repair.model.words import first_few


def missing_namespaces(source: Source, objects: Iterable[Obj]) -> list[Finding]:
    """A log outlives namespaces, and a Role cannot be created in one that has gone."""
    missing = sorted(absent_namespaces(source, {Ref.of(obj).namespace for obj in objects}))
    if not missing:
        return []
    message = f"Roles are proposed for namespaces that do not exist: {first_few(missing)}."
    fix = "Create them first, or leave those roles out."
    return [Finding(Codes.MISSING_NAMESPACE, "warning", message, fix, details={"namespaces": missing})]


def absent_namespaces(source: Source, names: set[str]) -> set[str]:
    """Those that are known not to exist."""
    wanted = names - {""}
    try:
        present = source.read_objects("Namespace") if wanted else None
    except ClusterError:
        return set()
    return set() if present is None else wanted - {Ref.of(obj).name for obj in present}
