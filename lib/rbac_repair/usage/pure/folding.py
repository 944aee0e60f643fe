"""Folding the names that come and go, so that a record follows what clients do and not how long they have done it."""

from __future__ import annotations

import re
from collections.abc import Container

from rbac_repair.model.permission import MANY
from rbac_repair.model.subject import NODE_PREFIX, RBAC_GROUP
from rbac_repair.rbac.evaluation.policy import Policy
from rbac_repair.rbac.evaluation.unlogged_checks import ADMISSION
from rbac_repair.usage.pure.entry import Entry

_URI = re.compile(
    r"(/api/v1|/apis/([^/]+)/[^/]+)(?:/namespaces/([^/?%]+))?/([^/?]+)"
    r"(?:/([^/?%]+)(/[^/?]+)?.*|\?fieldSelector=metadata\.name(?:%3D|=)([^%,]+))?"
)
# The names of these say which node, namespace or role is meant. There are as many as the cluster has.
_LASTING = {"nodes", "csinodes", "leases", "namespaces", "watch", "proxy"}
_LASTING_GROUPS = {RBAC_GROUP, ADMISSION}


def fold(entry: Entry, kept_names: Container[str]) -> bool:
    """Put MANY in the place of the object's name. Returns False if the entry is left as it is.

    A kubelet follows its pods from one namespace to the next, so there the namespace is folded too.
    """
    match = _URI.fullmatch(entry.uri)
    if not match:
        return False
    root, group, namespace, resource, name, subresource, selected = match.groups("")
    is_node = entry.user.username.startswith(NODE_PREFIX) and not entry.impersonated_user
    name = name or selected
    if resource in _LASTING or group in _LASTING_GROUPS or name in kept_names or not (name or (is_node and namespace)):
        return False
    scope = f"/namespaces/{MANY if is_node else namespace}" if namespace else ""
    target = f"?fieldSelector=metadata.name={MANY}" if selected else f"/{MANY}{subresource}" if name else ""
    entry.uri = f"{root}{scope}/{resource}{target}"
    if name and (status := entry.response_status) and status.message:
        status.message = status.message.replace(f'"{name}"', f'"{MANY}"')
    return True


def listed_names(*policies: Policy) -> frozenset[str]:
    """RBAC tells these names apart, and treats all others alike."""
    rules = (rule for policy in policies for obj in policy.objects.values() for rule in obj.get("rules") or ())
    return frozenset(name for rule in rules for name in rule.get("resourceNames") or () if name)
