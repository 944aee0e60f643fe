"""From a log's bytes to a tally. One event a line is the fast case; every other layout is read too."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import repeat
from typing import Any

import msgspec
from ahocorasick_rs import BytesAhoCorasick

from rbac_repair.model.span import Span
from rbac_repair.model.stored import BAD_JSON
from rbac_repair.usage.pure.csv_export import Header, find_header
from rbac_repair.usage.pure.entry import OWN_LEASE, Entry, FullEntry
from rbac_repair.usage.pure.formats import entries_in
from rbac_repair.usage.pure.json_stream import BATCH, MAX_RECORD, json_records
from rbac_repair.usage.pure.split_lines import is_container_log, rejoined
from rbac_repair.usage.pure.tally import Selection, Tally
from rbac_repair.usage.pure.timeline import LONGEST_SILENCE

Scanner = Callable[[Iterable[bytes], Tally], None]

HEAD_BYTES = 128 << 10
PARSED_IN_FULL = 5_000
"""So many events are parsed in full. After them a byte filter sets in, and objectRef is read only if it was needed."""

_ENTRY = msgspec.json.Decoder(Entry)
_FULL_ENTRY = msgspec.json.Decoder(FullEntry)
# A fifth of a real log's lines can be ordinary failures, such as a look for an object that is not there.
_ORDINARY = rb'","message":"(?!admission)[^"]*(?:(?<=\\)"[^"]*)*","reason":"(?:NotFound|AlreadyExists|Conflict)"'
_ORDINARY_FAILURE = re.compile(b"Failure" + _ORDINARY)
_LEASE = OWN_LEASE.encode()
_REFUSAL_WORDS = (b"Failure", b"orbid")
_BODY = re.compile(rb',\s*"(?:request|response)Object"\s*:')
_INDENTED = re.compile(rb'^[\[ \t]*[\[{][ \t]*\n\s*["{\[]|\A\s*\[\s*[{"]|\A\s*\{\s*"\w+"\s*:\s*\[\s*\n', re.MULTILINE)
_YAML = re.compile(rb"^(?:insertId|protoPayload|auditID):\s", re.MULTILINE)


def scanner_for(head: bytes) -> Scanner:
    """The scanner for a log that starts with `head`, which is HEAD_BYTES long unless the log is shorter."""
    start = head[:4096]
    if header := find_header(head):
        return partial(_scan_csv, header)
    if is_container_log(start):
        return lambda chunks, tally: scan_lines(rejoined(_blocks(chunks)), tally)
    if _YAML.search(start):
        return _scan_yaml
    one_long_line = len(head) >= HEAD_BYTES and b"\n" not in head
    many_on_it = one_long_line and (BATCH.match(start.decode(errors="replace")) or not _BODY.search(head))
    return _scan_json if many_on_it or _INDENTED.search(start) else scan_lines


def scan_lines(chunks: Iterable[bytes], tally: Tally) -> None:
    for block in _blocks(chunks):
        time = _note_times(block, tally) if tally.recognised >= PARSED_IN_FULL and not tally.exact_times else None
        if time is not None:
            block = _filtered(block, tally.selection)
        try:
            if time is not None and not (tally.completed_urls or tally.selection.role_names):
                tally.add(_ENTRY.decode_lines(block), repeat(time))
            else:
                _add_full(_FULL_ENTRY.decode_lines(block), tally, time)
        except BAD_JSON:
            for line in block.split(b"\n"):
                _scan_line(line.strip(b" \t\0").removeprefix(codecs.BOM_UTF8), tally)


def _add_full(entries: list[FullEntry], tally: Tally, time: int | None = None) -> None:
    """With a `time`, that stands for the time of each."""
    for entry in entries:
        tally.completed_urls |= entry.complete_url()
        if time is not None:
            entry.stage_timestamp = None
    tally.add(entries, tally.note_times(entries) if time is None else repeat(time))


def times_in(block: bytes) -> Tally:
    """Only the times of these lines, and none of their requests."""
    tally = Tally(Selection())
    if _note_times(block, tally) is None:
        scan_lines([block], whole := Tally(Selection()))
        tally.timeline = whole.timeline
    return tally


def _note_times(block: bytes, tally: Tally) -> int | None:
    """From a few lines only, since a log is written in order of time.

    Returns when the block ends, in seconds since 1970, or None if every line must be read.
    """
    ends = block[: block.find(b"\n")], block[block.rfind(b"\n", 0, -1) + 1 :]
    try:
        moments = [_FULL_ENTRY.decode(line).take_time() for line in ends]
        renewals = [] if tally.selection.refusals else _FULL_ENTRY.decode_lines(_lines_at(block, _find(block, _LEASE)))
    except BAD_JSON:
        return 0 if tally.selection.refusals else None
    span = Span.around(filter(None, moments))
    if span and span.last - span.first > LONGEST_SILENCE and not tally.selection.refusals:
        return None
    tally.timeline.add(filter(None, [span]))
    tally.note_times(renewals)
    return int(span.last.timestamp()) if span else 0


def _blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Whole lines. Of one that is too long, only the part before its bodies is kept."""
    rest, cut = b"", False
    for chunk in chunks:
        if cut:
            _, end, chunk = chunk.partition(b"\n")
            cut = not end
        end_of_lines = chunk.rfind(b"\n") + 1
        if end_of_lines:
            yield chunk if not rest and end_of_lines == len(chunk) else rest + memoryview(chunk)[:end_of_lines]
            rest = b""
        rest += chunk[end_of_lines:]
        if len(rest) > MAX_RECORD:
            body = _BODY.search(rest)
            yield rest[: body.start()] + b"}\n" if body else b"?\n"
            rest, cut = b"", True
    if rest:
        yield rest + b"\n"


def _filtered(block: bytes, selection: Selection) -> bytes:
    """The lines that may hold a selected event, and those that do not end as an event does."""
    words = _REFUSAL_WORDS if selection.refusals else selection.names
    if not words:
        return block
    found = [start for word in words for start in _find(block, word)]
    if selection.refusals:
        found = [start for start in found if not _ORDINARY_FAILURE.match(block, start)]
    picked = _lines_at(block, found)
    known = set(io.BytesIO(picked))
    return picked + b"".join(line for line in io.BytesIO(block) if line[-2:] != b"}\n" and line not in known)


def _find(block: bytes, word: bytes) -> list[int]:
    return [start for _, start, _ in _finder(word).find_matches_as_indexes(block)]


def _lines_at(block: bytes, positions: Iterable[int]) -> bytes:
    spans = {(block.rfind(b"\n", 0, position) + 1, block.index(b"\n", position) + 1) for position in positions}
    return b"".join(block[start:end] for start, end in spans)


@lru_cache(maxsize=64)
def _finder(word: bytes) -> BytesAhoCorasick:
    """For one word it uses vector instructions, and is ten times as fast as `re` or `bytes.find`."""
    return BytesAhoCorasick([word])


def _scan_line(line: bytes, tally: Tally) -> None:
    if not line or line.startswith(b"#") or line == b"---":
        return
    try:
        _add_full([_FULL_ENTRY.decode(line[max(line.find(b'{"'), 0) :])], tally)
    except BAD_JSON:
        skipped = tally.skipped
        try:
            records = [msgspec.json.decode(line)]
        except BAD_JSON:
            records = list(json_records([line.decode(errors="replace")]))
        if not sum(_add_record(record, tally) for record in records):
            tally.skipped += 1
        tally.damaged += tally.skipped > skipped and b'"auditID"' in line


def _add_record(record: Any, tally: Tally) -> int:
    return tally.add_found([None] if record is None else entries_in(record))


def _scan_json(chunks: Iterable[bytes], tally: Tally) -> None:
    for record in json_records(codecs.iterdecode(chunks, "utf-8", errors="replace")):
        _add_record(record, tally)


def _lines(chunks: Iterable[bytes]) -> Iterator[str]:
    return (line.decode(errors="replace") for block in _blocks(chunks) for line in io.BytesIO(block))


def _scan_csv(header: Header, chunks: Iterable[bytes], tally: Tally) -> None:
    for row in header.rows(_lines(chunks)):
        if not _add_record(row, tally):
            tally.skipped += 1


def _scan_yaml(chunks: Iterable[bytes], tally: Tally) -> None:
    """What `gcloud logging read` prints unless it is told otherwise."""
    # Few logs need this, and it takes a tenth of the time in which a large one is read.
    from rbac_repair.files.pure.yaml_values import YamlError, read_yaml

    for document in _yaml_documents(_lines(chunks)):
        try:
            for value, _ in read_yaml(document, {}):
                tally.add_found(entries_in(value))
        except YamlError:
            tally.skipped += 1


def _yaml_documents(lines: Iterable[str]) -> Iterator[str]:
    document = io.StringIO()
    for line in lines:
        if line.rstrip() == "---":
            yield document.getvalue()
            document = io.StringIO()
        elif document.tell() < MAX_RECORD:
            document.write(line if document.tell() + len(line) < MAX_RECORD else "\0" * len(line))
    yield document.getvalue()
