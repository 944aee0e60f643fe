"""Audit events among other text. They are read as data, so that their bodies are never taken for messages."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from rbac_repair.rbac.messages.cleaning import packed
from rbac_repair.refusals.reasons import refusal_of
from rbac_repair.refusals.refusal import Refusal
from rbac_repair.usage.pure.json_stream import MARKS, Record, json_parts

# Most text holds no event, so the code that reads one is imported when it is needed.
if TYPE_CHECKING:
    from rbac_repair.usage.pure.entry import Entry

_WITHOUT_MESSAGE = {"kubelet": "kubelet-403", "admission": "other-admission", "unclear": "bare-403"}


def split_events(pieces: Iterable[str]) -> Iterator[tuple[str, list[Refusal]]]:
    """For each piece, its text without the events, and the refusals that those record."""
    for parts in json_parts(pieces, among_text=MARKS):
        read = [each for part in parts for each in ([part] if isinstance(part, str) else _readings(part))]
        yield (
            "".join(each for each in read if isinstance(each, str)),
            [each for each in read if isinstance(each, Refusal)],
        )


def _readings(record: Record) -> list[str | Refusal]:
    from rbac_repair.usage.pure.formats import entries_in

    return [_reading(entry) for entry in entries_in(record.value) if entry] or [record.text]


def _reading(entry: Entry) -> str | Refusal:
    """The event's refusal, or the message that is left to read."""
    from rbac_repair.usage.pure.event import event_of

    status = entry.response_status
    if status and status.code == 401:
        return Refusal("unauthenticated")
    event = event_of(entry) if not status or status.code >= 400 else None
    if not event or event.outcome == "allowed":
        return ""
    message = status.message[:20_000] if status else ""
    if event.outcome == "denied":
        return refusal_of(event.request, reasons=packed(message.partition(" cannot ")[2]).lower())
    return f"\n{message}\n" if message else Refusal(_WITHOUT_MESSAGE.get(event.outcome, "bare-403"))
