"""Streams that may be gzipped."""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Any

from rbac_repair.model.errors import InputError

CHUNK_BYTES = 256 << 10
GZIP_MAGIC = b"\x1f\x8b"
# CloudWatch compresses what it hands to Firehose, which may compress it again.
_GZIP_LAYERS = 2
_OTHER_ARCHIVES = {b"PK\x03\x04": "zip", b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zX": "xz", b"BZh9": "bzip2"}


class DamagedError(InputError):
    """A stream breaks off. All that came before has been yielded."""


def unpacked(stream: IO[bytes], name: str) -> Iterator[bytes]:
    head, chunks = peeked(iter(lambda: stream.read(CHUNK_BYTES), b""), 4)
    for _ in range(_GZIP_LAYERS):
        if head.startswith(GZIP_MAGIC):
            head, chunks = peeked(_gunzipped(chunks, name), 4)
    if archive := _OTHER_ARCHIVES.get(head[:4]):
        raise InputError(f"{name} is compressed with {archive}. Unpack it, or pipe it in.")
    return chunks


def peeked(chunks: Iterable[bytes], size: int) -> tuple[bytes, Iterator[bytes]]:
    """At least the first `size` bytes if there are that many, and the whole stream again."""
    source, head = iter(chunks), b""
    try:
        while len(head) < size and (chunk := next(source, None)) is not None:
            head += chunk
    except DamagedError as error:
        return head, _then_raise(head, error)
    return head, chain([head], source)


def _then_raise(head: bytes, error: DamagedError) -> Iterator[bytes]:
    yield head
    raise error


class _ChunkStream(io.RawIOBase):
    """Chunks as the file that gzip reads. A pipe cannot be rewound once its first bytes have been looked at."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._current = filter(None, chunks), io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._current.readinto(buffer):
            return size
        self._current = io.BytesIO(next(self._chunks, b""))
        return self._current.readinto(buffer)


def _gunzipped(chunks: Iterable[bytes], name: str) -> Iterator[bytes]:
    try:
        with gzip.GzipFile(fileobj=io.BufferedReader(_ChunkStream(chunks)), mode="rb") as file:
            # Unlike read, read1 hands over what it has before it meets the damage.
            yield from iter(lambda: file.read1(CHUNK_BYTES), b"")
    except EOFError:
        raise DamagedError(f"{name} is damaged: its gzip data is cut off.") from None
    except (gzip.BadGzipFile, zlib.error):
        raise DamagedError(f"{name} is damaged: its gzip data is corrupt.") from None
