import gzip
import hashlib
import os
import shutil
import tempfile
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rbac_repair import InputError
from rbac_repair.model.stored import read_record
from rbac_repair.usage import log_tail
from rbac_repair.usage.log_tail import read_on
from rbac_repair.usage.pure.place import VERSION, Place
from stored_fuzz import mangled

FIRST_LINE = hashlib.sha256(b"line 0\n").hexdigest()
PLACE_V1 = f'{{"version":1,"first_line":"{FIRST_LINE}","offset":7,"modified":1.5}}'


class UsageRecord:
    """A log with a clock of its own, and a reader that keeps its place."""

    def __init__(self, folder):
        self.path, self.written, self.read_so_far, self.place = Path(folder, "audit.log"), b"", b"", None
        self._clock = self._lines = 0
        self.write()

    def write(self):
        self.append(f"line {self._lines}\n".encode())
        self._lines += 1

    def append(self, content):
        with self.path.open("ab") as stream:
            stream.write(content)
        self.written += content
        self._stamp(self.path)

    def rename(self):
        self.path.rename(self._old("audit-{}.log"))
        self.append(b"")

    def compress(self):
        old = self._old("audit-{}.log.gz")
        old.write_bytes(gzip.compress(self.path.read_bytes()))
        self._stamp(old)
        self.path.unlink()
        self.append(b"")

    def copy_and_truncate(self):
        self._stamp(shutil.copy(self.path, self._old("audit.log.{}")))
        os.truncate(self.path, 0)

    def read(self, blocks=None):
        for block, place in islice(read_on(self.path, self.place), blocks):
            self.read_so_far, self.place = self.read_so_far + block, place

    def read_one_block(self):
        self.read(1)

    def _old(self, pattern):
        self._clock += 1
        return self.path.with_name(pattern.format(self._clock))

    def _stamp(self, path):
        self._clock += 1
        os.utime(path, (self._clock, self._clock))


STEPS = ["write", "write", "write", "rename", "compress", "copy_and_truncate", "read", "read_one_block"]


@given(st.lists(st.sampled_from(STEPS), max_size=18))
def test_every_line_is_read_once_and_in_order_however_the_log_is_rotated(steps):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(log_tail, "BLOCK_BYTES", 10)
        log = UsageRecord(folder)
        for step in ("read", *steps, "read"):
            getattr(log, step)()
        assert log.read_so_far == log.written


def test_a_line_that_is_still_being_written_waits_for_its_end(tmp_path):
    log = UsageRecord(tmp_path)
    log.append(b"ha")
    log.read()
    assert log.read_so_far == b"line 0\n"
    log.append(b"lf\n")
    log.read()
    assert log.read_so_far == b"line 0\nhalf\n"


def test_when_the_last_file_has_been_deleted_only_newer_ones_are_read(tmp_path):
    log = UsageRecord(tmp_path)
    for step in ("rename", "write", "read", "rename", "write", "rename", "write"):
        getattr(log, step)()
    next(path for path in tmp_path.iterdir() if path.read_bytes() == b"line 1\n").unlink()
    (tmp_path / "audit-99.log.gz").write_bytes(b"not gzip")
    (tmp_path / "audit-policy.log").write_bytes(b"another file\n")
    log.read()
    assert log.read_so_far == b"line 1\nline 2\nline 3\n"


def test_a_line_with_no_end_in_sight_does_not_block_the_reader(tmp_path, monkeypatch):
    monkeypatch.setattr(log_tail, "BLOCK_BYTES", 10)
    log = UsageRecord(tmp_path)
    log.append(b"x" * 1000 + b"\nlast\n")
    assert max(len(block) for block, _ in read_on(log.path, None)) <= 20
    log.read()
    assert log.read_so_far == log.written


def test_a_missing_log_is_named(tmp_path):
    with pytest.raises(InputError, match=r"audit\.log does not exist"):
        list(read_on(tmp_path / "audit.log", None))


def test_a_place_of_format_1_is_still_understood(tmp_path):
    log = UsageRecord(tmp_path)
    log.write()
    assert [block for block, _ in read_on(log.path, read_record(PLACE_V1, Place, VERSION, "It"))] == [b"line 1\n"]


@given(mangled(PLACE_V1))
def test_a_mangled_place_is_refused_or_yields_part_of_the_log(text):
    with tempfile.TemporaryDirectory() as folder, suppress(InputError):
        log = UsageRecord(folder)
        log.place = read_record(text, Place, VERSION, "It")
        log.read()
        assert log.written.endswith(log.read_so_far)
