"""Following one log file through rotation."""

from __future__ import annotations

import os
import time
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

from rbac_repair.features.watch.pure.intake import Intake
from rbac_repair.model.errors import InputError
from rbac_repair.usage.log_tail import read_on
from rbac_repair.usage.pure.place import BEFORE_ALL_FILES, Place
from rbac_repair.usage.pure.sheet import Input

_BETWEEN_LOOKS = 0.5


class Follower:
    """It starts with the rotated copies, and after a restart where the record says."""

    def __init__(self, path: Path, source: Input) -> None:
        self.path, self.fault = path, ""
        self._source = source
        self._blocks: Generator[tuple[bytes, Place], None, None] | None = None
        self._next_look = 0.0

    @property
    def is_behind(self) -> bool:
        return self._blocks is not None

    def read_on(self, intake: Intake, seconds: float, *, at_once: bool = False) -> None:
        if self._blocks is None:
            if time.monotonic() < self._next_look and not at_once:
                return
            self._blocks = read_on(self.path, self._source.place or BEFORE_ALL_FILES, self._missed)
        end = time.monotonic() + seconds
        try:
            for block, place in self._blocks:
                intake.take(self._source, block)
                self._source.place = place
                if time.monotonic() > end:
                    return
            is_something_else = self._source.place and not self._source.timeline.logged
            self.fault = f"finds no audit event with a time in {self.path}" if is_something_else else ""
        except InputError:
            self.fault = f"cannot read {self.path}"
        self._blocks, self._next_look = None, time.monotonic() + _BETWEEN_LOOKS

    @property
    def ends_in_mid_line(self) -> bool:
        with suppress(OSError), self.path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            return file.read(1) != b"\n" and self.path.suffix != ".gz"
        return False

    def close(self) -> None:
        if self._blocks:
            self._blocks.close()

    def _missed(self, why: str) -> None:
        self._source.break_cause = f"a part of the audit log {why}"
