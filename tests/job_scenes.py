"""Clients' work in short lines, such as `update apps/deployments/status web shop`: verbs, resource, namespace, name."""

from dataclasses import replace

from audit_samples import allowed, hours_ago
from rbac_repair.model.permission import Permission
from rbac_repair.model.subject import Subject
from rbac_repair.proposals.learning import Background
from rbac_repair.proposals.proposer import propose_for_requests

OPERATOR = "system:serviceaccount:ops:operator"
CI = "system:serviceaccount:ops:ci"
SCHEMAS = "get /openapi/v3"


def permissions(*lines):
    """A resource of the core group starts with `core/`, and `-` stands for no namespace."""
    found = []
    for line in lines:
        verbs, target, namespace, name = [*line.split(), "", ""][:4]
        group, _, resource = target.partition("/")
        for verb in verbs.split(","):
            own = Permission(verb, group.removeprefix("core"), resource, name, namespace.strip("-"))
            found.append(Permission(verb, path=target) if target.startswith("/") else own)
    return found


def requests(user, *lines, groups=()):
    subject = Subject.of_user(user)
    return [replace(each.request(subject), groups=(*groups, *subject.groups)) for each in permissions(*lines)]


def proposal(asked, *, allow_risky=False, exact=False, **background):
    """Discovery is allowed to everyone, so it is known and not needed."""
    needed = [each for each in asked if not each.path]
    known = Background(requests=asked, **{"whole": True, **background})
    return propose_for_requests(needed, known, allow_risky=allow_risky, exact=exact)


def events(user, *lines, hours=0, groups=None):
    """As the API server logs them, so many hours ago."""
    found = []
    for each in permissions(*lines):
        resource, _, subresource = each.resource.partition("/")
        root = f"/apis/{each.group}/v1" if each.group else "/api/v1"
        scope = each.namespace and resource != "namespaces" and f"namespaces/{each.namespace}"
        uri = each.path or "/".join(filter(None, (root, scope, resource, each.name, subresource)))
        found.append(allowed(user, each.verb, uri, groups=groups, stageTimestamp=hours_ago(hours)))
    return found
