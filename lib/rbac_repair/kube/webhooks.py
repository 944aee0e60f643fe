"""Admission webhooks: whose they are, when they are called, and whether anything can answer."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from rbac_repair.kube.gateway import Gateway, segment
from rbac_repair.model.errors import ClusterError
from rbac_repair.model.objects import Obj, Ref, dig

_KINDS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


@dataclass(frozen=True, kw_only=True)
class Webhook:
    name: str
    configuration: Ref
    failure_policy: str
    rules: tuple[Obj, ...]
    position: int
    """Its place, from 1, among the webhooks of its kind. Validating ones are all called at once."""
    peers: int
    """How many webhooks of its kind there are."""
    service: Ref | None
    """None for a webhook that is called by URL."""
    has_endpoints: bool | None
    """Whether its service has a ready endpoint; None where the API does not show it."""
    selective: bool
    """Whether a selector or a match condition exempts some objects."""

    @property
    def mutating(self) -> bool:
        return self.configuration.kind == _KINDS[0]

    @property
    def dead(self) -> bool:
        """Whether every request that it covers is known to fail."""
        return self.has_endpoints is False and self.failure_policy == "Fail"

    def covers(self, operation: str, group: str, resource: str) -> bool:
        """Whether its rules match, as in `covers("CREATE", "", "pods")`. Selectors are not considered."""
        parent, _, subresource = resource.partition("/")
        spellings = {f"{each}/{part}" for each in (parent, "*") for part in (subresource, "*")}
        spellings |= set() if subresource else {parent, "*"}
        return any(
            {operation, "*"}.intersection(rule.get("operations") or ())
            and {group, "*"}.intersection(rule.get("apiGroups") or ())
            and spellings.intersection(rule.get("resources") or ())
            for rule in self.rules
        )

    def describe(self) -> str:
        order = (
            f"is called as number {self.position} of {self.peers} mutating webhooks"
            if self.mutating
            else "is called after all mutating webhooks, together with the other validating ones"
        )
        states = {True: "has ready endpoints", False: "has no ready endpoints", None: "may or may not have endpoints"}
        target = f"Its {self.service} {states[self.has_endpoints]}." if self.service else "It is called by URL."
        return (
            f"The webhook {self.name} belongs to {self.configuration}, has failure policy {self.failure_policy},"
            f" and {order}. {target}"
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "kind": self.configuration.kind,
            "configuration": self.configuration.name,
            "failure_policy": self.failure_policy,
            "position": self.position,
            "service": f"{self.service.namespace}/{self.service.name}" if self.service else "",
            "has_endpoints": self.has_endpoints,
        }


def read_webhooks(cluster: Gateway) -> list[Webhook]:
    """Every webhook, in the order of calling. Raises if the configurations cannot be read."""
    has_endpoints = cache(lambda service: _has_endpoints(cluster, service))
    webhooks = []
    for kind in _KINDS:
        configurations = sorted(cluster.list(kind), key=Ref.of)
        entries = [(Ref.of(each), entry) for each in configurations for entry in each.get("webhooks") or ()]
        for position, (configuration, entry) in enumerate(entries, 1):
            target = dig(entry, "clientConfig", "service")
            service = Ref("Service", target["namespace"], target["name"]) if target else None
            webhooks.append(
                Webhook(
                    name=entry["name"],
                    configuration=configuration,
                    failure_policy=entry.get("failurePolicy") or "Fail",
                    rules=tuple(entry.get("rules") or ()),
                    position=position,
                    peers=len(entries),
                    service=service,
                    has_endpoints=has_endpoints(service) if service else None,
                    selective=any(entry.get(key) for key in ("namespaceSelector", "objectSelector", "matchConditions")),
                )
            )
    return webhooks


def describe_named(webhooks: Iterable[Webhook], name: str) -> str:
    """What is known of the webhook that an error names. Several configurations may use one name."""
    return " ".join(each.describe() for each in webhooks if each.name == name)


def _has_endpoints(cluster: Gateway, service: Ref) -> bool | None:
    try:
        found = cluster.get(service)
        if found is None:
            return False
        if dig(found, "spec", "type") == "ExternalName":
            return None
        endpoints = cluster.get(service._replace(kind="Endpoints")) or {}
        return any(subset.get("addresses") for subset in endpoints.get("subsets") or ()) or _in_slices(cluster, service)
    except ClusterError:
        return None


def _in_slices(cluster: Gateway, service: Ref) -> bool:
    """A service without a selector may have slices and no Endpoints. Before 1.21 there are none to read."""
    path = f"/apis/discovery.k8s.io/v1/namespaces/{segment(service.namespace)}/endpointslices"
    try:
        slices = cluster.read(path, labelSelector=f"kubernetes.io/service-name={service.name}").get("items") or ()
    except ClusterError:
        return False
    return any(dig(each, "conditions", "ready") is not False for one in slices for each in one.get("endpoints") or ())
