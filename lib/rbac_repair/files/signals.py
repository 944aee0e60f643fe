"""Letting a job put things back when its process is told to end."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_ENDING = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)]


@contextmanager
def interruptible() -> Iterator[None]:
    """The first signal that would end the process raises KeyboardInterrupt, and later ones leave it to clean up.

    A signal that the program handles itself stays the program's.
    """
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        if not interrupted:
            interrupted = True
            raise KeyboardInterrupt

    with _handled(interrupt, _ends_the_process):
        yield


@contextmanager
def stopping(stop: threading.Event) -> Iterator[None]:
    """For a job that runs until it is told to end: a signal that would end the process sets the event."""
    # An event's lock may be held by the very code that the signal interrupts.
    with _handled(lambda *_: threading.Thread(target=stop.set).start(), _ends_the_process):
        yield


def _ends_the_process(handler: object) -> bool:
    return handler in (signal.SIG_DFL, signal.default_int_handler)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Signals that come during the block take effect after it."""
    held: list[int] = []
    try:
        with _handled(lambda number, _: held.append(number), lambda present: present not in (signal.SIG_IGN, None)):
            yield
    finally:
        for number in held:
            signal.raise_signal(number)


@contextmanager
def guarded(roll_back: Callable[[], object]) -> Iterator[None]:
    """Call `roll_back` if a signal or a fault ends the block. No further signal cuts that short."""
    pending = [roll_back]
    with interruptible():
        try:
            try:
                yield
            except BaseException:
                _finish(pending)
                raise
        except KeyboardInterrupt:
            # The one signal that raises may have come just after a fault, and before signals were held.
            _finish(pending)
            raise


def _finish(pending: list[Callable[[], object]]) -> None:
    """A step that fails has something to say, so its error wins over the KeyboardInterrupt of a held signal."""
    failure = None
    try:
        with uninterrupted():
            try:
                while pending:
                    pending.pop()()
            except Exception as error:
                failure = error
    finally:
        if failure:
            raise failure


@contextmanager
def _handled(handler: Callable[[int, object], None], replaces: Callable[[object], bool]) -> Iterator[None]:
    # Python lets only the main thread set handlers.
    numbers = _ENDING if threading.current_thread() is threading.main_thread() else []
    before = {number: present for number in numbers if replaces(present := signal.getsignal(number))}
    try:
        for number in before:
            signal.signal(number, handler)
        yield
    finally:
        for number, present in before.items():
            signal.signal(number, present)
