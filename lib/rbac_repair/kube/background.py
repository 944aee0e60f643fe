"""Work on a thread that neither Ctrl-C nor a deadline has to wait for, as they would for an executor's."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")
Item = TypeVar("Item")

AT_ONCE = 16
"""How many calls to one server may be under way."""


def in_background(work: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def side_by_side(read: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
    """The results in order. It is not for writes, since a fault or a signal leaves some calls under way."""
    listed = list(items)
    if len(listed) < 2:
        return list(map(read, listed))
    pending, results, ended = enumerate(listed), dict[int, T](), threading.Event()

    def work() -> None:
        try:
            for number, item in pending:
                if ended.is_set():
                    return
                results[number] = read(item)
        except Exception:
            ended.set()
            raise

    try:
        for worker in [in_background(work) for _ in listed[:AT_ONCE]]:
            worker.result()
    finally:
        ended.set()
    return [results[number] for number in range(len(listed))]
