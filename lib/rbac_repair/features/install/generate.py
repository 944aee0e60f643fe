"""The least roles that install a manifest, worked out offline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rbac_repair.access.cluster_name import names_its_cluster
from rbac_repair.access.recorded_tables import discovery_warnings, kinds_of, recorded_kinds
from rbac_repair.access.source import Source
from rbac_repair.changes.gate import Despite, Gate
from rbac_repair.features.install.pure.aggregate_to import aggregating_roles
from rbac_repair.files.loading import Manifests
from rbac_repair.files.pure.documents import Document
from rbac_repair.manifests.inputs import (
    checked_documents,
    default_namespace,
    documents_to_install,
    installation_by,
    not_served,
    with_definitions,
)
from rbac_repair.manifests.pure.demands import Installation
from rbac_repair.manifests.pure.installer import (
    Shortfall,
    installer_subject,
    no_least_role,
    remarks,
    risks,
    shortfall,
    undefined_namespaces,
)
from rbac_repair.manifests.pure.items import Item, unknown_kinds
from rbac_repair.manifests.pure.method import Method
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import joined, suggest
from rbac_repair.model.errors import InputError
from rbac_repair.model.kinds import Kinds
from rbac_repair.model.objects import Obj, Ref
from rbac_repair.model.redaction import quoted, shown
from rbac_repair.model.report import Cause, Finding, Report
from rbac_repair.model.subject import Subject
from rbac_repair.model.words import first_few, plural
from rbac_repair.proposals.least_roles import least_roles, role_name

_HOW_TO_SUPPLY = joined(
    suggest("Supply its CRD with {} FILE.", crds=True),
    suggest("Or ask a cluster with {},", discover=True),
    suggest("or a snapshot with {}.", policy=True),
)
_BUILT_IN_ROLES = ("admin", "cluster-admin", "edit", "view")


@dataclass(frozen=True)
class Phases:
    """A manifest in two parts. The report proposes the roles that install the second."""

    report: Report
    first: tuple[Obj, ...]
    second: tuple[Obj, ...]


@names_its_cluster
def generate(
    manifests: Manifests,
    *,
    subject: str,
    namespace: str | None = None,
    apply: str = "client",
    lifecycle: str | Sequence[str] = "install,upgrade",
    name: str = "",
    aggregate_to: str = "",
    crds: Manifests = (),
    source: Source | None = None,
    despite: Despite = (),
) -> Report:
    """Propose the least roles with which `subject` can take the manifests through their lifecycle.

    `apply` is `client` or `server` for kubectl, or `helm`. `crds` define kinds without being installed.
    `source` is asked only if a kind is still unknown. A `default` service account as the subject is a stop, which
    `despite` overrides by its code.
    """
    installation, warnings = installation_of(manifests, namespace, Method.parse(apply, lifecycle), crds, source)
    return _report(installation, installation, subject, name, aggregate_to, warnings, Gate(despite))


def generate_in_phases(
    manifests: Manifests,
    *,
    subject: str,
    namespace: str | None = None,
    apply: str = "client",
    lifecycle: str | Sequence[str] = "install,upgrade",
    name: str = "",
    aggregate_to: str = "",
    crds: Manifests = (),
    source: Source | None = None,
    despite: Despite = (),
) -> Phases:
    """Like `generate`, where an admin first applies the RBAC objects and the Namespaces."""
    whole, warnings = installation_of(manifests, namespace, Method.parse(apply, lifecycle), crds, source)
    if whole.repeats:
        raise InputError("Only one render can be split, and these manifests hold an object more than once.")
    namespaces = [item for item in whole.items if item.is_namespace and item.key.name in whole.namespaces]
    admins = {id(item): item for item in (*namespaces, *(item for item in whole.items if item.is_rbac))}
    # Written out again, no object is inside a List any more.
    rest = [replace(each, document=replace(each.document, lists=())) for each in whole.items if id(each) not in admins]
    report = _report(replace(whole, items=rest), whole, subject, name, aggregate_to, warnings, Gate(despite))
    return Phases(report, (*(item.obj for item in admins.values()), *report.objects), tuple(item.obj for item in rest))


def installation_of(
    manifests: Manifests, namespace: str | None, method: Method, crds: Manifests, source: Source | None
) -> tuple[Installation, list[Finding]]:
    documents = documents_to_install(manifests)
    defining = [*documents, *checked_documents(crds, "the CRDs")]
    discovered = _discovered(documents, with_definitions(defining, recorded_kinds()), source)
    kinds = with_definitions(defining, discovered, recorded_kinds())
    installation = installation_by(method, documents, kinds, default_namespace(namespace), _HOW_TO_SUPPLY)
    items = installation.distinct
    warnings = discovery_warnings(discovered)
    for api, old in not_served(items, recorded_kinds(removed=False), with_definitions(defining, discovered)).items():
        message = f"The newest recorded Kubernetes does not serve {first_few(old)} as {api}."
        warnings.append(
            Finding(Codes.API_NOT_SERVED, "warning", message, "Unless the cluster does, update the manifest.")
        )
    return installation, warnings


def _discovered(documents: Sequence[Document], known: Kinds, source: Source | None) -> Kinds:
    if source is None or not unknown_kinds(documents, known):
        return Kinds()
    return kinds_of(source)


def _report(
    installation: Installation,
    whole: Installation,
    subject: str,
    name: str,
    into: str,
    warnings: list[Finding],
    gate: Gate,
) -> Report:
    lack = shortfall(installation, installer_subject(Subject.parse(subject)), holds=lambda _: False)
    for given in (name, into):
        _check_role_name(given, whole.items)
    name = name or role_name(lack.subject, lack.permissions)
    if into:
        roles = aggregating_roles(lack.subject, lack.permissions, name, into)
    else:
        roles = least_roles(lack.subject, lack.permissions, name)
    failure = no_least_role(lack, installation.method)
    findings = (*failure, *warnings, *risks(lack), *remarks(installation), *_notes(installation, whole, lack, into))
    findings = gate.decide(each.as_stop() if each.code == Codes.UNSAFE_SUBJECT else each for each in findings)
    # A pipe into kubectl would apply the roles whatever the exit code.
    stopped = any(each.stop and each.severity == "error" for each in findings)
    return Report(
        findings=findings,
        objects=() if stopped else (*lack.namespaces, *roles),
        rows=tuple({"permission": str(need.permission), "reason": need.reason} for need in lack.needs),
        summary=f"{'There is no least role. ' if failure else ''}{lack.subject} needs "
        f"{plural(len(lack.needs), 'permission')} to {installation.method} "
        f"{plural(len(installation.distinct), 'object')} with {installation.method.program}.",
    )


def _check_role_name(name: str, items: Sequence[Item]) -> None:
    if name in (".", "..") or "/" in name or "%" in name or not name.isprintable():
        raise InputError(f"{quoted(name)} cannot be the name of a role.")
    if name in _BUILT_IN_ROLES or name.startswith("system:"):
        raise InputError(
            f"{shown(name)} is a name of Kubernetes' own roles, which must not be overwritten. Choose another."
        )
    for item in items:
        if name and item.is_rbac and item.key.name == name:
            raise item.document.error(f"{item} has the name that the installer's role is to get. Choose another.")


def _notes(installation: Installation, whole: Installation, lack: Shortfall, into: str) -> Iterator[Finding]:
    undefined = undefined_namespaces(whole)
    for namespace in undefined:
        message = f"The namespace {namespace} is a prerequisite: the manifests use it and do not define it."
        cause = Cause("These namespaces must exist first", item=namespace) if len(undefined) > 3 else None
        yield Finding(Codes.PREREQUISITE, "info", message, details={"namespace": namespace}, cause=cause)
    if "delete" in installation.method.steps:
        for obj in lack.namespaces:
            message = f"Deleting {Ref.of(obj)} also deletes the installer's Role in it."
            yield Finding(Codes.SELF_DELETING, "info", message, "Apply these objects again before another install.")
    if into:
        message = f"{lack.subject} also gains whatever else aggregates into ClusterRole {into}, now or later."
        yield Finding(Codes.RISKY, "warning", message)
        if any(permission.namespace for permission in lack.permissions):
            yield Finding(Codes.NOT_AGGREGATED, "info", "Roles cannot aggregate, so each has a binding of its own.")
