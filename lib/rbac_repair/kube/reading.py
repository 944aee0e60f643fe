"""Reads that several jobs share."""

from __future__ import annotations

from collections.abc import Collection
from concurrent.futures import wait
from functools import partial

from rbac_repair.kube.background import in_background
from rbac_repair.kube.gateway import Gateway, collection_path
from rbac_repair.kube.replies import decoded
from rbac_repair.model.component import DNS_LABEL
from rbac_repair.model.objects import RBAC_KINDS, Obj, Ref, dig
from rbac_repair.rbac.evaluation.node_graph import VOLUMES, Link, attachment_links, pod_links, volume_links
from rbac_repair.rbac.evaluation.policy import Policy

_MOST_LISTINGS = 200


def read_policy(cluster: Gateway) -> Policy:
    """Every role and binding. With the kinds side by side, the server makes one page while we decode another."""
    listings = [in_background(partial(_listed, cluster, kind)) for kind in RBAC_KINDS]
    wait(listings)
    objects: dict[Ref, Obj] = {}
    for listing in listings:
        objects |= listing.result()
    return Policy(objects)


def _listed(cluster: Gateway, kind: str) -> dict[Ref, Obj]:
    """What the server lists needs neither the copy nor the care of `Policy.from_objects`, which take twice as long."""
    objects = cluster.list(kind)
    metadata = (obj.get("metadata") or {} for obj in objects)
    refs = (Ref._make((kind, each.get("namespace") or "", each.get("name") or "")) for each in metadata)
    return dict(zip(refs, objects, strict=True))


def read_node_links(cluster: Gateway, wanted: Collection[Link] | None = None) -> set[Link]:
    """The links between nodes and objects: all of them, or at least those of `wanted` that exist."""
    resources = {link.resource for link in wanted or ()}
    volumes = cluster.list("PersistentVolume") if wanted is None or resources & {VOLUMES, "secrets"} else []
    namespaces = {link.namespace for link in wanted or ()} | {dig(v, "spec", "claimRef", "namespace") for v in volumes}
    # Namespace by namespace, only a part of a large cluster's pods is in memory at once.
    named = sorted(name for name in namespaces if name and DNS_LABEL.fullmatch(name))
    links: set[Link] = set()
    for namespace in named if wanted is not None and len(named) <= _MOST_LISTINGS else [""]:
        links |= pod_links(cluster.list("Pod", namespace))
    if wanted is None or "volumeattachments" in resources:
        links |= attachment_links(cluster.list("VolumeAttachment"))
    return links | volume_links(volumes, links)


def read_node_names(cluster: Gateway, limit: int | None = None) -> list[str]:
    """Only metadata is asked for, since a Node's status is many times larger."""
    accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
    reply = cluster.transport.send("GET", collection_path("Node"), query={"limit": limit}, headers={"Accept": accept})
    return [Ref.of(item).name for item in decoded(reply, "list nodes").get("items") or ()]
