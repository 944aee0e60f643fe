"""Asking a cluster which resources it serves."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from rbac_repair.kube.gateway import Gateway
from rbac_repair.kube.replies import decoded, failure
from rbac_repair.model.errors import ClusterError
from rbac_repair.model.kinds import Kinds, Resource
from rbac_repair.model.objects import Obj, dig

GROUP_SECONDS = 5.0
"""For all groups together, on a server without aggregated discovery. A dead aggregated API can hang for 30 s."""
_AGGREGATED = "APIGroupDiscoveryList"
_ACCEPT = ",".join(
    [*(f"application/json;g=apidiscovery.k8s.io;v={v};as={_AGGREGATED}" for v in ("v2", "v2beta1")), "application/json"]
)


def discover(cluster: Gateway) -> Kinds:
    """Two requests from Kubernetes 1.27. An API that does not answer is listed in `unavailable`."""
    core, named = _index(cluster, "/api", "APIVersions"), _index(cluster, "/apis", "APIGroupList")
    if core["kind"] == named["kind"] == _AGGREGATED:
        return _from_aggregated([*core["items"], *(named.get("items") or ())])
    return _group_by_group(cluster, [*_apis_in(core), *_apis_in(named)])


def _index(cluster: Gateway, path: str, plain_kind: str) -> Obj:
    doing = "discover the API"
    reply = cluster.transport.send("GET", path, headers={"Accept": _ACCEPT})
    index = decoded(reply, doing)
    if index.get("kind") not in (_AGGREGATED, plain_kind):
        raise failure(reply, doing)
    return index


def _from_aggregated(groups: list[Obj]) -> Kinds:
    resources: list[Resource] = []
    stale = []
    for group in groups:
        name = dig(group, "metadata", "name") or ""
        for version in group.get("versions") or ():
            if version.get("freshness") == "Stale":
                stale.append(f"{name}/{version['version']}")
            resources += (
                Resource(
                    group=name,
                    kind=dig(entry, "responseKind", "kind") or "",
                    plural=entry["resource"],
                    namespaced=entry.get("scope") == "Namespaced",
                    singular=entry.get("singularResource") or "",
                    short_names=tuple(entry.get("shortNames") or ()),
                    verbs=tuple(entry.get("verbs") or ()),
                    subresources=tuple(sub["subresource"] for sub in entry.get("subresources") or ()),
                    versions=(version["version"],),
                )
                for entry in version.get("resources") or ()
            )
    return Kinds(resources, stale)


def _apis_in(index: Obj) -> Iterator[str]:
    """Each `group/version`. Behind a load balancer, one of the two indexes alone may be aggregated."""
    yield from index.get("versions") or ()
    for group in index.get("groups") or ():
        yield from (version["groupVersion"] for version in group.get("versions") or ())
    for group in index.get("items") or ():
        name = dig(group, "metadata", "name") or ""
        yield from (f"{name}/{version['version']}".lstrip("/") for version in group.get("versions") or ())


def _group_by_group(cluster: Gateway, apis: list[str]) -> Kinds:
    # The core group is the server's own, so a failure there is no mere warning.
    listings: dict[str, Obj | None] = {api: cluster.read(f"/api/{api}") for api in apis if "/" not in api}
    named = [api for api in apis if "/" in api]
    transport = cluster.transport
    with transport.deadline(min(transport.seconds_left, GROUP_SECONDS)), ThreadPoolExecutor(8) as pool:
        listings.update(zip(named, pool.map(lambda api: _listing(cluster, api), named), strict=True))
    return Kinds(
        (resource for api, listing in listings.items() if listing for resource in _resources_in(api, listing)),
        (api for api, listing in listings.items() if listing is None),
    )


def _listing(cluster: Gateway, api: str) -> Obj | None:
    try:
        return decoded(cluster.transport.send("GET", f"/apis/{api}", retry=False), f"discover {api}")
    except ClusterError:
        return None


def _resources_in(api: str, listing: Obj) -> Iterator[Resource]:
    group, _, version = api.rpartition("/")
    entries = listing.get("resources") or ()
    parts = [entry["name"].partition("/") for entry in entries]
    for entry in entries:
        if "/" not in entry["name"]:
            yield Resource(
                group=group,
                kind=entry.get("kind") or "",
                plural=entry["name"],
                namespaced=bool(entry.get("namespaced")),
                singular=entry.get("singularName") or (entry.get("kind") or "").lower(),
                short_names=tuple(entry.get("shortNames") or ()),
                verbs=tuple(entry.get("verbs") or ()),
                subresources=tuple(sub for parent, _, sub in parts if sub and parent == entry["name"]),
                versions=(version,),
            )
