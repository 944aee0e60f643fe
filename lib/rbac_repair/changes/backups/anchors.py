"""The digests that vouch for backups, on ClusterRoles without rules. No right in a namespace reaches those."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

from rbac_repair.access.live import Cluster
from rbac_repair.changes.backups.pure.record import KEY
from rbac_repair.model.objects import PREFIX, Obj, Ref, annotations_of, dig, is_ours, make_role, our_selector

_DIGESTS = "rbac-repair/digests-v1"
_SECRET_PREFIX = "rbac-repair-"


def anchor_ref(backup: str) -> Ref:
    return Ref("ClusterRole", "", PREFIX + backup.removeprefix(_SECRET_PREFIX))


def stored_anchors(cluster: Cluster) -> dict[str, Obj]:
    """By the name of the backup."""
    roles = (role for role in cluster.list("ClusterRole", labels=our_selector("backup")) if is_ours(role, "backup"))
    return {_SECRET_PREFIX + Ref.of(role).name.removeprefix(PREFIX): role for role in roles}


def vouches_for(anchor: Obj | None, secret: Obj) -> bool:
    return anchor is not None and is_ours(anchor, "backup") and _digest(secret) in _digests(anchor)


def anchor_with(anchor: Obj | None, secret: Obj) -> Obj:
    """The anchor, vouching for this state of the Secret too."""
    fresh = make_role(anchor_ref(Ref.of(secret).name).name, (), purpose="backup")
    return _listing(anchor or fresh, [*_digests(anchor or {}), _digest(secret)])


def anchor_with_only(anchor: Obj, secret: Obj) -> Obj:
    return _listing(anchor, [_digest(secret)])


def _listing(anchor: Obj, digests: Iterable[str]) -> Obj:
    annotations = annotations_of(anchor) | {_DIGESTS: " ".join(dict.fromkeys(digests))}
    return {**anchor, "metadata": {**anchor["metadata"], "annotations": annotations}}


def _digests(anchor: Obj) -> list[str]:
    return annotations_of(anchor).get(_DIGESTS, "").split()


def _digest(secret: Obj) -> str:
    return hashlib.sha256(str(dig(secret, "data", KEY)).encode()).hexdigest()
