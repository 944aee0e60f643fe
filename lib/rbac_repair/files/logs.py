"""Finding log files, and reading a large one in parts."""

from __future__ import annotations

import glob
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rbac_repair.files.disk import STDIN, PathLike, encoding_of, expanded, open_binary
from rbac_repair.files.pure.compression import CHUNK_BYTES, GZIP_MAGIC
from rbac_repair.files.streams import plain_line_ends

Span = tuple[int, int]


def files_under(folder: PathLike) -> list[Path] | None:
    """The files in a folder and those below it, newest first and without hidden ones; None if it is no folder."""
    root = expanded(folder)
    if folder == STDIN or not os.path.isdir(root):  # noqa: PTH112 - does not raise
        return None
    return _newest_first(
        path for path in root.rglob("*") if not any(part.startswith(".") for part in path.relative_to(root).parts)
    )


def rotated_copies(log: PathLike) -> list[Path]:
    """What the API server (audit-TIME.log) or logrotate (audit.log.1) has made of a log, newest first."""
    path = Path(log)
    name, stem, suffix = map(glob.escape, (path.name, path.stem, path.suffix))
    patterns = (f"{stem}-[0-9]*{suffix}", f"{stem}-[0-9]*{suffix}.gz", f"{name}[-.][0-9]*")
    return _newest_first({copy for pattern in patterns for copy in path.parent.glob(pattern)})


def _newest_first(paths: Iterable[Path]) -> list[Path]:
    found = []
    for path in paths:
        try:
            status = path.stat()
        except OSError:
            continue
        if stat.S_ISREG(status.st_mode):
            found.append((status.st_mtime, path))
    return [path for _, path in sorted(found, reverse=True)]


class PlainFile:
    """An open file of uncompressed UTF-8. Rotation does not disturb it, and forked processes may share it."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.size = os.fstat(descriptor).st_size

    def read(self, start: int, length: int) -> bytes:
        return os.pread(self._descriptor, length, start)

    def chunks(self, span: Span) -> Iterator[bytes]:
        """Pieces that end with a line, so that their reader need not copy them. A very long line is cut."""
        return plain_line_ends(
            self.read(at, min(2 * CHUNK_BYTES, stop - at))
            for start, stop in self.spans(CHUNK_BYTES, span)
            for at in range(start, stop, 2 * CHUNK_BYTES)
        )

    def spans(self, length: int, within: Span | None = None) -> Iterator[Span]:
        """Runs of whole lines, each of about `length` bytes."""
        start, end = within or (0, self.size)
        while start < end:
            stop = end if start + length >= end else min(end, self._next_line(start + length))
            yield start, stop
            start = stop

    def _next_line(self, position: int) -> int:
        for at in range(position, self.size, 8192):
            if (found := self.read(at, 8192).find(b"\n")) >= 0:
                return at + found + 1
        return self.size


@contextmanager
def open_plain(path: PathLike) -> Iterator[PlainFile | None]:
    """None for what can only be read from its start: a pipe, or a file that is compressed or in UTF-16."""
    if path == STDIN or not hasattr(os, "pread") or not os.path.isfile(expanded(path)):  # noqa: PTH113 - does not raise
        yield None
        return
    with open_binary(path) as stream:
        file = PlainFile(stream.fileno())
        head = file.read(0, 4)
        yield None if head.startswith(GZIP_MAGIC) or encoding_of(head) != "utf-8" else file
