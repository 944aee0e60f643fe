"""What is under probation, as it is kept in the cluster.

A ConfigMap that is never changed holds the bindings of one run. A ClusterRole without rules, its anchor, holds the
ConfigMap's digest and says which of them are still under probation, and until when. No right in a namespace reaches the
anchor, so whoever may write ConfigMaps in kube-system cannot make up a probation.
"""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec

from rbac_repair.model.codes import Codes
from rbac_repair.model.command import joined, kubectl
from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import (
    HOME,
    PREFIX,
    Obj,
    Ref,
    annotations_of,
    dig,
    is_ours,
    make_role,
    our_labels,
    role_of,
    subjects_of,
)
from rbac_repair.model.permission import Rule
from rbac_repair.model.report import Finding
from rbac_repair.model.stored import LaterFormatError, Moment, read_record, record_text
from rbac_repair.model.subject import Subject
from rbac_repair.rbac.evaluation.policy import Policy

VERSION = 1
PURPOSE = "probation"
KEY = "probation.json.gz"
_ANNOTATION = "rbac-repair/probation"
_CONFIG_MAP_PREFIX = "rbac-repair-"
# A ConfigMap holds 1 MiB, and an object's annotations 256 KiB.
_MOST_BYTES = 900_000
_MOST_BINDINGS = 2000


class Anchor(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    digest: str
    until: Moment
    backup: str
    bindings: list[str]
    """The keys of those whose probation nobody has ended."""


class _Entry(msgspec.Struct, frozen=True, kw_only=True):
    binding: Ref
    subjects: list[Subject]
    role: Ref
    rules: list[Rule]
    namespace_uid: str = ""


class _Content(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    entries: list[_Entry]


class Probation(NamedTuple):
    binding: Ref
    subjects: list[Subject]
    role: Ref
    rules: list[Rule]
    """The role's, when the binding was removed."""
    namespace_uid: str
    """A RoleBinding would not have outlived its namespace, and another of that name may have another owner."""
    until: datetime
    backup: str


class Probations(NamedTuple):
    running: list[Probation]
    faults: list[Finding]


def key_of(binding: Ref) -> str:
    return hashlib.sha256(json.dumps(binding).encode()).hexdigest()[:16]


def config_map_ref(anchor: Obj) -> Ref:
    return Ref("ConfigMap", HOME, _CONFIG_MAP_PREFIX + Ref.of(anchor).name.removeprefix(PREFIX))


def read_anchor(role: Obj) -> Anchor:
    return read_record(annotations_of(role).get(_ANNOTATION), Anchor, VERSION, str(Ref.of(role)))


def with_anchor(role: Obj, anchor: Anchor) -> Obj:
    annotations = annotations_of(role) | {_ANNOTATION: record_text(anchor)}
    return {**role, "metadata": {**role["metadata"], "annotations": annotations}}


def new_record(
    run: str, removed: Sequence[Obj], policy: Policy, namespace_uids: Mapping[str, str], *, until: datetime, backup: str
) -> Iterator[Obj]:
    """Each anchor, followed by its ConfigMap. `run` must differ from that of every other record."""
    entries = [
        _Entry(
            binding=Ref.of(binding),
            subjects=subjects_of(binding),
            role=role_of(binding),
            rules=policy.rules(role_of(binding)),
            namespace_uid=namespace_uids.get(Ref.of(binding).namespace, ""),
        )
        for binding in removed
    ]
    for number, (part, text) in enumerate(_parts(entries)):
        keys = [key_of(each.binding) for each in part]
        role = make_role(f"{PREFIX}{PURPOSE}-{run}-{number}", (), purpose=PURPOSE)
        yield with_anchor(role, Anchor(digest=_digest(text), until=until, backup=backup, bindings=keys))
        metadata = {"name": config_map_ref(role).name, "namespace": HOME, "labels": our_labels(PURPOSE)}
        yield {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": {KEY: text}}


def read_probations(config_maps: Iterable[Obj], anchors: Iterable[Obj], now: datetime) -> Probations:
    """Those that have neither expired nor been ended, whether or not their bindings exist."""
    stored = {Ref.of(obj): obj for obj in config_maps if is_ours(obj, PURPOSE)}
    found = Probations([], [])
    for role in anchors:
        config_map = stored.pop(config_map_ref(role), None)
        try:
            if (anchor := read_anchor(role)).until > now:
                found.running.extend(_vouched_for(anchor, config_map, config_map_ref(role)))
        except LaterFormatError as error:
            found.faults.append(Finding(Codes.LATER_FORMAT, "warning", f"{error} Its probations are left alone."))
        except InputError as error:
            found.faults.append(_damaged(str(error), Ref.of(role), *([Ref.of(config_map)] if config_map else [])))
    found.faults.extend(
        _damaged(f"No ClusterRole vouches for {ref}, so anyone may have written it.", ref) for ref in stored
    )
    return found


def _parts(entries: list[_Entry]) -> Iterator[tuple[list[_Entry], str]]:
    text = base64.b64encode(gzip.compress(msgspec.json.encode(_Content(entries=entries)), 6, mtime=0)).decode()
    if len(text) <= _MOST_BYTES and len(entries) <= _MOST_BINDINGS:
        yield entries, text
    elif len(entries) == 1:
        raise InputError(f"{entries[0].binding} cannot be put under probation, because its role is too large.")
    else:
        yield from _parts(entries[: len(entries) // 2])
        yield from _parts(entries[len(entries) // 2 :])


def _vouched_for(anchor: Anchor, config_map: Obj | None, ref: Ref) -> list[Probation]:
    text = dig(config_map, "binaryData", KEY)
    if not isinstance(text, str) or _digest(text) != anchor.digest:
        raise InputError(f"{ref} {'has been edited' if config_map else 'is missing'}.")
    try:
        content = gzip.decompress(base64.b64decode(text)).decode()
    except (ValueError, OSError, EOFError, zlib.error):
        content = None
    keys = set(anchor.bindings)
    return [
        Probation(each.binding, each.subjects, each.role, each.rules, each.namespace_uid, anchor.until, anchor.backup)
        for each in read_record(content, _Content, VERSION, str(ref)).entries
        if key_of(each.binding) in keys
    ]


def _damaged(cause: str, *refs: Ref) -> Finding:
    names = (f"{ref.kind.lower()}/{ref.name}" for ref in refs)
    fix = joined("Find out who changed it.", kubectl("To remove it, run: {}", "delete", "-n", HOME, *names))
    message = f"Nothing is given back under a probation whose record is not as narrow wrote it. {cause}"
    return Finding(Codes.DAMAGED_PROBATION, "warning", message, fix, "confirmed")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
