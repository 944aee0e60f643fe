"""Loading and saving one watcher's part of the record of use."""

from __future__ import annotations

import copy
import hashlib
import time
from collections import Counter
from contextlib import suppress

import msgspec

from rbac_repair.access.live import Cluster
from rbac_repair.changes.writer import Writer
from rbac_repair.features.watch.pure.intake import lose, shorten
from rbac_repair.kube.writes import perform
from rbac_repair.model.errors import ConflictError, InputError
from rbac_repair.model.objects import HOME, Obj, Ref, is_ours
from rbac_repair.model.plan import Write
from rbac_repair.model.report import Report
from rbac_repair.model.span import Span
from rbac_repair.model.stored import LaterFormatError, now, record_text
from rbac_repair.usage.cluster_record import sheets_by_watcher
from rbac_repair.usage.pure.event import AuditEvent
from rbac_repair.usage.pure.part import Part
from rbac_repair.usage.pure.sheet import (
    MOST_SHEETS,
    PURPOSE,
    WATCHER_LABEL,
    Input,
    Watcher,
    head_of,
    label_of,
    packed,
    sheet,
    sheet_ref,
)
from rbac_repair.usage.pure.uses import KEPT_SECONDS, Use, Uses

SHEET_ROWS = 50_000
_SHEET_BYTES = 1_000_000
"""A ConfigMap holds 1 MiB."""

_Rows = list[tuple[AuditEvent, Use]]


class Keeper:
    """Raises InputError where the record must be left alone, and ClusterError where trying again may help."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        self._name, self._sheet_rows = name, SHEET_ROWS
        listed = self._list(cluster, whole=True)
        part = Part(listed.values())
        rows = part.rows()
        self.head = part.head or Watcher(name=name, saved=now())
        self.head.run, self.head.stopped = max(time.time_ns() // 1000, self.head.run + 1), False
        self.head.sheets = {number: at for number, at in self.head.sheets.items() if number in listed}
        self.head.inputs = {name: each for name, each in self.head.inputs.items() if each.timeline.logged or each.place}
        self.uses = Uses(rows, self.head.cut_users)
        self._stored = {number: _identity(obj) for number, obj in listed.items()}
        self._spoilt = set() if part.is_whole else set(listed)
        for each in () if part.is_whole else self.head.inputs.values():
            ever = Span.over([each.timeline.span, Span(now(), now())])
            lose(each, "a part of the record was deleted or damaged", ever)
        self._inputs_saved = copy.deepcopy(self.head.inputs)

    def input(self, name: str) -> Input:
        found = self.head.inputs.setdefault(name, Input())
        found.timeline.start = hashlib.sha256(f"{self._name} {name}".encode(errors="replace")).hexdigest()[:16]
        return found

    def save(self, cluster: Cluster) -> None:
        """With one write, unless more rows have changed than one sheet holds.

        Only the last write moves the places in the logs on, so a crash between two counts some events twice, and
        loses none.
        """
        self._notice_others(cluster)
        self.uses.settle()
        self.uses.expire(int(time.time()))
        for each in self.head.inputs.values():
            shorten(each)
        while True:
            number, rows, is_last = self._next_sheet()
            self.head.cut_users = self.uses.cut_users
            if len(content := packed(rows)) + len(record_text(self.head)) > _SHEET_BYTES and rows:
                self._make_sheets_smaller(number, rows)
                continue
            is_last = is_last and self._spoilt <= {number}
            self._write(cluster, number, content, self.head.inputs if is_last else self._inputs_saved)
            for _, use in rows:
                use.sheet, use.changed = number, False
            if is_last:
                self._inputs_saved = copy.deepcopy(self.head.inputs)
                return

    def _next_sheet(self) -> tuple[int, _Rows, bool]:
        """The one that is smallest with the changed rows in it. It keeps its own, which may be nowhere else."""
        rows = self.uses.rows
        held = Counter(use.sheet for use in rows.values())
        changed = Counter(use.sheet for use in rows.values() if use.changed)
        sizes = {number: held[number] + changed.total() - changed[number] for number in range(MOST_SHEETS)}
        wanted = self._spoilt or [number for number in self._stored if sizes[number] <= self._sheet_rows]
        number = min(wanted, key=sizes.__getitem__) if wanted else min(sizes, key=held.__getitem__)
        own = [pair for pair in rows.items() if pair[1].sheet == number]
        others = [pair for pair in rows.items() if pair[1].changed and pair[1].sheet != number]
        room = max(self._sheet_rows - len(own), 0)
        if others and not room and not self._spoilt:
            self.uses.room = self.uses.room * 3 // 4
            self.uses.trim()
            return self._next_sheet()
        return number, own + others[:room], len(others) <= room

    def _make_sheets_smaller(self, number: int, rows: _Rows) -> None:
        self._sheet_rows = len(rows) * 3 // 4
        # Its own rows have outgrown it, as their counts grew. Those that move are written first.
        for _, use in rows[self._sheet_rows :]:
            if use.sheet == number:
                use.sheet, use.changed = -1, True

    def _write(self, cluster: Cluster, number: int, content: bytes, inputs: dict[str, Input]) -> None:
        self.head.sequence += 1
        sheets = {**self.head.sheets, number: self.head.sequence}
        head = msgspec.structs.replace(self.head, sheets=sheets, saved=now(), inputs=inputs)
        stored = perform(cluster, Write(self._stored.get(number), sheet(head, number, content)))
        self._stored[number] = _identity(stored or {})
        self._spoilt.discard(number)
        self.head.sheets, self.head.saved = sheets, head.saved

    def _notice_others(self, cluster: Cluster) -> None:
        """A sheet that anyone else has changed or deleted is written again."""
        listed = self._list(cluster, whole=False)
        for number in {*listed, *self._stored}:
            present = listed.get(number)
            if present and _identity(present) == self._stored.get(number):
                continue
            if present := present and cluster.get(Ref.of(present)):
                self._yield_to_a_later_run(present)
                self._stored[number] = _identity(present)
            else:
                self._stored.pop(number, None)
            self._spoilt.add(number)

    def _yield_to_a_later_run(self, config_map: Obj) -> None:
        try:
            other = head_of(config_map)
        except LaterFormatError:
            raise
        except InputError:
            return
        if other.run > self.head.run:
            cause = f"another has started under the name {self._name}"
            raise InputError(f"This watcher stops, because {cause}. Give each a name of its own.")
        self.head.sequence = max(self.head.sequence, other.sequence)

    def _list(self, cluster: Cluster, *, whole: bool) -> dict[int, Obj]:
        selector = f"{WATCHER_LABEL}={label_of(self._name)}"
        found = {Ref.of(obj): obj for obj in cluster.list("ConfigMap", HOME, labels=selector, whole=whole)}
        numbered = ((number, found.get(sheet_ref(self._name, number))) for number in range(MOST_SHEETS))
        return {number: obj for number, obj in numbered if obj and is_ours(obj, PURPOSE)}


def clear_abandoned(cluster: Cluster) -> Report:
    """Delete the sheets of watchers that have saved nothing for 90 days."""
    writer, oldest = Writer(cluster), time.time() - KEPT_SECONDS
    for sheets in sheets_by_watcher(cluster).values():
        with suppress(LaterFormatError, ConflictError):
            if (head := Part(sheets).head) and head.saved.timestamp() < oldest:
                writer.apply([Write(obj, None) for obj in sheets])
    return Report(changes=writer.changes)


def _identity(obj: Obj) -> Obj:
    metadata = {key: obj["metadata"][key] for key in ("name", "namespace", "uid", "resourceVersion")}
    return {"kind": "ConfigMap", "metadata": metadata}
