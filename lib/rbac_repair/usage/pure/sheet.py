"""The stored form of the record of use.

Each watcher keeps its part in a few ConfigMaps, its sheets. One write stores the rows that have changed together with
how far the watcher had read, so the two always agree. Where several sheets hold a row, the latest counts.
"""

from __future__ import annotations

import base64
import gzip
import hashlib
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import pairwise
from sys import intern

import msgspec

from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import HOME, Obj, Ref, dig, our_labels
from rbac_repair.model.request import Request
from rbac_repair.model.span import Span
from rbac_repair.model.stored import BAD_JSON, Moment, now, read_record, record_text
from rbac_repair.usage.pure.event import AuditEvent, Outcome
from rbac_repair.usage.pure.place import Place
from rbac_repair.usage.pure.timeline import Hole, Timeline
from rbac_repair.usage.pure.uses import Use

VERSION = 1
PURPOSE = "usage"
WATCHER_LABEL = "rbac-repair/watcher"
MOST_SHEETS = 16
_HEAD_KEY, _ROWS_KEY = "watcher.json", "requests.json.gz"
_MOST_UNPACKED = 64 << 20
SILENT_AFTER = timedelta(minutes=5)
"""A watcher saves once a minute."""
_NAME = re.compile(r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?")


class Input(msgspec.Struct, omit_defaults=True):
    """A file, standard input or the webhook."""

    timeline: Timeline = msgspec.field(default_factory=Timeline)
    place: Place | None = None
    beats: dict[str, list[Span]] = {}
    """For events that are sent to us: by Lease, the times in which none of an API server's renewals is missing."""
    break_cause: str = ""
    """Why the next event will not follow on from the last."""

    def holes(self) -> list[Hole]:
        pauses = (Span(one.last, other.first) for times in self.beats.values() for one, other in pairwise(times))
        cause = "an API server was restarted, or its events did not arrive"
        return sorted([*self.timeline.holes, *(Hole(each, cause) for each in pauses)])


class Watcher(msgspec.Struct, kw_only=True):
    version: int = VERSION
    name: str
    run: int = 0
    """When its process started, in microseconds since 1970."""
    sequence: int = 0
    """Counts its writes."""
    sheets: dict[int, int] = {}
    """By number, the write that each sheet must hold at least."""
    saved: Moment
    stopped: bool = False
    guards: bool = False
    """Whether it gives permissions back under probation."""
    behind: bool = False
    faults: list[str] = []
    """Clauses about the inputs that it cannot read."""
    inputs: dict[str, Input] = {}
    cut_users: dict[str, int] = {}

    @property
    def is_running(self) -> bool:
        return not self.stopped and now() - self.saved < SILENT_AFTER


class _Row(msgspec.Struct, array_like=True, gc=False):
    verb: str
    group: str
    resource: str
    subresource: str
    namespace: str
    name: str
    path: str
    outcome: Outcome
    one_of_few: bool
    first: int
    seconds: int
    finished: int
    started: int
    on_node: str = ""
    implied: tuple[Request, ...] = ()
    fallback: tuple[Request, ...] = ()
    created: str = ""


class _Caller(msgspec.Struct, array_like=True):
    user: str
    groups: tuple[str, ...]
    rows: msgspec.Raw


_CALLERS, _ROWS = msgspec.json.Decoder(list[_Caller]), msgspec.json.Decoder(list[_Row])


def label_of(name: str) -> str:
    """A watcher's name as a label and an object's name can hold it."""
    if _NAME.fullmatch(name):
        return name
    start = re.sub("[^a-z0-9]+", "-", name.lower())[:50].strip("-")
    return f"{start}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}".lstrip("-")


def sheet_ref(name: str, number: int) -> Ref:
    return Ref("ConfigMap", HOME, f"rbac-repair-{PURPOSE}-{label_of(name)}-{number}")


def sheet(head: Watcher, number: int, rows: bytes) -> Obj:
    labels = {**our_labels(PURPOSE), WATCHER_LABEL: label_of(head.name)}
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": sheet_ref(head.name, number).name, "namespace": HOME, "labels": labels},
        "data": {_HEAD_KEY: record_text(head)},
        "binaryData": {_ROWS_KEY: base64.b64encode(rows).decode()},
    }


def packed(rows: Iterable[tuple[AuditEvent, Use]]) -> bytes:
    by_caller = defaultdict(list)
    for (ask, outcome, *rest), use in rows:
        target = ask.verb, ask.group, ask.resource, ask.subresource, ask.namespace, ask.name, ask.path
        counts = use.one_of_few, use.first, use.last - use.first, use.finished, use.started
        by_caller[ask.user, ask.groups].append((*target, outcome, *counts, *(rest if any(rest) else ())))
    return gzip.compress(msgspec.json.encode([(*caller, each) for caller, each in by_caller.items()]), 6, mtime=0)


def head_of(config_map: Obj) -> Watcher:
    return read_record(dig(config_map, "data", _HEAD_KEY), Watcher, VERSION, str(Ref.of(config_map)))


def rows_of(config_map: Obj, number: int, *, refusals: bool = False) -> Iterator[tuple[AuditEvent, Use]]:
    """Raises InputError for a damaged sheet."""
    try:
        stream = zlib.decompressobj(wbits=31)
        text = stream.decompress(base64.b64decode(dig(config_map, "binaryData", _ROWS_KEY) or ""), _MOST_UNPACKED)
        if not stream.eof:
            raise zlib.error
        for caller in _CALLERS.decode(text):
            for row in _ROWS.decode(caller.rows):
                if not (refusals and row.outcome == "allowed"):
                    times = row.first, row.first + row.seconds
                    yield _event(caller, row), Use(*times, row.finished, row.started, row.one_of_few, number, False)
    except (zlib.error, *BAD_JSON):
        raise InputError(f"{Ref.of(config_map)} has a damaged record.") from None


def _event(caller: _Caller, row: _Row) -> AuditEvent:
    request = Request(
        user=caller.user,
        groups=caller.groups,
        verb=intern(row.verb),
        group=intern(row.group),
        resource=intern(row.resource),
        subresource=intern(row.subresource),
        namespace=intern(row.namespace),
        name=row.name,
        path=row.path,
    )
    return AuditEvent(request, row.outcome, row.on_node, row.implied, row.fallback, row.created)
