"""Generated ClusterRoles as parts of one aggregated role."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection

from rbac_repair.model.objects import RBAC_API, Obj, Ref, make_binding, make_role
from rbac_repair.model.permission import Permission
from rbac_repair.model.subject import Subject
from rbac_repair.proposals.least_roles import least_roles, role_name

LABEL = "rbac-repair/aggregate-to"
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


def aggregating_roles(subject: Subject, permissions: Collection[Permission], name: str, whole: str) -> list[Obj]:
    """Only ClusterRoles aggregate, so what is namespaced stays in Roles: a part would grant it everywhere."""
    label = {LABEL: whole if _LABEL_VALUE.fullmatch(whole) else hashlib.sha256(whole.encode()).hexdigest()[:20]}
    # With no `rules`, applying it again leaves alone what the controller manager has gathered.
    objects: list[Obj] = [
        {
            "apiVersion": RBAC_API,
            "kind": "ClusterRole",
            "metadata": {"name": whole},
            "aggregationRule": {"clusterRoleSelectors": [{"matchLabels": label}]},
        }
    ]
    # The binding's name depends on the subject and the whole alone, so that all parts share it.
    binding = f"{role_name(subject, ())}:{label[LABEL]}"
    objects.append(make_binding(binding, Ref.of(objects[0]), [subject]))
    if cluster_wide := [each for each in permissions if not each.namespace]:
        # The name differs with the whole, or a part of one would be relabelled as a part of another.
        part = make_role(f"{name}:{label[LABEL]}", cluster_wide)
        part["metadata"]["labels"] = label
        objects.append(part)
    return objects + least_roles(subject, [each for each in permissions if each.namespace], name)
