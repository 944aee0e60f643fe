"""One watcher's part of the record of use, put together from its sheets."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from rbac_repair.model.errors import InputError
from rbac_repair.model.objects import Obj, Ref
from rbac_repair.model.permission import MANY
from rbac_repair.model.request import Request
from rbac_repair.model.stored import LaterFormatError
from rbac_repair.usage.pure.event import AuditEvent
from rbac_repair.usage.pure.sheet import Watcher, head_of, rows_of, sheet_ref
from rbac_repair.usage.pure.uses import Use, family


class Part:
    """Raises LaterFormatError if a newer release wrote any of the sheets."""

    def __init__(self, sheets: Iterable[Obj]) -> None:
        self._sheets: dict[Ref, tuple[Watcher, Obj]] = {}
        self.is_whole = True
        """False once a sheet has been found damaged or missing."""
        for obj in sheets:
            try:
                self._sheets[Ref.of(obj)] = head_of(obj), obj
            except LaterFormatError:
                raise
            except InputError:
                self.is_whole = False
        heads = (head for head, _ in self._sheets.values())
        self.head = max(heads, key=lambda each: (each.run, each.sequence), default=None)

    def rows(self, *, refusals: bool = False) -> dict[AuditEvent, Use]:
        if self.head is None:
            return {}
        rows: dict[AuditEvent, Use] = {}
        read = 0
        for _, number, obj in sorted(self._current(self.head), key=lambda each: each[:2]):
            with suppress(InputError):
                rows.update(rows_of(obj, number, refusals=refusals))
                read += 1
        self.is_whole &= read == len(self.head.sheets)
        # An older sheet may still hold the single names that have since been counted together.
        folded = {_kind(each.request) for each in rows if MANY in (each.request.name, each.request.namespace)}
        single = (each for each, use in rows.items() if use.one_of_few and _kind(each.request) in folded)
        for event in [each for each in single if family(each) in rows]:
            del rows[event]
        return rows

    def _current(self, latest: Watcher) -> Iterable[tuple[int, int, Obj]]:
        for number, sequence in latest.sheets.items():
            head, obj = self._sheets.get(sheet_ref(latest.name, number), (None, {}))
            if head and head.sequence >= sequence:
                yield head.sequence, number, obj


def _kind(request: Request) -> tuple[str, ...]:
    return request.user, request.verb, request.resource, request.subresource
