"""What a subject still lacks to install a manifest, before anything is half applied."""

from __future__ import annotations

from collections.abc import Sequence

from rbac_repair.access.cluster_name import names_its_cluster
from rbac_repair.access.partial_policy import require_understood
from rbac_repair.access.source import Source
from rbac_repair.files.loading import Manifests
from rbac_repair.manifests.missing import Missing, find_missing
from rbac_repair.manifests.pure.installer import no_least_role, risks
from rbac_repair.manifests.pure.method import Method
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import suggest
from rbac_repair.model.permission import Need
from rbac_repair.model.report import Finding, Mode, Report
from rbac_repair.model.words import plural
from rbac_repair.proposals.least_roles import least_roles, role_name

_FIX = suggest("An admin can apply the roles from {}.", output="yaml")


@names_its_cluster
def preflight(
    cluster: Source,
    manifests: Manifests,
    *,
    subject: str | None = None,
    groups: str | Sequence[str] = (),
    namespace: str | None = None,
    apply: str = "client",
    lifecycle: str | Sequence[str] = "install,upgrade",
) -> Report:
    """Report each permission that `subject`, or else the caller, lacks, and propose the roles that fill the gap.

    A caller needs no permission to check itself. Nothing is written.
    """
    require_understood(cluster)
    missing = find_missing(
        cluster, manifests, subject=subject, groups=groups, namespace=namespace, apply=apply, lifecycle=lifecycle
    )
    lack, access = missing.lack, missing.access
    # The name follows from the permissions, so these roles never replace those of an earlier run.
    roles = least_roles(lack.subject, lack.permissions, role_name(lack.subject, lack.permissions))
    lacks = f"lacks {plural(len(lack.needs), 'permission')}" if lack.needs else "has every permission that it needs"
    method = Method.parse(apply, lifecycle)
    failure = no_least_role(lack, method)
    return Report(
        findings=(*failure, *(_finding(need, missing) for need in lack.needs), *risks(lack), *missing.findings),
        objects=(*lack.namespaces, *roles),
        mode=Mode(observed=access.mode.name, source=access.mode.source) if access.mode else Mode(),
        summary=f"{'There is no least role. ' if failure else ''}{lack.subject} {lacks} to {method} the manifests "
        f"with {method.program}.",
    )


def _finding(need: Need, missing: Missing) -> Finding:
    message = f"{need.subject} cannot {need.permission} (needed {need.reason})."
    request, evidence = missing.access.request(need.permission), missing.answers.evidence(need.permission)
    return Finding(Codes.MISSING_PERMISSION, "error", message, _FIX, evidence, grant_is_fix=True, request=request)
