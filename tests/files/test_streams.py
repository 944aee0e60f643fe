import gzip
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rbac_repair import InputError
from rbac_repair.files.pure import compression
from rbac_repair.files.pure.compression import DamagedError
from rbac_repair.files.streams import read_chunks

ENCODINGS = [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")]


@given(
    st.lists(st.text("ab{é😀 ", max_size=9), max_size=8),
    st.sampled_from(ENCODINGS),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(0, 2),
    st.integers(1, 9),
)
def test_the_text_is_the_same_however_it_was_saved_and_cut(tmp_path_factory, lines, encoding, end, layers, size):
    path = tmp_path_factory.getbasetemp() / "a lög"
    mark, codec = encoding
    content = (mark + end.join(["first", *lines, "last"])).encode(codec)
    for _ in range(layers):
        content = gzip.compress(content[:7]) + gzip.compress(content[7:]) + b"\0\0"
    path.write_bytes(content)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compression, "CHUNK_BYTES", size)
        assert b"".join(read_chunks(path)).decode().split("\n") == ["first", *lines, "last"]


def test_a_cut_off_archive_gives_what_it_has_and_then_says_so(tmp_path):
    text = b"".join(b"line %d\n" % number for number in range(50_000))
    (tmp_path / "log").write_bytes(gzip.compress(text)[:50_000])
    got = []
    with pytest.raises(DamagedError, match="cut off"):
        got.extend(read_chunks(tmp_path / "log"))
    assert len(b"".join(got)) > 100_000
    assert text.startswith(b"".join(got))


def test_cut_off_utf_16_gives_what_it_has_and_then_says_so(tmp_path):
    (tmp_path / "log").write_bytes("one\ntwo".encode("utf-16")[:-1])
    got = []
    with pytest.raises(DamagedError, match="cut off"):
        got.extend(read_chunks(tmp_path / "log"))
    assert b"".join(got) == b"one\ntw"


def test_memory_stays_flat_without_line_breaks(tmp_path):
    (tmp_path / "log").write_bytes(gzip.compress(b"x" * (1 << 20)) * 64)
    tracemalloc.start()
    total = sum(map(len, read_chunks(tmp_path / "log")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 64 << 20
    assert peak < 4 << 20


def test_another_kind_of_archive_is_named(tmp_path):
    (tmp_path / "log").write_bytes(b"PK\x03\x04rest")
    with pytest.raises(InputError, match="compressed with zip"):
        list(read_chunks(tmp_path / "log"))


def test_a_bad_code_unit_in_utf_16_does_not_lose_the_lines_after_it(tmp_path):
    (tmp_path / "log").write_bytes("one\n\ud800\ntwo".encode("utf-16", "surrogatepass"))
    assert b"".join(read_chunks(tmp_path / "log")).decode() == "one\n\ufffd\ntwo"


def test_an_archive_with_a_wrong_checksum_is_corrupt(tmp_path):
    (tmp_path / "log").write_bytes(gzip.compress(b"one\ntwo\n")[:-8] + bytes(8))
    with pytest.raises(DamagedError, match="corrupt"):
        list(read_chunks(tmp_path / "log"))
