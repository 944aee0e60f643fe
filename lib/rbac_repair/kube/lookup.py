"""Reading objects of any kind, as a caller who may not be allowed to."""

from __future__ import annotations

from collections.abc import Iterator

from rbac_repair.kube.gateway import PAGE_SIZE, Gateway, object_path, segment
from rbac_repair.kube.replies import decoded, failure, is_absent
from rbac_repair.model.kinds import Resource
from rbac_repair.model.objects import Obj, Ref, dig

_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
_METADATA_LIST = _METADATA.replace("Metadata", "MetadataList")


def look_up(cluster: Gateway, resource: Resource, ref: Ref, *, whole: bool) -> Obj | None:
    """None if it does not exist. Without `whole`, the server is asked for the metadata alone."""
    path = f"{_collection(resource, ref.namespace)}/{segment(ref.name)}"
    reply = cluster.transport.send("GET", path, headers={} if whole else {"Accept": _METADATA})
    if reply.status in (403, 405):
        raise LookupError(f"The caller may not read {ref}.")
    return None if is_absent(reply) else decoded(reply, f"read {ref}")


def look_through(cluster: Gateway, resource: Resource, namespace: str, *, whole: bool) -> Iterator[Obj]:
    """Every object in a namespace, or in all. Raises LookupError where they cannot all be listed."""
    doing, token = f"list {resource}", ""
    while True:
        reply = cluster.transport.send(
            "GET",
            _collection(resource, namespace),
            query={"limit": PAGE_SIZE, "continue": token},
            headers={} if whole else {"Accept": _METADATA_LIST},
        )
        if reply.status in (403, 404, 405, 410):
            raise LookupError(f"The caller cannot {doing}.")
        page = decoded(reply, doing)
        previous, token = token, dig(page, "metadata", "continue") or ""
        if "items" not in page or (token and token == previous):
            raise failure(reply, doing)
        yield from ({**item, "kind": resource.kind} for item in page["items"] or ())
        if not token:
            return


def _collection(resource: Resource, namespace: str) -> str:
    root = f"/apis/{segment(resource.group)}" if resource.group else "/api"
    scope = ["namespaces", namespace] if namespace else []
    return "/".join([root, *map(segment, [resource.versions[0], *scope, resource.plural])])


def field_managers(cluster: Gateway, ref: Ref) -> list[str]:
    """The programs that have written the object. Every other read leaves them out. The object must exist."""
    obj = cluster.read(object_path(ref))
    return [str(entry.get("manager")) for entry in dig(obj, "metadata", "managedFields") or ()]
