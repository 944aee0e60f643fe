"""What /metrics and the metrics file hold: the last check, and the watcher's own figures."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from rbac_repair.files.disk import PathLike, display_name, expanded
from rbac_repair.model.errors import InputError
from rbac_repair.output.prometheus import format_metrics

_OWN = {
    "events_total": ("counter", "Audit events that this process has taken in."),
    "dropped_batches_total": ("counter", "Batches of audit events that it has lost. Each is a gap in the record."),
    "saved_timestamp_seconds": ("gauge", "When it last saved the record of use, or else started."),
    "unread_inputs": ("gauge", "Logs that it should follow and cannot read."),
}


class Gauges:
    def __init__(self) -> None:
        self.of_check = format_metrics(None)
        self.own: Callable[[], tuple[int, ...]] = tuple
        """The events, the dropped batches, the time of saving and the unread inputs; nothing if it keeps no record."""

    def __call__(self) -> str:
        names = ((f"rbac_repair_watch_{name}", *about) for name, about in _OWN.items())
        pairs = zip(names, self.own(), strict=False)
        own = (f"# HELP {name} {text}\n# TYPE {name} {kind}\n{name} {value}\n" for (name, kind, text), value in pairs)
        return self.of_check + "".join(own)

    def write(self, file: PathLike) -> None:
        """A collector never sees half of it, and may run as another user."""
        path = expanded(file)
        try:
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
                with Path(scratch, "draft").open("x") as draft:
                    os.fchmod(draft.fileno(), 0o644)
                    draft.write(self())
                Path(draft.name).replace(path)
        except OSError as error:
            raise InputError(f"Cannot write {display_name(file)}: {error.strerror}.") from None
