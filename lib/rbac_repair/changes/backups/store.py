"""Backups as numbered Secrets in kube-system, each with an anchor."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from msgspec.structs import replace

from rbac_repair.access.live import Cluster
from rbac_repair.changes.backups.anchors import anchor_ref, anchor_with, anchor_with_only, stored_anchors, vouches_for
from rbac_repair.changes.backups.pure.record import Backup, read_backup
from rbac_repair.changes.writer import converge
from rbac_repair.kube.writes import perform
from rbac_repair.model.errors import ClusterError, ConflictError, InputError
from rbac_repair.model.objects import HOME, Obj, Ref, is_ours, our_labels, our_selector
from rbac_repair.model.plan import Write, same_content
from rbac_repair.rbac.evaluation.policy import Policy

KEPT = 5
_NAME = re.compile(r"rbac-repair-backup-([1-9][0-9]*)")
_MAX_STORED_BYTES = 1 << 20


def stored_backups(cluster: Cluster) -> list[Obj]:
    """Oldest first."""
    secrets = cluster.list("Secret", HOME, labels=our_selector("backup"))
    return sorted((secret for secret in secrets if _number(secret)), key=_number)


def can_be_undone(secret: Obj, anchor: Obj | None) -> bool:
    """False once it has been undone, and for a run that left other people's objects as they were.

    Nothing is taken from a backup that is damaged, or that its anchor does not vouch for.
    """
    try:
        return bool(anchor and not vouches_for(anchor, secret)) or read_backup(secret).changed_others
    except InputError:
        return True


class BackupStore:
    """The one backup that a reset writes to: the unfinished one, or else the next.

    It builds on nothing that the anchor does not vouch for, since it would then vouch for that itself.
    Open it before reading the policy. Resets that overlap then choose the same backup, and each only extends it.
    """

    def __init__(self, cluster: Cluster, name: str, backup: Backup | None) -> None:
        self._cluster = cluster
        self.ref = Ref("Secret", HOME, name)
        self.backup = backup

    @classmethod
    def open(cls, cluster: Cluster) -> BackupStore:
        secrets, anchors = stored_backups(cluster), stored_anchors(cluster)
        # An anchor is written before its Secret, so the last one may still be waiting for it.
        number = max([1, *map(number_of, anchors), *map(_number, secrets)])
        while True:
            store = cls(cluster, f"rbac-repair-backup-{number}", None)
            # A backup that cannot be read, or that nothing vouches for, is left as it is.
            with suppress(InputError, ConflictError):
                secret, _ = store._read()
                store.backup = read_backup(secret) if secret else None
                if store.backup is None or not store.backup.finished:
                    return store
            number += 1

    def record(self, writes: Sequence[Write]) -> None:
        if writes:
            self._change(lambda backup: backup.extended(writes))

    def record_renewing(self, nodes: Sequence[str], *, resumed: bool) -> None:
        """With `resumed`, nodes that an earlier attempt may have cut off stay on the list."""

        def listed(backup: Backup) -> Backup:
            earlier = (backup.renewing or ()) if resumed else ()
            return replace(backup, renewing=tuple(sorted({*nodes, *earlier})))

        self._change(listed)

    def record_taken_back(self, refs: Collection[Ref]) -> None:
        if refs and self.backup:
            self._change(lambda backup: backup.taken_back(refs))

    def renewing(self) -> tuple[str, ...] | None:
        """As stored now, for another reset may have written it."""
        secret, _ = converge(self._read)
        return read_backup(secret).renewing if secret else None

    def finish(self, result: Policy) -> None:
        """Close the backup, if there is one. Of those before the last few, drop the ones with nothing to undo."""
        if self.backup is None:
            return
        self._change(lambda backup: backup.closed(result.objects))
        secrets, anchors = stored_backups(self._cluster), stored_anchors(self._cluster)
        dropped = [each for each in secrets[:-KEPT] if not can_be_undone(each, anchors.get(Ref.of(each).name))]
        kept = {Ref.of(secret).name for secret in secrets if secret not in dropped}
        # A later anchor may still be waiting for its Secret.
        last = max([number_of(self.ref.name), *map(_number, dropped)])
        older = (name for name in anchors if name not in kept and number_of(name) <= last)
        with suppress(ConflictError):
            for obj in (*dropped, *(anchors[name] for name in older)):
                self._cluster.delete(obj)

    def _read(self) -> tuple[Obj | None, Obj | None]:
        """The Secret and its anchor."""
        secret, anchor = self._cluster.get(self.ref), self._cluster.get(anchor_ref(self.ref.name))
        for obj in filter(None, (secret, anchor)):
            if not is_ours(obj, "backup"):
                raise ConflictError(f"{Ref.of(obj)} exists, but rbac-repair did not create it. Run this again.")
        if secret and not vouches_for(anchor, secret):
            raise ConflictError(f"{self.ref} is not as this reset wrote it, so nothing more is changed.")
        return secret, anchor

    def _change(self, edit: Callable[[Backup], Backup]) -> None:
        def attempt() -> Backup:
            present, anchor = self._read()
            stored = read_backup(present) if present else None
            wanted = edit(stored or Backup())
            if wanted != stored:
                self._write(Write(present, self._secret(present, wanted)), anchor, final=wanted.finished)
                # Another reset may have extended it since, but what we wrote must be in it.
                again, _ = self._read()
                read_back = read_backup(again) if again else None
                if read_back is None or edit(read_back).entries != read_back.entries:
                    raise ConflictError(f"{self.ref} does not read back as it was written, so nothing more is changed.")
            return wanted

        self.backup = converge(attempt)

    def _write(self, write: Write, anchor: Obj | None, *, final: bool) -> None:
        """The anchor goes first and keeps its earlier digests, so that it vouches for the Secret wherever we stop."""
        secret = write.after or {}
        if not same_content(anchor, widened := anchor_with(anchor, secret)):
            anchor = perform(self._cluster, Write(anchor, widened))
        perform(self._cluster, write)
        if final and anchor:
            # A conflict means that another reset has added a digest, and it will narrow them in its turn.
            with suppress(ConflictError):
                perform(self._cluster, Write(anchor, anchor_with_only(anchor, secret)))

    def _secret(self, present: Obj | None, backup: Backup) -> Obj:
        data = backup.data()
        if sum(map(len, data.values())) * 3 // 4 > _MAX_STORED_BYTES:
            raise ClusterError("The backup would not fit in a Secret, so nothing more is changed.")
        metadata = {"name": self.ref.name, "namespace": HOME, "labels": our_labels("backup")}
        fresh = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "Opaque"}
        return {**(present or fresh), "data": data}


def number_of(name: str) -> int:
    match = _NAME.fullmatch(name)
    return int(match[1]) if match else 0


def _number(secret: Obj) -> int:
    return number_of(Ref.of(secret).name)
