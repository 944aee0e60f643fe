"""Making one planned write."""

from __future__ import annotations

import re
from contextlib import suppress

from rbac_repair.kube.gateway import Gateway
from rbac_repair.kube.webhooks import describe_named, read_webhooks
from rbac_repair.model.errors import AdmissionError, ApiError, ClusterError, ConflictError
from rbac_repair.model.objects import RBAC_KINDS, Obj, portable
from rbac_repair.model.plan import Write, same_content

_WEBHOOK = re.compile(r'(?:admission webhook|failed calling (?:admission )?webhook) "([^"]+)"')
_POLICY = re.compile(r"ValidatingAdmissionPolicy '")


def perform(cluster: Gateway, write: Write) -> Obj | None:
    """Make the write, and return the object as stored.

    Raises ConflictError if the object is no longer as it was read, and AdmissionError if admission stands in the way.
    """
    try:
        return _perform(cluster, write)
    except ApiError as error:
        if isinstance(error, ConflictError) or (error.status == 404 and write.action == "update"):
            # Our own first attempt, whose reply was lost, or another writer may have done the same.
            present = cluster.get(write.ref)
            if same_content(present, write.after) or (write.action == "create" and _is_filled_in(present, write.after)):
                return present
            raise ConflictError(f"{write.ref} was changed by someone else meanwhile. Run this again.", 409) from None
        if match := _WEBHOOK.search(str(error)):
            raise AdmissionError(f"{error} {_way_out(cluster, match[1])}", error.status) from None
        if _POLICY.search(str(error)):
            raise AdmissionError(f"{error} Have that policy admit the object.", error.status) from None
        raise


def _perform(cluster: Gateway, write: Write) -> Obj | None:
    before, after = write
    if before and after and write.action == "update":
        identity = {key: before["metadata"][key] for key in ("uid", "resourceVersion")}
        return cluster.update({**after, "metadata": {**after["metadata"], **identity}})
    if before and after:
        server_dry_run(cluster, after)
    if before:
        cluster.delete(before)
    return cluster.create(portable(after)) if after else None


def _is_filled_in(stored: Obj | None, sent: Obj | None) -> bool:
    """Whether the stored object is the one sent, with defaults added. In a role, any addition changes the grant."""
    return stored is not None and stored["kind"] not in RBAC_KINDS and _includes(stored, sent)


def _includes(whole: object, part: object) -> bool:
    if isinstance(whole, dict) and isinstance(part, dict):
        return all(_includes(whole.get(key), value) for key, value in part.items())
    if isinstance(whole, list) and isinstance(part, list):
        return len(whole) == len(part) and all(map(_includes, whole, part))
    return whole == part or (whole is None and not part)


def server_dry_run(cluster: Gateway, obj: Obj, *, update: bool = False) -> None:
    """Raise if the server would refuse to create the object, or with `update` to update it. Nothing is written."""
    # Names and versions are checked last, so a conflict means that all else has passed.
    with suppress(ConflictError):
        cluster.create(portable(obj), dry_run=True)
    if update:
        with suppress(ConflictError):
            cluster.update(obj, dry_run=True)


def _way_out(cluster: Gateway, webhook: str) -> str:
    try:
        known = describe_named(read_webhooks(cluster), webhook)
    except ClusterError:
        known = ""
    known = known or "The webhook belongs to a configuration that could not be read."
    return f"{known} Fix its service, or have its owner exempt this object, then run this again."
