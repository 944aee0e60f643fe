"""What no proposal holds, since anyone may have put a request into a log or a message."""

from __future__ import annotations

import re
from collections.abc import Container

from rbac_repair.model.codes import Code, Codes
from rbac_repair.model.command import ALLOW_RISKY, Text, joined
from rbac_repair.model.component import DNS_LABEL
from rbac_repair.model.objects import GET_NAMESPACES
from rbac_repair.model.permission import Permission
from rbac_repair.model.report import Finding
from rbac_repair.model.request import Request
from rbac_repair.model.subject import NODE_PREFIX, NODES, Subject
from rbac_repair.rbac.risks.table import risk_of

_WHOLE_URL = re.compile(r"/*https?:/")


def refusal_code(request: Request) -> Code:
    """The code for an authorizer's refusal. Only for `missing-permission` is a grant the fix."""
    subject = Subject.of_user(request.user)
    if subject.is_anonymous:
        return Codes.ANONYMOUS
    beyond = subject.is_node and Permission.of(request)[:3] != GET_NAMESPACES[:3]
    return Codes.NODE_RESTRICTION if beyond else Codes.MISSING_PERMISSION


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


def omitted(subject: Subject, permission: Permission, omission: tuple[str, Text], request: Request) -> Finding:
    message = f"Left out for {subject}: {permission}, because {omission[0]}."
    return Finding(Codes.OMITTED, "warning", message, omission[1], request=request)


def why_omitted(subject: Subject, permission: Permission, allow_risky: bool) -> tuple[str, Text] | None:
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
