"""The cause of a component's missing permissions, and what stops working because of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from rbac_repair.components.pure.gaps import ComponentNeed
from rbac_repair.model.component import NETWORK_PLUGINS
from rbac_repair.model.report import Cause
from rbac_repair.model.subject import ALL_NODES
from rbac_repair.rbac.evaluation.policy import Policy


class _Effect(NamedTuple):
    certain: str
    """With no role at all."""
    possible: str
    """With only a part of its role, since not every permission is used on every cluster."""


_NO_NETWORK = _Effect("new pods get no network", "new pods may get no network")
_EFFECTS = {
    **dict.fromkeys((*NETWORK_PLUGINS, "nodes"), _NO_NETWORK),
    "coredns": _Effect("DNS fails", "DNS may fail"),
    "kube-proxy": _Effect("Services are not updated", "Services may not be updated"),
    "kubelet-client": _Effect("logs and exec are down", "logs and exec may be down"),
    "metrics-server": _Effect("kubectl top and autoscaling fail", "kubectl top and autoscaling may fail"),
}
_UNKNOWN_EFFECT = _Effect("its API requests fail", "some of its API requests may fail")
_NAMES = {"nodes": "The network plugin", "kubelet-client": "The API server's kubelet client"}


class Outages:
    def __init__(self, needs: Sequence[ComponentNeed], policy: Policy, *, enforced: bool) -> None:
        self._enforced = enforced
        self._names: dict[str, str] = {}
        has_role: dict[str, bool] = {}
        for component, description, subject in dict.fromkeys(
            (need.installation.component, need.installation.description, need.subject) for need in needs
        ):
            # The longest name is the one with the version.
            self._names[component] = max(self._names.get(component, ""), description.partition(", ")[0], key=len)
            if subject != ALL_NODES:
                bound = any(policy.rules(grant.role) for grant in policy.grants_to(subject.user, ()))
                has_role[component] = bound or has_role.get(component, False)
        self._names |= _NAMES
        self._without_role = {component for component, bound in has_role.items() if not bound}

    def cause_of(self, gap: ComponentNeed, *, borrowed: bool = False) -> Cause:
        component, account = gap.installation.component, gap.installation.name
        name, effects = self._names.get(component, component), _EFFECTS.get(component, _UNKNOWN_EFFECT)
        if component in self._without_role:
            title, effect = f"{name} has no role", effects.certain
            state = f"{name} cannot work (no role)"
            if component == "kubelet-client":
                state = "The API server cannot call kubelets"
        else:
            title, effect = f"{name} has incomplete roles", effects.possible
            state = f"{account} cannot {gap.permission}"
        item = "each node" if gap.subject == ALL_NODES else account
        if borrowed:
            return Cause(f"{name} depends on open access", effect=f"Without it, {effect}.", item=item)
        if not self._enforced:
            return Cause(title, effect=f"Once RBAC is enforced, {effect}.", item=item)
        return Cause(title, effect=f"As a result, {effect}.", item=item, status=f"{state}: {effect}.")
