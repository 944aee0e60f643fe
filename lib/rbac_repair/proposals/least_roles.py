"""The least roles for a list of needs, as a proposal for a person."""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from rbac_repair.model.codes import Code, Codes
from rbac_repair.model.command import ALLOW_RISKY, Text, joined, suggest
from rbac_repair.model.component import DNS_LABEL
from rbac_repair.model.objects import GET_NAMESPACES, PREFIX, Obj, Ref, make_binding, make_role, narrow_node_objects
from rbac_repair.model.permission import Need, Permission, minimal, to_rules
from rbac_repair.model.report import Finding
from rbac_repair.model.request import Request
from rbac_repair.model.subject import NODE_PREFIX, NODES, Subject
from rbac_repair.rbac.evaluation.widening import Widened, widen, widening_findings
from rbac_repair.rbac.risks.table import risk_of

_WHOLE_URL = re.compile(r"/*https?:/")
# kubectl apply copies the object into an annotation, and those may hold 256 KiB.
_MOST_RULE_BYTES = 200_000
_APPLY = suggest("Review the roles from {}, and apply them.", output="yaml")


@dataclass(frozen=True)
class Proposal:
    needs: tuple[Need, ...]
    """Those that the objects meet."""
    objects: tuple[Obj, ...]
    findings: tuple[Finding, ...]
    """An `omitted` for each need that was left out, a `risky` for what allows privilege escalation, and `widened`."""
    widened: Mapping[tuple[Subject, Permission], Widened]
    """What the objects give for each of `needs`."""

    def fix_for(self, request: Request) -> Text:
        """Nothing for a request that was left out: its `omitted` finding has the next step."""
        return _APPLY if (request.user, Permission.of(request)) in self._met else ""

    @cached_property
    def _met(self) -> set[tuple[str, Permission]]:
        return {(need.subject.user, need.permission) for need in self.needs}


def refusal_code(request: Request) -> Code:
    """The code for an authorizer's refusal. Only for `missing-permission` is a grant the fix."""
    subject = Subject.of_user(request.user)
    if subject.is_anonymous:
        return Codes.ANONYMOUS
    beyond = subject.is_node and Permission.of(request)[:3] != GET_NAMESPACES[:3]
    return Codes.NODE_RESTRICTION if beyond else Codes.MISSING_PERMISSION


def need_of(request: Request, reason: str = "") -> Need:
    """What a request that an authorizer saw needs. The name is kept only where a rule can match it."""
    permission = Permission.of(request)
    if request.verb == "deletecollection" or (request.verb == "create" and not request.subresource):
        permission = permission._replace(name="")
    return Need(Subject.of_user(request.user), permission, reason)


def propose(needs: Iterable[Need], *, allow_risky: bool = False, exact: bool = False) -> Proposal:
    """Roles for needs drawn from logs or messages. Anyone may have put those there, so some are left out."""
    distinct = {need[:2]: need for need in needs}
    kept, findings = {}, []
    by_subject: dict[Subject, set[Permission]] = defaultdict(set)
    for (subject, permission), wider in widen(distinct.values(), exact=exact).items():
        if omission := next(filter(None, (_omission(subject, each, allow_risky) for each in wider.permissions)), None):
            findings.append(_omitted(subject, permission, omission, permission.request(subject)))
        else:
            kept[subject, permission] = wider
            findings += risk_findings(subject, [each for each in wider.permissions if each not in by_subject[subject]])
            by_subject[subject].update(wider.permissions)

    objects = narrow_node_objects() if any(subject.is_node for subject in by_subject) else []
    for subject, permissions in sorted(by_subject.items()):
        if not subject.is_node:
            objects += least_roles(subject, permissions, role_name(subject, minimal(permissions)))
    findings += widening_findings(step for wider in kept.values() for step in wider.steps)
    return Proposal(tuple(distinct[key] for key in kept), tuple(objects), tuple(findings), kept)


def propose_for_requests(
    requests: Iterable[Request], *, allow_risky: bool = False, exact: bool = False, kubelets: Container[str] = ()
) -> Proposal:
    """Roles for requests as the authorizer saw them. `kubelets` are nodes' users with other names."""
    needs, findings = [], []
    for request in requests:
        subject, permission = Subject.of_user(request.user), Permission.of(request)
        if omission := why_unfit(request, permission, kubelets):
            findings.append(_omitted(subject, permission, omission, request))
        else:
            needs.append(Need(subject, permission))
    proposal = propose(needs, allow_risky=allow_risky, exact=exact)
    return replace(proposal, findings=(*findings, *proposal.findings))


def why_unfit(request: Request, permission: Permission, kubelets: Container[str]) -> tuple[str, str] | None:
    """Why no role should be made of the request as it was sent, and what to do."""
    if "*" in permission.verb + permission.group + permission.resource + permission.path:
        return "a rule would read its * as a wildcard", "Correct the client's request."
    if _WHOLE_URL.match(permission.path):
        return "the client passed a whole URL as the path", "Correct the client's request."
    named, grouped = request.user.startswith(NODE_PREFIX), NODES in request.groups
    if named != grouped or (request.user in kubelets and not named):
        return (
            "the Node authorizer allows a kubelet by its user name",
            f"Name it {NODE_PREFIX}NAME in the group {NODES}.",
        )
    return None


def _omitted(subject: Subject, permission: Permission, omission: tuple[str, Text], request: Request) -> Finding:
    message = f"Left out for {subject}: {permission}, because {omission[0]}."
    return Finding(Codes.OMITTED, "warning", message, omission[1], request=request)


def risk_findings(subject: Subject, permissions: Iterable[Permission]) -> list[Finding]:
    return [
        Finding(Codes.RISKY, "warning", f"Risky for {subject}: {each} {risk}.", request=each.request(subject))
        for each in permissions
        if (risk := risk_of(each))
    ]


def least_roles(subject: Subject, permissions: Iterable[Permission], name: str, purpose: str = "") -> list[Obj]:
    """A ClusterRole for what is cluster-wide and a Role in each namespace, each followed by its binding.

    One that is too large for kubectl is split, unless it has a `purpose`: we write those ourselves, under one name.
    """
    by_namespace: dict[str, list[Permission]] = defaultdict(list)
    for permission in minimal(permissions):
        by_namespace[permission.namespace].append(permission)
    objects = []
    for namespace, held in sorted(by_namespace.items()):
        parts = [held] if purpose else _parts(sorted(held, key=lambda each: (*each[1:], each.verb)))
        for number, part in enumerate(parts, 1):
            own = name if number == 1 else f"{name}-{number}"
            role = make_role(own, part, namespace=namespace, purpose=purpose)
            objects += [role, make_binding(own, Ref.of(role), [subject], namespace=namespace, purpose=purpose)]
    return objects


def _parts(permissions: list[Permission]) -> Iterator[list[Permission]]:
    text = json.dumps(to_rules(permissions))
    # Go writes each of these as an escape of six bytes.
    size = len(text) + 5 * sum(map(text.count, "<>&"))
    if size <= _MOST_RULE_BYTES or len(permissions) == 1:
        yield permissions
        return
    step = math.ceil(len(permissions) / math.ceil(size / _MOST_RULE_BYTES))
    for start in range(0, len(permissions), step):
        yield from _parts(permissions[start : start + step])


def role_name(subject: Subject, permissions: Iterable[Permission]) -> str:
    """A name that differs with the permissions, so that applying one proposal never overwrites another."""
    digest = hashlib.sha256(repr((tuple(subject), sorted(map(tuple, permissions)))).encode()).hexdigest()
    readable = re.sub(r"[^a-z0-9.:-]+", "-", f"{subject.namespace}:{subject.name}".lower()).strip(":-")
    return f"{PREFIX}{readable[:100]}:{digest[:10]}"


def _omission(subject: Subject, permission: Permission, allow_risky: bool) -> tuple[str, Text] | None:
    """Why the need is left out, and what to do."""
    if "\ufffd" in "".join((*subject, *permission)):
        return "a name in it is not valid UTF-8", "Save the log as UTF-8."
    if subject.is_everyone or not subject.name:
        return "it would go to anonymous or unidentified callers", "Give the client credentials of its own."
    if subject.is_node:
        asks_namespace = permission[:3] == ("get", "", "namespaces")
        return (
            None
            if asks_namespace
            else ("the Node authorizer decides a node's access", "Give the client its own identity.")
        )
    if not permission.verb or not (permission.resource or permission.path):
        return "no rule can match it", "Correct the client's request."
    if permission.namespace and not DNS_LABEL.fullmatch(permission.namespace):
        return "no namespace can have that name", "Correct the client's request."
    if allow_risky:
        return None
    if subject.is_default_account:
        return "every pod that uses the default service account would get it", joined(
            "Give the workload its own service account.", ALLOW_RISKY
        )
    return (f"it {risk}", ALLOW_RISKY) if (risk := risk_of(permission)) else None
