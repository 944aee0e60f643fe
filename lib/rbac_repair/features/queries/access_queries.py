"""Who may do what, and why."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from rbac_repair.access.authorizer import Authorizer
from rbac_repair.access.cluster_name import names_its_cluster
from rbac_repair.access.partial_policy import unresolved
from rbac_repair.access.recorded_tables import discovery_warnings, kinds_of, recorded_kinds
from rbac_repair.access.source import Source
from rbac_repair.changes.gate import Despite, Gate
from rbac_repair.features.queries.pure.questions import Vocabulary
from rbac_repair.kube.reviews import who_am_i
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import joined, suggest
from rbac_repair.model.errors import ClusterError, InputError
from rbac_repair.model.objects import BINDING_KINDS, role_of, subjects_of
from rbac_repair.model.permission import Permission, Rule
from rbac_repair.model.report import Evidence, Finding, Report
from rbac_repair.model.request import Request
from rbac_repair.model.subject import MASTERS, NODE_PREFIX, Subject
from rbac_repair.model.words import plural
from rbac_repair.proposals.omissions import refusal_code
from rbac_repair.rbac.evaluation.node_authorizer import node_name
from rbac_repair.rbac.evaluation.policy import Policy, rule_allows

_MOST_MISSES = 3
_NAME_A_SUBJECT = suggest("Name a subject with {}.", as_=True)
# No namespace has this name. A question keeps it only if its resource lives in namespaces.
_ANYWHERE = "/"
_MASTERS_PASS = f"The group {MASTERS} may do anything, whatever the roles say."
_INDIRECT = Finding(
    Codes.INCOMPLETE,
    "info",
    "Others may be able to become admin, as by impersonating, binding a role or getting a token.",
    suggest("To see who, run: {}", "review"),
)


@names_its_cluster
def can_i(
    cluster: Source,
    verb: str = "",
    resource: str = "",
    *,
    name: str = "",
    namespace: str = "",
    subject: str = "",
    groups: Iterable[str] = (),
) -> Report:
    """Whether the subject, by default the caller, may do it, and why; `ok` is the answer.

    Without a namespace the question is cluster-wide. Without a verb and a resource, `rows` lists all that it may do.
    """
    if bool(verb) != bool(resource):
        raise InputError("Give both a verb and a resource, as in: get pods")
    asker = _asker(cluster, subject, (groups,) if isinstance(groups, str) else tuple(groups))
    authorizer = Authorizer(cluster)
    if not verb:
        return _listing(authorizer, asker, namespace)
    permission, notes = _question(authorizer, verb, resource, name, namespace)
    request = replace(permission.request(Subject("User", "")), user=asker.user, groups=asker.groups)
    findings = _answer(authorizer, request)
    summary = "no" if findings[0].severity == "error" else "yes"
    return Report(
        findings=(*findings, *notes, *unresolved(authorizer, asker)), mode=authorizer.report_mode, summary=summary
    )


@names_its_cluster
def who_can(
    cluster: Source, verb: str, resource: str, *, name: str = "", namespace: str = "", despite: Despite = ()
) -> Report:
    """Each subject and binding that allows it, in `rows`: in one namespace, or without one wherever that is.

    Without a name, those that may do it only to some objects are listed too, with the names.
    """
    authorizer = Authorizer(cluster)
    permission, notes = _question(authorizer, verb, resource, name, namespace or _ANYWHERE)
    anywhere = permission.namespace == _ANYWHERE
    permission = permission._replace(namespace="") if anywhere else permission
    rows = sorted(_holders(authorizer.policy, permission, anywhere), key=lambda row: tuple(map(str, row.values())))
    rows, unlisted = _without_assumed(authorizer, rows)
    findings = [Finding(Codes.OUTSIDE_RBAC, "info", _MASTERS_PASS), *unlisted, *unresolved(authorizer)]
    if (permission.verb, permission.resource) == ("*", "*"):
        findings.append(_INDIRECT)
    node = Subject("User", f"{NODE_PREFIX}{name or 'any'}")
    sample = permission._replace(name=name or "any", namespace="any" if anywhere else permission.namespace)
    if authorizer.mode.node is not False and authorizer.node.answer(sample.request(node)) is not False:
        findings.append(
            Finding(Codes.OUTSIDE_RBAC, "info", "The Node authorizer lets kubelets do it too, within limits.")
        )
    subjects = plural(len({row["subject"] for row in rows}), "subject")
    summary = f"{subjects} can {permission}{' in some namespace' if anywhere else ''}."
    return Report(
        findings=Gate(despite).decide([*findings, *notes]),
        rows=tuple(rows),
        mode=authorizer.report_mode,
        summary=summary,
    )


def _question(
    authorizer: Authorizer, verb: str, resource: str, name: str, namespace: str
) -> tuple[Permission, list[Finding]]:
    try:
        kinds = kinds_of(authorizer.source)
        notes = discovery_warnings(kinds)
    except ClusterError as error:
        kinds = recorded_kinds()
        notes = [Finding(Codes.UNREAD, "warning", f"Only the names of built-in resources are known. {error}")]
    return Vocabulary(kinds, authorizer.policy).question(verb, resource, name, namespace), [*authorizer.caveats, *notes]


def _asker(source: Source, subject: str, groups: tuple[str, ...]) -> Request:
    """An identity, as a request for nothing."""
    if subject or groups:
        named = Subject.parse(subject or f"group:{groups[0]}")
        return Request(user=named.user, groups=tuple(dict.fromkeys((*named.groups, *groups))))
    if source.live is None:
        raise InputError(joined("A snapshot has no caller.", _NAME_A_SUBJECT))
    if caller := who_am_i(source.live):
        return Request(user=caller.user, groups=caller.groups)
    raise InputError(joined("This server does not say who the caller is.", _NAME_A_SUBJECT))


def _who(request: Request) -> str:
    return request.user or f"group:{request.groups[0]}"


def _answer(authorizer: Authorizer, request: Request) -> list[Finding]:
    reasons, confirmed = list(_reasons(authorizer, request)), authorizer.server_allows(request)
    evidence: Evidence = "predicted" if confirmed is None else "confirmed"
    permission = Permission.of(request)
    what = f"{permission}{'' if permission.namespace or permission.path else ' cluster-wide'}"
    if confirmed or (reasons and confirmed is None):
        return [
            Finding(Codes.ALLOWED, "info", f"{_who(request)} can {what}: {why}", "", evidence, False, request, details)
            for why, details in reasons or [("an authorizer other than RBAC allows it.", {})]
        ]
    # Only a refusal needs these, and they take a twentieth of the time of a `who-can` on a large cluster.
    from rbac_repair.diagnosis.refusal_context import RefusalContext
    from rbac_repair.rbac.near_misses.causes import near_misses

    veto = " A role allows it, but the server refuses: look at the authorizers before RBAC." if reasons else ""
    message = f"{_who(request)} cannot {what}.{veto}"
    code = Codes.NOT_KUBERNETES_RBAC if veto else refusal_code(request)
    return [
        Finding(code, "error", message, "", evidence, code == Codes.MISSING_PERMISSION, request),
        *(
            Finding(
                Codes.NEAR_MISS,
                "info",
                miss.message,
                miss.fix if code == Codes.MISSING_PERMISSION else "",
                details={"cause": miss.cause, "binding": str(miss.grant.binding), "role": str(miss.grant.role)},
            )
            for miss in ([] if veto else near_misses(RefusalContext(authorizer).index, request)[:_MOST_MISSES])
        ),
    ]


def _reasons(authorizer: Authorizer, request: Request) -> Iterator[tuple[str, dict[str, Any]]]:
    for grant, rule in {grant.binding: (grant, rule) for grant, rule in authorizer.policy.reasons(request)}.values():
        details = {"binding": str(grant.binding), "role": str(grant.role), "subject": str(grant.subject), "rule": rule}
        yield f"{grant.binding} gives {grant.subject} {grant.role}, with the rule {json.dumps(rule)}.", details
    if MASTERS in request.groups:
        yield f"the group {MASTERS} is never refused.", {}
    if authorizer.node_allows(request):
        yield "the Node authorizer allows it.", {}


def _listing(authorizer: Authorizer, asker: Request, namespace: str) -> Report:
    policy = authorizer.policy
    grants = {grant.binding: grant for grant in policy.grants_to(asker.user, asker.groups, namespace or None)}
    rows = [
        {
            "namespace": binding.namespace or "*",
            "verbs": ",".join(rule.get("verbs") or ()),
            "resources": targets,
            "names": ",".join(rule.get("resourceNames") or ()),
            "binding": str(binding),
        }
        for binding, grant in sorted(grants.items())
        for rule in policy.rules(grant.role)
        if (targets := _targets(rule, paths=not binding.namespace))
    ]
    rows, unlisted = _without_assumed(authorizer, rows)
    findings = [*authorizer.caveats, *unlisted, *unresolved(authorizer, asker)]
    if MASTERS in asker.groups:
        findings.append(Finding(Codes.OUTSIDE_RBAC, "info", _MASTERS_PASS))
    if node_name(asker) and authorizer.mode.node is not False:
        findings.append(Finding(Codes.OUTSIDE_RBAC, "info", "What the Node authorizer allows is not listed."))
    bindings = plural(len({row["binding"] for row in rows}), "binding")
    summary = f"{_who(asker)} holds {plural(len(rows), 'rule')} through {bindings}."
    return Report(findings=tuple(findings), rows=tuple(rows), mode=authorizer.report_mode, summary=summary)


def _without_assumed(authorizer: Authorizer, rows: list[dict[str, str]]) -> tuple[list[dict[str, str]], list[Finding]]:
    """A listing of a few saved objects is about those, although the defaults count in every answer."""
    if authorizer.mode.rbac_loaded or not authorizer.mode.uncertainty:
        return rows, []
    assumed = {row["binding"] for row in rows} - set(map(str, authorizer.stored.objects))
    message = f"Not listed: {plural(len(assumed), 'default binding')} that every API server adds."
    notes = [Finding(Codes.INCOMPLETE, "info", message)] if assumed else []
    return [row for row in rows if row["binding"] not in assumed], notes


def _targets(rule: Rule, *, paths: bool) -> str:
    resources = [
        str(Permission("", group, resource)).lstrip()
        for group in rule.get("apiGroups") or ()
        for resource in rule.get("resources") or ()
    ]
    return ",".join([*resources, *((rule.get("nonResourceURLs") or ()) if paths else ())])


def _holders(policy: Policy, permission: Permission, anywhere: bool) -> Iterator[dict[str, str]]:
    names_in = cache(lambda role, wanted: _names_in(policy.rules(role), wanted))
    # A request for a Namespace is made in that namespace, so a RoleBinding there can allow it.
    own_namespace = (
        (permission.group, permission.resource.partition("/")[0]) == ("", "namespaces")
        and not permission.name
        and permission.verb in ("get", "update", "patch", "delete")
    )
    for ref, binding in policy.objects.items():
        if ref.kind not in BINDING_KINDS:
            continue
        role, names = role_of(binding), None
        if ref.kind == "ClusterRoleBinding" or (ref.namespace and (anywhere or ref.namespace == permission.namespace)):
            names = names_in(role, permission)
        elif own_namespace and names_in(role, permission._replace(name=ref.namespace)) is not None:
            names = ref.namespace
        for subject in dict.fromkeys(subjects_of(binding)) if names is not None else ():
            where = {"namespace": ref.namespace or "*", "names": names or ""}
            yield {"subject": str(subject), **where, "binding": str(ref), "role": str(role)}


def _names_in(rules: list[Rule], permission: Permission) -> str | None:
    """The names for which the rules allow it: empty for all, and None for none."""
    named = permission.verb != "deletecollection" and not (permission.name or permission.path)
    names: set[str] = set()
    for rule in rules:
        if rule_allows(rule, permission):
            return ""
        if named and rule.get("resourceNames") and rule_allows({**rule, "resourceNames": None}, permission):
            names.update(rule["resourceNames"])
    return ",".join(sorted(names)) or None
