"""The time that a log covers."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from rbac_repair.model.stored import Moment, moment_text

_UNITS = (("days", 86400), ("h", 3600), ("min", 60))


class Span(NamedTuple):
    first: Moment
    last: Moment

    @classmethod
    def around(cls, moments: Iterable[datetime]) -> Span | None:
        ordered = sorted(moments)
        return cls(ordered[0], ordered[-1]) if ordered else None

    @classmethod
    def over(cls, spans: Iterable[Span | None]) -> Span | None:
        return cls.around(moment for span in spans for moment in span or ())

    @property
    def seconds(self) -> float:
        return (self.last - self.first).total_seconds()

    def __str__(self) -> str:
        return f"{duration_text(self.seconds)} up to {moment_text(self.last)}"


def duration_text(seconds: float) -> str:
    unit, size = next((each for each in _UNITS if seconds >= 2 * each[1]), ("s", 1))
    return f"{seconds // size:.0f} {unit}"
