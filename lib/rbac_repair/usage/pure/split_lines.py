"""Container logs, in which the runtime cuts each long line into pieces of 16 kB, and the journal."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator

import msgspec

from rbac_repair.model.stored import BAD_JSON
from rbac_repair.usage.pure.json_stream import MAX_RECORD

_CRI = re.compile(rb"(?:[^\s{]+ ){1,4}?(std(?:out|err)) ([PF]) ")
_DOCKER_OR_JOURNAL = re.compile(
    rb'^\{(?:"log":"|(?:"(?:[^"\\\n]|\\.)*"|[^"{\n])*?"(?:CONTAINER_ID|_STREAM_ID|__CURSOR)"\s*:)', re.MULTILINE
)


class _Piece(msgspec.Struct):
    """As Docker's json-file driver writes it, or the journal."""

    log: str | None = None
    stream: str = ""
    message: str | None = msgspec.field(default=None, name="MESSAGE")
    container: str = msgspec.field(default="", name="CONTAINER_ID")
    priority: str = msgspec.field(default="", name="PRIORITY")
    partial: str = msgspec.field(default="", name="CONTAINER_PARTIAL_MESSAGE")
    service: str = msgspec.field(default="", name="_STREAM_ID")
    line_break: str = msgspec.field(default="", name="_LINE_BREAK")


def is_container_log(head: bytes) -> bool:
    return bool(_CRI.match(head) or _DOCKER_OR_JOURNAL.search(head))


def rejoined(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """The lines that the program wrote, from blocks of whole lines. Its two streams may be interleaved."""
    unfinished: dict[object, bytearray] = {}
    for block in blocks:
        lines = bytearray()
        for line in io.BytesIO(block):
            stream, text, is_last = _piece(line)
            if is_last:
                lines += unfinished.pop(stream, b"") + text.rstrip(b"\n") + b"\n"
            elif len(start := unfinished.setdefault(stream, bytearray())) <= MAX_RECORD:
                start += text
        yield bytes(lines)
    yield b"".join(start + b"\n" for start in unfinished.values())


def _piece(line: bytes) -> tuple[object, bytes, bool]:
    if prefix := _CRI.match(line):
        return prefix[1], line[prefix.end() :].removesuffix(b"\n"), prefix[2] == b"F"
    try:
        piece = msgspec.json.decode(line, type=_Piece)
    except BAD_JSON:
        return None, line, True
    if piece.log is not None:
        # Collectors that have joined the pieces drop the line end too, so a whole object is a whole line.
        whole = piece.log.endswith("\n") or len(piece.log.encode()) < 8 << 10
        return piece.stream, piece.log.encode(), whole or _is_json(piece.log)
    if piece.message is not None:
        is_last = piece.partial != "true" and piece.line_break != "line-max"
        return piece.service or (piece.container, piece.priority), piece.message.encode(), is_last
    return None, line, True


def _is_json(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except BAD_JSON:
        return False
    return True
