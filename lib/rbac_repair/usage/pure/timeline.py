"""When each API server was logging, as the times of its events show."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import timedelta
from typing import NamedTuple

import msgspec

from rbac_repair.model.span import Span
from rbac_repair.model.stored import moment_text

LONGEST_SILENCE = timedelta(minutes=15)
"""A running API server logs something every few seconds. This leaves room for a restart of its machine."""


def merged(spans: Iterable[Span], silence: timedelta = LONGEST_SILENCE) -> list[Span]:
    """In order, and joined wherever no long silence lies between two."""
    result: list[Span] = []
    for span in sorted(spans):
        if result and span.first - result[-1].last <= silence:
            result[-1] = Span(result[-1].first, max(result[-1].last, span.last))
        else:
            result.append(span)
    return result


class Hole(NamedTuple):
    """A time in which requests were made and not seen, however short it was."""

    span: Span
    cause: str
    """A clause."""

    def __str__(self) -> str:
        return f"a gap from {moment_text(self.span.first)} to {moment_text(self.span.last)}, because {self.cause}"


class Renewals(msgspec.Struct):
    """An API server renews its own Lease through itself, and so signs its log."""

    times: list[Span] = []
    accepted: int = 0
    conflicts: int = 0

    @property
    def is_shared(self) -> bool:
        """Servers with one host name take turns at one Lease, so each first attempt ends in a conflict."""
        return self.conflicts > 0 and 2 * self.conflicts >= self.accepted

    def merge(self, other: Renewals) -> None:
        self.times = merged([*self.times, *other.times])
        self.accepted += other.accepted
        self.conflicts += other.conflicts


class Timeline(msgspec.Struct, omit_defaults=True):
    """The times of one file, or of one server's files."""

    logged: list[Span] = []
    """The stretches of time without a long silence."""
    renewals: dict[str, Renewals] = {}
    """By the name of the Lease. An export may hold the events of several servers."""
    start: str = ""
    """A digest of how the file starts, by which a copy is told from another server's log."""
    holes: list[Hole] = []

    @property
    def span(self) -> Span | None:
        return Span.over(self.logged)

    def by_server(self) -> dict[str, list[Span]]:
        """The name is empty where the log does not say which server wrote it."""
        if len(self.renewals) > 1:
            return {lease: each.times for lease, each in self.renewals.items()}
        return {next(iter(self.renewals), ""): self.logged}

    def add(self, spans: Iterable[Span]) -> None:
        self.logged = merged([*self.logged, *spans])

    def keep_last(self, stretches: int) -> None:
        for times in (self.logged, *(each.times for each in self.renewals.values())):
            del times[:-stretches]

    def merge(self, other: Timeline) -> None:
        self.add(other.logged)
        self.holes += other.holes
        for lease, renewals in other.renewals.items():
            self.renewals.setdefault(lease, Renewals()).merge(renewals)
