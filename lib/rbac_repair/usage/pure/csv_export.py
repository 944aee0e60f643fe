"""Exports as CSV, in which one column holds the whole event, or each holds one field."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from rbac_repair.usage.pure.formats import COLUMNS

_TELLING = {"message", "@message", "log_s", "_raw", "requesturi"}
_SPELLINGS = {name.lower(): name for name in COLUMNS.values()}
_MOST_TITLE_LINES = 20


class Header(NamedTuple):
    line: int
    delimiter: str
    columns: list[str]

    def rows(self, lines: Iterator[str]) -> Iterator[dict[str, str] | None]:
        """With None for a row that is malformed."""
        rows = csv.DictReader(
            islice(lines, self.line + 1, None), self.columns, delimiter=self.delimiter, skipinitialspace=True
        )
        while True:
            try:
                if any((row := next(rows)).values()):
                    yield row
            except csv.Error:
                yield None
            except StopIteration:
                return


def find_header(head: bytes) -> Header | None:
    """A title or a spreadsheet's `sep=` line may stand above it."""
    for number, line in enumerate(head.split(b"\n", _MOST_TITLE_LINES)[:-1]):
        if b"{" in line:
            break
        for delimiter in ",;\t|":
            try:
                cells = [
                    each.replace(" ", "").strip()
                    for row in csv.reader([line.decode(errors="replace")], delimiter=delimiter, skipinitialspace=True)
                    for each in row
                ]
            except csv.Error:
                continue
            if not _TELLING.isdisjoint(map(str.lower, cells)):
                return Header(number, delimiter, [_SPELLINGS.get(cell.lower(), cell) for cell in cells])
    return None
