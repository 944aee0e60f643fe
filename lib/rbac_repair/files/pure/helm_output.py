"""What Helm prints around the YAML of a chart."""

from __future__ import annotations

import re
from bisect import bisect_right

_BANNER = re.compile(
    r"^(?:(?:(?:Pulled|Digest|WARNING): |\w+\.go:\d+: |level=[A-Z]+ msg=).*\n(?:[ \t]*\n)*)+", re.MULTILINE
)
_DRY_RUN = re.compile(r"\A(?:.*\n){0,8}?NAME: .*\nLAST DEPLOYED: ")
_SECTION = re.compile(r"^(HOOKS|MANIFEST|NOTES):$", re.MULTILINE)
_SOURCE = re.compile(r"^# Source: ((?:[^\s/]+/)*?(?:templates|crds)/\S.*)$", re.MULTILINE)
_SEPARATOR = re.compile(r"^---", re.MULTILINE)


def without_banners(text: str) -> str:
    """The YAML alone, with every line where it was."""
    if _DRY_RUN.match(text):
        head, *rest = _SECTION.split(text)
        parts, in_notes = [_blank(head)], False
        for title, body in zip(rest[::2], rest[1::2], strict=True):
            in_notes = in_notes or title == "NOTES"
            parts.append(_blank(body) if in_notes else body)
        return "".join(parts)
    return _BANNER.sub(lambda found: _blank(found[0]) if text.startswith("---", found.end()) else found[0], text)


def is_rendered(text: str) -> bool:
    return bool(_SOURCE.search(text))


class Templates:
    """The chart's file that each object comes from, by the comments that Helm writes."""

    def __init__(self, text: str) -> None:
        marks = [(found.start(), found[1].strip()) for found in _SOURCE.finditer(text)]
        if marks:
            marks = sorted([*marks, *((found.start(), "") for found in _SEPARATOR.finditer(text))])
        self._lines: list[int] = []
        self._names = [""]
        line, counted = 1, 0
        for position, name in marks:
            line, counted = line + text.count("\n", counted, position), position
            # A file in crds/ gets one comment for all its documents.
            if name or "templates/" in self._names[-1]:
                self._lines.append(line)
                self._names.append(name)

    def at(self, line: int) -> str:
        return self._names[bisect_right(self._lines, line)]


def _blank(text: str) -> str:
    return "\n" * text.count("\n")
