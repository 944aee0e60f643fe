"""Calico and the products built on it: which one runs, on which datastore, and as whom its CNI plugin calls."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rbac_repair.components.pure.containers import ConfigMaps, Container, entries, text
from rbac_repair.components.pure.recognised import Recognised
from rbac_repair.model.codes import Codes
from rbac_repair.model.command import kubectl
from rbac_repair.model.objects import Ref
from rbac_repair.model.report import Finding
from rbac_repair.model.subject import ALL_NODES, Subject

PARTS = {
    "calico-node": "node",
    "calico-typha": "typha",
    "calico-kube-controllers": "controller",
    "cnx-apiserver": "apiserver",
    "tigera-operator": "operator",
}
CHARM_USER = Subject("User", "system:calico-node")

_TYPE_VARIABLES = ("TYPHA_DATASTORETYPE", "DATASTORE_TYPE", "CALICO_DATASTORE_TYPE", "FELIX_DATASTORETYPE")
_ETCD_VARIABLES = ("ETCD_ENDPOINTS", "CALICO_ETCD_ENDPOINTS", "TYPHA_ETCDENDPOINTS", "ETCD_DISCOVERY_SRV")
_PLUGIN_ACCOUNT = "CALICO_CNI_SERVICE_ACCOUNT"
_DATASTORES = {"kubernetes": "kubernetes", "etcdv3": "etcd", "etcd": "etcd"}
_DETAILS = {"kubernetes": "Kubernetes datastore", "etcd": "etcd datastore"}


def configmaps_of(container: Container) -> set[Ref]:
    return container.environment_sources((*_TYPE_VARIABLES, _PLUGIN_ACCOUNT))


def recognitions(
    containers: Sequence[Container], configmaps: ConfigMaps, cni: str, *, charm_user_is_bound: bool
) -> list[Recognised]:
    """What Calico's containers in the trusted namespaces need, and what their CNI plugin does."""
    found = list(dict.fromkeys(_parts(containers, configmaps, cni)))
    if any(map(_installs_plugin, containers)):
        return found
    # Only the controller can show a Calico that runs outside the cluster, as Charmed Kubernetes' does.
    running = [each for each in found if not each.obstacle or each.obstacle.code != Codes.OPERATOR_MANAGED]
    controllers = [each for each in running if ("part", "controller") in each.facts]
    if charm_user_is_bound and controllers and all(each.component == "calico" for each in controllers):
        return found + [_charm_node(controller) for controller in controllers]
    if running:
        return [*found, _node_role(running[0].component, running[0].aliases)]
    if cni in ("calico", "canal"):
        return [*found, _node_role(cni, ("calico",))]
    return found


def by_operator(container: Container) -> bool:
    owners = entries(container.workload, "metadata", "ownerReferences")
    return container.program in PARTS and (
        container.program == "tigera-operator"
        or container.ref.namespace == "calico-system"
        or any(text(owner, "apiVersion").startswith("operator.tigera.io/") for owner in owners)
    )


def operator_finding(namespace: str) -> Finding:
    return Finding(
        Codes.OPERATOR_MANAGED,
        "warning",
        f"Calico in {namespace} is managed by the Tigera operator, which maintains its roles. They are not checked.",
        kubectl("If Calico is not working, run: {}", "get", "tigerastatus"),
        details={"component": "calico", "namespace": namespace},
    )


def is_canal(container: Container) -> bool:
    """Whether its pod runs both Calico's node and Flannel."""
    return {"calico-node", "flannel"} <= container.pod_programs


def _installs_plugin(container: Container) -> bool:
    """The node's DaemonSet gives the plugin a service account's token."""
    return container.program == "calico-node" and container.ref.kind == "DaemonSet"


def _parts(containers: Sequence[Container], configmaps: ConfigMaps, cni: str) -> Iterator[Recognised]:
    nodes = {(each.ref.namespace, is_canal(each)) for each in containers if each.program == "calico-node"}
    for container in containers:
        canal_nodes = {canal for namespace, canal in nodes if namespace == container.ref.namespace}
        if container.image.tigera and not by_operator(container):
            component = "tigera-secure-ee"
        elif container.program == "calico-node":
            component = "canal" if is_canal(container) else "calico"
        else:
            component = "canal" if canal_nodes == {True} or (not canal_nodes and cni == "canal") else "calico"
        # Without its node in view, Canal's controller cannot be told from Calico's.
        aliases = ("calico",) if canal_nodes or container.image.tigera else ("calico", "canal")
        yield _part(container, configmaps, component, aliases, flannel=canal_nodes == {True})


def _part(
    container: Container, configmaps: ConfigMaps, component: str, aliases: tuple[str, ...], *, flannel: bool
) -> Recognised:
    environment = container.environment(configmaps)
    datastore = _datastore(environment)
    obstacle = None
    if by_operator(container):
        obstacle = operator_finding(container.ref.namespace)
    elif not datastore or (component == "tigera-secure-ee" and datastore != "etcd"):
        obstacle = _unknown_datastore(container.ref)
    return Recognised(
        component=component,
        aliases=aliases,
        subject=container.account,
        version=None if container.program == "tigera-operator" else container.image.version,
        workload=container.ref,
        detail=_DETAILS.get(datastore, ""),
        obstacle=obstacle,
        facts=(
            ("part", PARTS[container.program]),
            ("datastore", datastore),
            ("flannel_in_cluster", flannel),
            ("plugin_shares_account", environment.get(_PLUGIN_ACCOUNT) == container.account.name),
        ),
    )


def _datastore(environment: dict[str, str | None]) -> str:
    for variable in _TYPE_VARIABLES:
        value = environment.get(variable, "")
        if value != "":
            return _DATASTORES.get((value or "").strip().lower(), "")
    return "etcd" if any(environment.get(variable, "") != "" for variable in _ETCD_VARIABLES) else ""


def _unknown_datastore(workload: Ref) -> Finding:
    return Finding(
        Codes.UNKNOWN_DATASTORE,
        "warning",
        f"{workload} runs Calico, but shows no datastore that we have rules for. Its roles are not checked.",
        "Set DATASTORE_TYPE or ETCD_ENDPOINTS on its container, as a value or from a ConfigMap.",
    )


def _charm_node(controller: Recognised) -> Recognised:
    facts = {**dict(controller.facts), "part": "host-node"}
    return replace(controller, subject=CHARM_USER, facts=tuple(facts.items()))


def _node_role(component: str, aliases: tuple[str, ...]) -> Recognised:
    detail = "whose CNI plugin calls as the kubelet"
    return Recognised(component=component, aliases=aliases, subject=ALL_NODES, template="node_role", detail=detail)
