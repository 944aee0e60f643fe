"""Beginning, reading and ending probations."""

from __future__ import annotations

import math
import secrets
from collections.abc import Collection, Container, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta

from msgspec.structs import replace

from rbac_repair.access.cluster_name import names_its_cluster
from rbac_repair.access.live import Cluster
from rbac_repair.changes.backups.pure.replacements import witness
from rbac_repair.changes.probation.pure import roles
from rbac_repair.changes.probation.pure.record import (
    PURPOSE,
    Anchor,
    Probations,
    config_map_ref,
    key_of,
    new_record,
    read_anchor,
    read_probations,
    with_anchor,
)
from rbac_repair.changes.writer import Writer, await_other_servers, await_verdicts, converge
from rbac_repair.kube.reading import read_policy
from rbac_repair.kube.reviews import review_self
from rbac_repair.model.errors import ConflictError, InputError
from rbac_repair.model.objects import HOME, ROLE_KINDS, Obj, Ref, dig, is_ours, our_selector
from rbac_repair.model.plan import Write
from rbac_repair.model.report import Report
from rbac_repair.model.request import Request
from rbac_repair.model.stored import now
from rbac_repair.model.subject import RBAC_GROUP
from rbac_repair.rbac.evaluation.policy import Policy

_LONGEST_SECONDS = 100 * 365 * 86400
_DELETE_ANCHORS = Request(verb="delete", group=RBAC_GROUP, resource="clusterroles")


def begin(cluster: Cluster, removed: Sequence[Obj], policy: Policy, *, seconds: float, backup: str) -> None:
    """Put the bindings under probation, with what they give under `policy`. That has no effect while one exists.

    It takes the place of any earlier probation of theirs, so 0 seconds leaves them with none.
    """
    refs, objects = {Ref.of(binding) for binding in removed}, list[Obj]()
    if refs and seconds > 0:
        uids = namespace_uids(cluster) if any(ref.namespace for ref in refs) else {}
        until = now() + timedelta(seconds=math.ceil(min(seconds, _LONGEST_SECONDS)))
        objects += new_record(secrets.token_hex(5), removed, policy, uids, until=until, backup=backup)
    Writer(cluster).apply(Write(None, obj) for obj in objects)
    _strike_out(cluster, refs, spared=set(map(Ref.of, objects)))


def end(cluster: Cluster, refs: Collection[Ref]) -> None:
    """End these bindings' probations. Call it once they are back: what was given back then goes too."""
    if refs:
        # In this order, a role that is being given back meanwhile is seen either here or by whoever gives it.
        _strike_out(cluster, refs)
        converge(lambda: remove_needless_roles(Writer(cluster), set(refs)))


@names_its_cluster
def clear_ended(cluster: Cluster) -> Report:
    """Delete the records of the probations that have expired. What was given back stays.

    A caller that may not delete ClusterRoles leaves the anchors, which give nothing.
    """
    writer = Writer(cluster)
    expired = [role for role, anchor in _anchors(cluster) if anchor.until <= now()]
    with_anchors = bool(expired) and review_self(cluster, _DELETE_ANCHORS).allowed
    for role in expired:
        with suppress(ConflictError):
            writer.apply([*_config_map_removal(cluster, role), *([Write(role, None)] if with_anchors else [])])
    return Report(changes=writer.changes)


def stored_probations(cluster: Cluster) -> Probations:
    """One request, if there is none. An anchor is made before its ConfigMap, so it is read after it."""
    config_maps = ours(cluster, "ConfigMap", PURPOSE, HOME)
    return read_probations(config_maps, ours(cluster, "ClusterRole", PURPOSE) if config_maps else (), now())


def remove_needless_roles(writer: Writer, refs: Collection[Ref]) -> None:
    """Delete what was given back for those of the bindings that the server uses again."""
    cluster = writer.cluster
    if not any(ours(cluster, kind, roles.PURPOSE) for kind in ROLE_KINDS):
        return
    policy = read_policy(cluster)
    if slots := roles.needless_slots(policy, refs):
        back = {slot.binding for slot in slots}
        others = policy.without(back)
        proofs = {ref: witness(others, policy.objects[ref]) for ref in back}
        unproven = await_verdicts(cluster, filter(None, proofs.values()))
        await_other_servers()
        writer.apply(roles.plan_removal(policy, (slot for slot in slots if proofs[slot.binding] not in unproven)))


def namespace_uids(cluster: Cluster) -> dict[str, str]:
    """Without those that are being deleted."""
    listed = (obj for obj in cluster.list("Namespace", whole=False) if not dig(obj, "metadata", "deletionTimestamp"))
    return {Ref.of(obj).name: obj["metadata"]["uid"] for obj in listed}


def ours(cluster: Cluster, kind: str, purpose: str, namespace: str = "") -> list[Obj]:
    return [obj for obj in cluster.list(kind, namespace, labels=our_selector(purpose)) if is_ours(obj, purpose)]


def _anchors(cluster: Cluster) -> Iterator[tuple[Obj, Anchor]]:
    """One that cannot be read is left alone, and `check` reports it."""
    for role in ours(cluster, "ClusterRole", PURPOSE):
        with suppress(InputError):
            yield role, read_anchor(role)


def _strike_out(cluster: Cluster, refs: Collection[Ref], spared: Container[Ref] = ()) -> None:
    keys, writer = set(map(key_of, refs)), Writer(cluster)

    def attempt() -> None:
        for role, anchor in _anchors(cluster):
            if Ref.of(role) in spared or keys.isdisjoint(anchor.bindings):
                continue
            if left := [each for each in anchor.bindings if each not in keys]:
                writer.apply([Write(role, with_anchor(role, replace(anchor, bindings=left)))])
            else:
                writer.apply([*_config_map_removal(cluster, role), Write(role, None)])

    converge(attempt)


def _config_map_removal(cluster: Cluster, anchor: Obj) -> list[Write]:
    present = cluster.get(config_map_ref(anchor))
    return [Write(present, None)] if present and is_ours(present, PURPOSE) else []
