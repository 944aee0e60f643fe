"""What a reset stores so that it can be finished or taken back."""

from __future__ import annotations

import base64
import gzip
import hashlib
import zlib
from collections.abc import Container, Iterable, Mapping

import msgspec

from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import (
    AUTOUPDATE,
    BINDING_KINDS,
    BOOTSTRAPPING,
    PREFIX,
    RBAC_KINDS,
    Obj,
    Ref,
    annotations_of,
    labels_of,
    portable,
    role_of,
    subjects_of,
)
from rbac_repair.model.permission import expand
from rbac_repair.model.plan import Write
from rbac_repair.model.rbac_shape import shape_fault
from rbac_repair.model.stored import BAD_JSON, decode_versioned

VERSION = 2
UNANCHORED = 1
"""The format that has the same fields, and no anchor to vouch for them."""
KEY = "backup.json.gz"
MAX_BYTES = 128 << 20
ABSENT = "absent"
# The API server puts these back at each start, which is nobody's edit.
_SELF_HEALING = (BOOTSTRAPPING, AUTOUPDATE)


class Entry(msgspec.Struct, frozen=True):
    kind: str
    namespace: str
    name: str
    before: Obj | None
    """The object before the first attempt; None if it did not exist."""
    after: tuple[str, ...]
    """The fingerprint of each state in which the reset may have left it. None once it has been taken back."""

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.namespace, self.name)


class Backup(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    finished: bool = False
    changed_others: bool = True
    """False once there is nothing to undo: the run left every object but ours as it was, or has been undone."""
    entries: tuple[Entry, ...] = ()
    renewing: tuple[str, ...] | None = None
    """The nodes that must renew their leases once they are unbound from system:node."""

    def extended(self, writes: Iterable[Write]) -> Backup:
        """With these writes too. An object keeps its first state, unless someone else has edited it since."""
        entries = {entry.ref: entry for entry in self.entries}
        for write in writes:
            known = entries.get(write.ref)
            if known is None or fingerprint(write.before) not in (fingerprint(known.before), *known.after):
                known = Entry(*write.ref, write.before and portable(write.before), ())
            states = [*known.after, fingerprint(write.after), *([ABSENT] if write.action == "replace" else [])]
            entries[write.ref] = Entry(*write.ref, known.before, tuple(dict.fromkeys(states)))
        return msgspec.structs.replace(self, finished=False, changed_others=True, entries=tuple(entries.values()))

    def closed(self, objects: Mapping[Ref, Obj]) -> Backup:
        """Finished, given the objects as the reset has left them."""
        others = (entry for entry in self.entries if entry.after and not entry.name.startswith(PREFIX))
        changed = any(fingerprint(objects.get(entry.ref)) != fingerprint(entry.before) for entry in others)
        return msgspec.structs.replace(self, finished=True, changed_others=changed)

    def taken_back(self, refs: Container[Ref]) -> Backup:
        """With these objects as they were before, so that what later becomes of them is not this run's doing."""
        entries = (msgspec.structs.replace(each, after=()) if each.ref in refs else each for each in self.entries)
        return msgspec.structs.replace(self, entries=tuple(entries))

    def only(self, ref: Ref) -> Backup:
        return msgspec.structs.replace(self, entries=tuple(each for each in self.entries if each.ref == ref))

    @property
    def removed(self) -> dict[Ref, Obj]:
        """The bindings that the run set out to delete, as they were."""
        gone = (each for each in self.entries if each.kind in BINDING_KINDS and ABSENT in each.after)
        return {each.ref: each.before for each in gone if each.before}

    def data(self) -> dict[str, str]:
        """As the `data` of a Secret."""
        return {KEY: base64.b64encode(gzip.compress(msgspec.json.encode(self), mtime=0)).decode()}


def read_backup(secret: Obj) -> Backup:
    """The backup in a Secret. Whoever can write Secrets there could have made it up, so its shape is checked."""
    name = Ref.of(secret).name
    try:
        inflater = zlib.decompressobj(wbits=31)
        content = inflater.decompress(base64.b64decode(secret["data"][KEY]), MAX_BYTES)
        if not inflater.eof:
            raise InputError(f"The backup {name} is cut short, or larger than {MAX_BYTES >> 20} MiB.")
        backup = decode_versioned(content, Backup, VERSION, f"The backup {name}")
        if not all(map(_is_sound, backup.entries)):
            raise ValueError("not a role or a binding")
    except (KeyError, TypeError, zlib.error, *BAD_JSON):
        raise InputError(f"The backup {name} is damaged, or holds something other than roles and bindings.") from None
    return backup


def _is_sound(entry: Entry) -> bool:
    if entry.kind not in RBAC_KINDS or entry.before is None:
        return entry.kind in RBAC_KINDS
    fields = {"roleRef", "subjects"} if entry.kind in BINDING_KINDS else {"rules", "aggregationRule"}
    fits = entry.before.keys() <= {"apiVersion", "kind", "metadata", *fields} and not shape_fault(entry.before)
    return fits and Ref.of(entry.before) == entry.ref


def fingerprint(obj: Obj | None) -> str:
    """A digest of what the object grants and how it is marked, whatever the order of its rules."""
    if obj is None:
        return ABSENT
    marks = (item for item in (*labels_of(obj).items(), *annotations_of(obj).items()) if item[0] not in _SELF_HEALING)
    grants = obj.get("aggregationRule") or sorted(expand(obj.get("rules")))
    content = [grants, role_of(obj), sorted(set(subjects_of(obj))), sorted(marks)]
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:32]
