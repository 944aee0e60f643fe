"""JSON objects out of text of any length, however they are laid out: indented, in arrays, or run together."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

MARKS = ("auditID", "requestURI", "RequestUri", "protoPayload")
"""Text with none of these holds no event."""
# The usual names of lists of events, which are read one by one however long they are.
_BATCH_KEYS = ("items", "events", "logEvents", "records", "entries", "results", "value", "values", "hits", "result")
MAX_RECORD = 4 << 20
_ATTEMPTS = (8 << 10, 128 << 10, MAX_RECORD)
_MOST_INDENT = 64
_START = re.compile(r'"?\{')
# An object that leads, past a few small members, to a list of events. It is entered rather than loaded.
BATCH = re.compile(
    rf"\{{(?:[^{{}}\[\]]|\{{[^{{}}]{{0,200}}\}}|\[[^\[\]{{}}]{{0,500}}\]){{0,600}}?(?<!\\)"
    rf'"(?:(?:{"|".join(_BATCH_KEYS)})"\s*:\s*\[|(?:hits|data)"\s*:\s*(?=\{{))'
)
_DECODER = json.JSONDecoder()


class Record(NamedTuple):
    text: str
    value: Any
    """None where it is corrupt or too large."""


def json_records(pieces: Iterable[str]) -> Iterator[Any]:
    """The value of each record in a file that holds nothing else."""
    return (part.value for parts in json_parts(pieces) for part in parts if isinstance(part, Record))


def json_parts(pieces: Iterable[str], among_text: Collection[str] = ()) -> Iterator[list[str | Record]]:
    """For each piece: each outermost object, or string that holds one, and the text between them.

    Nothing inside a corrupt record is taken for a record, since its request body could pose as one. `among_text` says
    that records may stand anywhere in a line, and that only a piece with one of these words needs a look.
    """
    scanner, held = _Scanner(bool(among_text)), ""
    for piece in chain(pieces, [None]):
        text, held = held + (piece or ""), ""
        if among_text and not any(word in text for word in among_text):
            yield [text]
        else:
            parts, held = scanner.scan(text, final=piece is None)
            yield parts


class _Scanner:
    def __init__(self, among_text: bool) -> None:
        self._among_text = among_text
        self._resume: re.Pattern[str] | None = None
        """Where the corrupt record that is being passed over ends."""

    def scan(self, text: str, *, final: bool) -> tuple[list[str | Record], str]:
        """The parts, and the end of the text that has to wait for the next piece."""
        parts: list[str | Record] = []
        done = position = 0
        while match := (self._resume or _START).search(text, position):
            start = position = match.start()
            if self._resume:
                self._resume = None
            elif batch := BATCH.match(text, start):
                position = batch.end()
            elif (record := _record_at(text, start, final=final)) is None:
                break
            else:
                parts += [text[done:start], record]
                done = position = start + len(record.text)
                self._resume = None if record.value is not None else self._end_of_corrupt(text, start)
        else:
            position = len(text) if final or self._among_text else max(position, len(text) - _MOST_INDENT)
        # The indentation of a record stays with it.
        position = max(done, len(text[:position].rstrip(" \t\n"))) if match else position
        return [*parts, text[done:position]], text[position:]

    def _end_of_corrupt(self, text: str, start: int) -> re.Pattern[str]:
        before = text[max(0, start - _MOST_INDENT) : start].rpartition("\n")[2]
        indent = len(before) - len(before.lstrip())
        return re.compile(rf"\n[ \t]{{0,{indent}}}" + (r"\S" if self._among_text else r'[\[,]?"?\{'))


def _record_at(text: str, start: int, *, final: bool) -> Record | None:
    """None if it may go on in the next piece.

    Slices keep a failure cheap: the decoder's error counts the lines of all the text before it.
    """
    for size in _ATTEMPTS:
        part = text[start : start + size]
        try:
            value, length = _DECODER.raw_decode(part)
            return Record(part[:length], value)
        except json.JSONDecodeError as error:
            if not (error.pos > len(part) - 20 or error.msg.startswith("Unterminated")):
                break
            if len(part) < size and not final:
                return None
        except (ValueError, RecursionError):
            break
    return Record(text[start], None)
