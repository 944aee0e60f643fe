"""Telling what Kubernetes itself comes with from what someone has added."""

from __future__ import annotations

from rbac_repair.model.objects import HOME, is_labelled_default, role_of, subjects_of
from rbac_repair.model.permission import expand, uncovered
from rbac_repair.model.subject import MASTERS, Subject
from rbac_repair.rbac.escalation.paths import Path
from rbac_repair.rbac.evaluation.default_roles import Defaults
from rbac_repair.rbac.evaluation.policy import Grant, Policy

_USERS = "system:apiserver system:kube-apiserver system:kube-controller-manager system:kube-scheduler"
CONTROL_PLANE = frozenset({Subject("Group", MASTERS), *(Subject("User", name) for name in _USERS.split())})


def is_built_in(subject: Subject, path: Path, policy: Policy, defaults: Defaults) -> bool:
    """Whether the subject is one of the control plane's own, or intact defaults are all that it brings to the path."""
    own = (grant for grant in path[0].grants if grant.subject == subject)
    return subject in CONTROL_PLANE or all(is_intact_default(grant, policy, defaults) for grant in own)


def is_intact_default(grant: Grant, policy: Policy, defaults: Defaults) -> bool:
    """Whether the API server makes this entry of this binding, and the role holds nothing more than it came with."""
    default = defaults.ceiling.objects.get(grant.binding)
    if default is None:
        # A version that is not recorded may have new controllers.
        is_controller = grant.subject.namespace == HOME and grant.role.name == f"system:controller:{grant.subject.name}"
        return (
            bool(defaults.uncertainty)
            and is_controller
            and is_labelled_default(policy.objects.get(grant.role, {}))
            and not any(each[:3] == ("*", "*", "*") for each in policy.granted(grant))
        )
    return (
        role_of(default) == grant.role
        and grant.subject in subjects_of(default)
        and not uncovered(expand(policy.rules(grant.role)), expand(defaults.ceiling.rules(grant.role)))
    )
