"""The policy by which RBAC judges."""

from __future__ import annotations

from collections.abc import Callable

from rbac_repair.model.mode import ObservedMode
from rbac_repair.rbac.evaluation.default_roles import Defaults, after_start
from rbac_repair.rbac.evaluation.policy import Policy


def effective_policy(stored: Policy, mode: ObservedMode, defaults: Callable[[], Defaults]) -> Policy:
    """Today's policy; or where the default roles have not been made, the policy once an API server has made them."""
    return stored if mode.rbac_loaded else after_start(stored, defaults())
