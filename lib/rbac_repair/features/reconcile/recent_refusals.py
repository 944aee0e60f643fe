"""Who is being refused now, from this machine's audit log, for a cluster that has no record of use."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from rbac_repair.files.disk import PathLike
from rbac_repair.model.codes import Codes
from rbac_repair.model.report import Finding
from rbac_repair.usage.log_tail import read_on
from rbac_repair.usage.pure.event import AuditEvent
from rbac_repair.usage.pure.place import Place
from rbac_repair.usage.pure.scanning import scan_lines, times_in
from rbac_repair.usage.pure.tally import Tally
from rbac_repair.usage.pure.timeline import Timeline
from rbac_repair.usage.reader import LogReader, UsageRecord

RECENT_SECONDS = 15 * 60
"""A client that was refused this recently is being refused now. A crashing pod tries again within five minutes."""
_MOST_BATCHES = 200


def is_recent(seconds: float) -> bool:
    return time.time() - seconds < RECENT_SECONDS


class RefusalReader(LogReader):
    """Reads the live file and the copies that were rotated lately, and notes when each refusal was last seen."""

    def read(self, paths: Iterable[PathLike], also: Iterable[PathLike] = ()) -> UsageRecord:
        [log] = map(Path, paths)
        events, timeline = Counter[AuditEvent](), Timeline()
        last_seen: dict[AuditEvent, int] = {}
        missed: list[str] = []
        lately = Place(first_line="", offset=0, modified=time.time() - RECENT_SECONDS)
        for block, _ in read_on(log, lately, missed.append):
            timeline.merge(times_in(block).timeline)
            for tally in self._batches(block):
                span, counts = tally.timeline.span, tally.events()
                events.update(counts)
                last_seen |= dict.fromkeys(counts, int(span.last.timestamp() if span else time.time()))
            if self._late():
                missed.append("was not reached in time")
                break
        notes = [Finding(Codes.INCOMPLETE, "warning", f"A part of the audit log {why}.") for why in missed]
        return UsageRecord(events, notes, ((str(log), timeline.span),), (timeline,), last_seen=last_seen)

    def _batches(self, block: bytes) -> Iterator[Tally]:
        """A tally has one span of time for all its events, so each gets only a few."""
        refusals = [line for line in block.splitlines(keepends=True) if b"orbid" in line]
        size = len(refusals) // _MOST_BATCHES + 1
        for start in range(0, len(refusals), size):
            tally = Tally(self.selection)
            scan_lines([b"".join(refusals[start : start + size])], tally)
            yield tally
