"""Running a user's command so that no signal gets in the way of cleaning up after it."""

from __future__ import annotations

import math
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from rbac_repair.model.errors import InputError
from rbac_repair.model.redaction import quoted

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_STDERR = 2


class Child:
    """Inside its `with` block, a signal that would end this process goes to the command instead."""

    def __init__(self, command: Sequence[str]) -> None:
        if not command or not shutil.which(command[0]):
            raise InputError(f"Cannot run {quoted(command[0] if command else '')}: there is no such program.")
        self._command = list(command)
        self._process: subprocess.Popen[bytes] | None = None
        self._signal = 0
        self._signalled_at = 0.0
        self._handlers: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Child:
        # One that is ignored, as under nohup, stays so.
        wanted = (number for number in _ENDING if signal.getsignal(number) != signal.SIG_IGN)
        self._handlers = {number: signal.signal(number, self._pass_on) for number in wanted}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def start(self, environment: Mapping[str, str] | None = None, *, to_stderr: bool = False) -> None:
        """Start the command, unless a signal has come already. `to_stderr` keeps our standard output clean."""
        if self._signal:
            return
        try:
            self._process = subprocess.Popen(self._command, env=environment, stdout=_STDERR if to_stderr else None)
        except OSError as error:
            raise InputError(f"Cannot run {self._command[0]!r}: {error.strerror}.") from None
        if self._signal:
            self._process.send_signal(self._signal)

    def linger(self, grace: float, until: float = math.inf) -> None:
        """Return when the command has ended or outlived a signal by `grace` seconds, or at the Unix time `until`."""
        while self._process and self._process.poll() is None and time.time() < until:
            if self._signal and time.monotonic() - self._signalled_at > grace:
                return
            time.sleep(0.02)

    def wait(self) -> int:
        """The exit code, as a shell would give it."""
        code = self._process.wait() if self._process else -self._signal
        return code if code >= 0 else 128 - code

    def _pass_on(self, number: int, _: object) -> None:
        if not self._signal:
            self._signal, self._signalled_at = number, time.monotonic()
        # The terminal has sent these to the command too, and many programs take a second one as "abort".
        if self._process and not (number in (signal.SIGINT, signal.SIGQUIT) and _in_foreground()):
            self._process.send_signal(number)


def _in_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
