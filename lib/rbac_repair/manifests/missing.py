"""What a subject still lacks to install a manifest on one cluster."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from rbac_repair.access.recorded_tables import discovery_warnings, kinds_of, recorded_kinds
from rbac_repair.access.source import Source
from rbac_repair.access.subject_access import Access, access_of
from rbac_repair.files.loading import Manifests
from rbac_repair.manifests.cluster_answers import Answers, stored_objects
from rbac_repair.manifests.inputs import (
    default_namespace,
    documents_to_install,
    installation_by,
    not_served,
    with_definitions,
)
from rbac_repair.manifests.pure.demands import Installation
from rbac_repair.manifests.pure.installer import Shortfall, installer_subject, remarks, shortfall, undefined_namespaces
from rbac_repair.manifests.pure.items import Key
from rbac_repair.manifests.pure.method import Method
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import kubectl
from rbac_repair.model.kinds import Kinds
from rbac_repair.model.objects import BINDING_KINDS, role_of
from rbac_repair.model.permission import Need, Permission
from rbac_repair.model.report import Evidence, Finding
from rbac_repair.model.subject import Subject
from rbac_repair.model.user_input import parse_list
from rbac_repair.model.words import first_few
from rbac_repair.rbac.evaluation.demand import Holds

_HOW_TO_SUPPLY = "The cluster does not serve it. Install its CRD first, or add that to the manifests."
# Every authenticated caller has these from system:discovery, unless someone has taken that away.
_DISCOVERY = tuple(Permission("get", path=path) for path in ("/api", "/api/*", "/apis", "/apis/*", "/openapi/*"))


@dataclass(frozen=True)
class Missing:
    lack: Shortfall
    access: Access
    answers: Answers
    findings: tuple[Finding, ...]
    """All but the missing permissions and their risks. An error among them is one that no grant fixes."""


@dataclass(frozen=True)
class BlindInstall:
    """An install judged without a look at any stored object, for someone who must not learn what the cluster holds.

    It provides both for an object that exists and for one that does not. Every user may read which kinds are `served`.
    """

    installation: Installation
    served: Kinds

    @classmethod
    def of(cls, manifests: Manifests, namespace: str, served: Kinds) -> BlindInstall:
        documents, method = documents_to_install(manifests), Method.parse("client", "install,upgrade")
        kinds = with_definitions(documents, served, recorded_kinds())
        installation = installation_by(method, documents, kinds, default_namespace(namespace), _HOW_TO_SUPPLY)
        return cls(replace(installation, fresh=False), served)

    @property
    def permissions(self) -> set[Permission]:
        """All that a subject could be found to lack."""
        return {*_DISCOVERY, *(each for demand in self.installation.demands() for each in demand.preferred)}

    @property
    def obstacle(self) -> str:
        """What stops the install whatever is granted."""
        found = _obstacles(self.installation, self.served, "predicted")
        return next((each.message for each in found if each.severity == "error"), "")

    def lacking(self, subject: Subject, holds: Holds) -> set[Permission]:
        lack = shortfall(self.installation, subject, holds)
        return {*lack.permissions, *(each for each in _DISCOVERY if not holds(each))}


def find_missing(
    source: Source,
    manifests: Manifests,
    *,
    subject: str | None = None,
    groups: str | Sequence[str] = (),
    namespace: str | None = None,
    apply: str = "client",
    lifecycle: str | Sequence[str] = "install,upgrade",
) -> Missing:
    """The needs that are not met, without roles or a report."""
    method, home = Method.parse(apply, lifecycle), default_namespace(namespace)
    named = None if subject is None else installer_subject(Subject.parse(subject))
    documents = documents_to_install(manifests)
    served = kinds_of(source)
    kinds = with_definitions(documents, served, recorded_kinds())
    installation = installation_by(method, documents, kinds, home, _HOW_TO_SUPPLY)
    access = access_of(source, named, parse_list(groups) if isinstance(groups, str) else groups)

    stored = stored_objects(source, sorted(installation.referenced()), served)
    installation = replace(installation, stored=stored, fresh=False)
    answers = Answers(source, access)
    lack = answers.settle(partial(shortfall, installation, installer_subject(access.subject)))
    unseen = (Need(lack.subject, each, "for kubectl to discover the API") for each in _DISCOVERY)
    lack = replace(lack, needs=(*lack.needs, *(need for need in unseen if not answers.ask(need.permission))))

    evidence: Evidence = "confirmed" if source.live else "predicted"
    obstacles = _obstacles(installation, served, evidence) if method.applies else ()
    uncertainties = (*_uncertainties(installation, access, lack), *answers.caveats)
    findings = (*obstacles, *discovery_warnings(served), *uncertainties, *remarks(installation))
    return Missing(lack, access, answers, findings)


def _obstacles(installation: Installation, served: Kinds, evidence: Evidence) -> Iterator[Finding]:
    """What stops the install whatever is granted."""
    items, stored = installation.distinct, installation.stored
    for name in undefined_namespaces(installation):
        details = {"namespace": name}
        if Key.of_namespace(name) not in stored:
            yield Finding(Codes.PREREQUISITE, "info", f"The namespace {name} must exist beforehand.", details=details)
        elif stored[Key.of_namespace(name)] is None:
            message = f"The namespace {name} does not exist, and the manifests use it without defining it."
            fix = kubectl("Run: {}", "create", "namespace", name)
            yield Finding(Codes.PREREQUISITE, "error", message, fix, evidence, details=details)
    for api, unknown in not_served(items, served, with_definitions(item.document for item in items)).items():
        message = f"The cluster does not serve {first_few(unknown)} as {api}."
        yield Finding(Codes.API_NOT_SERVED, "error", message, "Use manifests for this version of Kubernetes.", evidence)
    for item in items:
        present = stored.get(item.key) if item.is_rbac and item.key.kind in BINDING_KINDS else None
        if present and role_of(present) != role_of(item.obj):
            message = f"{item} exists and names {role_of(present)}, and a binding's role cannot be changed."
            scope = ("-n", item.namespace) if item.namespace else ()
            target = f"{item.key.kind.lower()}/{item.key.name}"
            fix = kubectl("Delete that binding first, if nobody depends on it: {}", "delete", *scope, target)
            yield Finding(Codes.IMMUTABLE_ROLE, "error", message, fix, evidence)


def _uncertainties(installation: Installation, access: Access, lack: Shortfall) -> Iterator[Finding]:
    if access.mode and not access.mode.refuses and not access.mode.uncertainty:
        message = "The cluster allows every request today, so this says what RBAC would refuse once it is enforced."
        yield Finding(Codes.NOT_ENFORCED, "warning", message, evidence="confirmed")
    unknown = [item for item in installation.distinct if item.key.name and item.key not in installation.stored]
    if unknown and lack.needs and "install" in installation.method.steps:
        message = f"Nothing shows whether {first_few(unknown)} exist already, so both cases are provided for."
        yield Finding(Codes.EXISTENCE_UNKNOWN, "info", message)
