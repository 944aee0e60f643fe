"""Logs of any size as UTF-8 bytes, in flat memory, whatever they were saved as."""

from __future__ import annotations

import codecs
from collections.abc import Generator, Iterable, Iterator

from rbac_repair.files.disk import PathLike, display_name, encoding_of, open_binary
from rbac_repair.files.pure.compression import DamagedError, peeked, unpacked


def read_chunks(path: PathLike) -> Generator[bytes, None, None]:
    """A file, or standard input for `-`, in pieces: uncompressed, as UTF-8 with no mark, and with plain line ends.

    A piece may end anywhere, and bytes that were not valid UTF-8 stay as they were.
    """
    name = display_name(path)
    with open_binary(path) as stream:
        yield from plain_line_ends(_as_utf8(unpacked(stream, name), name))


def _as_utf8(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    head, chunks = peeked(chunks, 4)
    if (encoding := encoding_of(head)) != "utf-8":
        _, chunks = peeked(_recoded(chunks, encoding, name), 4)
    yield next(chunks, b"").removeprefix(codecs.BOM_UTF8)
    yield from chunks


def _recoded(chunks: Iterable[bytes], encoding: str, name: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
    for chunk in chunks:
        yield decoder.decode(chunk).encode()
    if decoder.decode(b"", final=True):
        raise DamagedError(f"{name} is damaged: its UTF-16 text is cut off.")


def plain_line_ends(chunks: Iterable[bytes]) -> Iterator[bytes]:
    after_return = False
    for chunk in filter(None, chunks):
        if after_return:
            chunk = chunk.removeprefix(b"\n")
        after_return = chunk.endswith(b"\r")
        if chunk:
            yield chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in chunk else chunk
