"""Reading a log from where the last run stopped, across rotation."""

from __future__ import annotations

import gzip
import hashlib
import os
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

from rbac_repair.files.logs import rotated_copies
from rbac_repair.model.errors import InputError
from rbac_repair.usage.pure.place import Place

BLOCK_BYTES = 8 << 20
"""No event is longer. Most blocks are a quarter of this."""
_HEAD_BYTES = 4096
# All are open at once, and a process may usually open 1,024 files.
_ROTATED_FILES = 500
_DAMAGED = (EOFError, zlib.error, gzip.BadGzipFile)

Missed = Callable[[str], None]
"""Is told of a part of the log that cannot be read, in words that complete "a part of the audit log"."""


class _File(NamedTuple):
    stream: BufferedIOBase
    first_line: str
    modified: float


def read_on(
    log: Path, place: Place | None, missed: Missed = lambda _: None
) -> Generator[tuple[bytes, Place], None, None]:
    """Blocks of whole lines, each with the place after it. With no place, it starts at the top of the live file."""
    try:
        with ExitStack() as stack:
            # The live file is opened first: if it is rotated now, it is met twice, and not missed.
            live = _open(log, stack)
            copies = rotated_copies(log) if place else []
            rotated = [file for path in reversed(copies[:_ROTATED_FILES]) if (file := _open(path, stack))]
            if live is None and not rotated and not log.exists():
                raise InputError(f"The audit log {log} does not exist.")
            files = _distinct(rotated, live)
            known = next((file for file in files if place and file.first_line == place.first_line), None)
            if place and not known and place.first_line:
                missed("was rotated away before it was read")
            elif not known and len(copies) > _ROTATED_FILES:
                missed(f"is in more than {_ROTATED_FILES} files")
            for file in files[files.index(known) :] if known else files:
                if known or place is None or file is live or file.modified >= place.modified:
                    yield from _blocks(file, place.offset if place and file is known else 0, missed)
    except OSError as error:
        raise InputError(f"Cannot read the audit log {log}: {error.strerror or error}.") from None


def _open(path: Path, stack: ExitStack) -> _File | None:
    """None for a file that has gone, holds no whole line yet, or is still being compressed."""
    if path.suffix == ".gz" and path.with_suffix("").exists():
        return None
    try:
        raw = stack.enter_context(path.open("rb"))
    except FileNotFoundError:
        return None
    stream: BufferedIOBase = gzip.GzipFile(fileobj=raw) if path.suffix == ".gz" else raw
    modified = os.fstat(raw.fileno()).st_mtime
    try:
        head = stream.readline(_HEAD_BYTES)
    except _DAMAGED:
        return _File(stream, str(path), modified)
    whole = len(head) == _HEAD_BYTES or head.endswith(b"\n")
    return _File(stream, hashlib.sha256(head).hexdigest(), modified) if whole else None


def _distinct(rotated: list[_File], live: _File | None) -> list[_File]:
    """Oldest first. A file that is being copied is there twice, and the older one is whole."""
    distinct: dict[str, _File] = {}
    for file in rotated:
        if not live or file.first_line != live.first_line:
            distinct.setdefault(file.first_line, file)
    return [*distinct.values(), *([live] if live else [])]


def _blocks(file: _File, offset: int, missed: Missed) -> Iterator[tuple[bytes, Place]]:
    try:
        file.stream.seek(offset)
        rest = b""
        while more := file.stream.read(BLOCK_BYTES // 4):
            content = rest + more
            # A line with no end is still being written, unless it is longer than any event.
            end = content.rfind(b"\n") + 1 or (len(content) if len(content) > BLOCK_BYTES else 0)
            block, rest = content[:end], content[end:]
            offset += end
            if block:
                yield block, Place(first_line=file.first_line, offset=offset, modified=file.modified)
    except _DAMAGED:
        missed("is in a damaged gzip file")
