"""The objects that pods and volumes tie to each node."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from rbac_repair.model.objects import Obj, Ref, annotations_of, dig

CLAIMS = "persistentvolumeclaims"
VOLUMES = "persistentvolumes"
_CONTAINERS = ("initContainers", "containers", "ephemeralContainers")
# A CSI driver's other secrets are for its controller.
_KUBELET_SECRETS = ("secretRef", "nodePublishSecretRef", "nodeStageSecretRef", "nodeExpandSecretRef")


class Link(NamedTuple):
    node: str
    resource: str
    namespace: str
    name: str


def pod_links(pods: Iterable[Obj]) -> set[Link]:
    links = set()
    for pod in pods:
        ref = Ref.of(pod)
        if node := dig(pod, "spec", "nodeName"):
            # A node writes its mirror pods itself, so what they use gives it nothing.
            used = () if "kubernetes.io/config.mirror" in annotations_of(pod) else _used_by(pod, ref.name)
            links |= {Link(node, kind, ref.namespace, name) for kind, name in [("pods", ref.name), *used] if name}
    return links


def volume_links(volumes: Iterable[Obj], links: Iterable[Link]) -> set[Link]:
    """PersistentVolumes and their Secrets, which follow the claims among `links`."""
    nodes = defaultdict(list)
    for link in links:
        if link.resource == CLAIMS:
            nodes[link.namespace, link.name].append(link.node)
    found = set()
    for volume in volumes:
        namespace, claim = (dig(volume, "spec", "claimRef", key) for key in ("namespace", "name"))
        for node in nodes.get((namespace, claim), ()):
            found.add(Link(node, VOLUMES, "", Ref.of(volume).name))
            found |= {Link(node, "secrets", own or namespace, name) for own, name in _secrets_of(volume["spec"])}
    return found


def attachment_links(attachments: Iterable[Obj]) -> set[Link]:
    return {Link(dig(each, "spec", "nodeName"), "volumeattachments", "", Ref.of(each).name) for each in attachments}


def _each(obj: Any, *keys: str) -> list[Obj]:
    return dig(obj, *keys) or []


def _used_by(pod: Obj, pod_name: str) -> Iterator[tuple[str, str | None]]:
    spec = pod["spec"]
    yield "serviceaccounts", spec.get("serviceAccountName")
    yield from (("secrets", each.get("name")) for each in _each(spec, "imagePullSecrets"))
    for container in (each for key in _CONTAINERS for each in _each(spec, key)):
        for source in _each(container, "envFrom"):
            yield "secrets", dig(source, "secretRef", "name")
            yield "configmaps", dig(source, "configMapRef", "name")
        for variable in _each(container, "env"):
            yield "secrets", dig(variable, "valueFrom", "secretKeyRef", "name")
            yield "configmaps", dig(variable, "valueFrom", "configMapKeyRef", "name")
    for volume in _each(spec, "volumes"):
        for source in (volume, *_each(volume, "projected", "sources")):
            yield "secrets", dig(source, "secret", "name")
            yield "configmaps", dig(source, "configMap", "name")
        yield from (("secrets", name) for _, name in _secrets_of(volume))
        generated = f"{pod_name}-{volume['name']}" if "ephemeral" in volume else None
        yield CLAIMS, generated or dig(volume, "persistentVolumeClaim", "claimName")
    for claim in (*_each(spec, "resourceClaims"), *_each(pod, "status", "resourceClaimStatuses")):
        yield "resourceclaims", claim.get("resourceClaimName") or dig(claim, "source", "resourceClaimName")


def _secrets_of(volume: Obj) -> Iterator[tuple[str | None, str]]:
    """The namespace, if it gives one, and the name of each Secret that a volume of any type mounts with."""
    for source in volume.values():
        if name := dig(source, "secretName"):
            yield source.get("secretNamespace"), name
        for key in _KUBELET_SECRETS:
            if name := dig(source, key, "name"):
                yield source[key].get("namespace"), name
