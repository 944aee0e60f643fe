"""YAML read as kubectl reads it, within limits.

Values are built from the parser's events because PyYAML's own constructor lets duplicate keys pass, expands aliases
without bound, and turns dates and `1:30` into non-strings where kubectl keeps the text.
"""

from __future__ import annotations

import base64
import math
import re
from collections.abc import Iterator
from typing import Any

import yaml

MAX_DEPTH = 200
MAX_ALIASED_VALUES = 1_000_000
_VALUE_CHARACTERS = 64
"""A long text counts as one value for each so many characters."""

Lines = dict[int, dict[str, int]]
"""The line of each key, by the id() of its mapping."""

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "null ~"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|0[oO]?[0-7]{1,22}|0|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
# Files joined with `cat` carry a byte order mark at the start of each.
_INNER_MARK = re.compile("^\ufeff", re.MULTILINE)


class YamlError(Exception):
    def __init__(self, problem: str, line: int, *, syntax: bool = True) -> None:
        super().__init__(problem)
        self.problem, self.line, self.syntax = problem, line, syntax


def duplicate_key(key: str, first_line: int, line: int) -> YamlError:
    problem = f"duplicate key {key!r}, first used on line {first_line}. Kubernetes would keep only the last."
    hint = " Is a --- missing between two objects?" if key in ("apiVersion", "kind") else ""
    return YamlError(problem + hint, line, syntax=False)


def too_deep(line: int) -> YamlError:
    return YamlError(f"nested deeper than the limit of {MAX_DEPTH} levels.", line, syntax=False)


def hint_for(text: str) -> str:
    """What pasting or an editor has left in text that does not parse."""
    hints = {
        r"\t": " YAML is indented with spaces, not tabs.",
        r"^```": " Remove the Markdown fences.",
        r"\xa0": " It contains a no-break space; retype it as a plain one.",
        r"^\s*/[/*]": " JSON has no comments.",
    }
    return next((hint for pattern, hint in hints.items() if re.search(pattern, text)), "")


def read_yaml(text: str, lines: Lines, *, last_key_wins: bool = False) -> Iterator[tuple[Any, int]]:
    """Each document's value and first line. No error quotes a value, which could be a credential."""
    try:
        builder = _Builder(yaml.parse(_INNER_MARK.sub("", text), Loader=_LOADER), lines, last_key_wins)
        for event in builder.events:
            if isinstance(event, yaml.NodeEvent):
                yield builder.value(event, 0), _line(event)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        if "nesting depth" in str(error.problem):
            # The scanner reads ahead of the builder, and has a higher limit of its own.
            raise too_deep(line) from None
        hint = hint_for("".join(text.split("\n", line)[line - 1 : line]))
        raise YamlError(f"not valid YAML: {error.problem}.{hint}", line) from None
    except (yaml.YAMLError, UnicodeError) as error:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        raise YamlError("not valid YAML: it contains control characters. Save the file as plain UTF-8.", line) from None


class _Builder:
    def __init__(self, events: Iterator[yaml.Event], lines: Lines, last_key_wins: bool) -> None:
        self.events = events
        self._last_key_wins = last_key_wins
        self._lines = lines
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._values = self._aliased = self._deepest = 0

    def value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        start, outer_deepest, self._deepest = self._values, self._deepest, 0
        self._count(1, depth, event)
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
            self._values += len(event.value) // _VALUE_CHARACTERS
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(item, depth + 1) for item in self._until(yaml.SequenceEndEvent)]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - start, self._deepest - depth)
        self._deepest = max(self._deepest, outer_deepest)
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for event in self._until(yaml.MappingEndEvent):
            parsed = self.value(event, depth)
            if isinstance(parsed, (dict, list)):
                raise YamlError("a key must be plain text.", _line(event))
            key = _key(parsed, event)
            value = self.value(next(self.events), depth)
            if key == "<<" and not getattr(event, "style", None):
                # Unlike the YAML standard, kubectl lets a merge override the keys before it.
                mapping |= _merged(value, event)
            elif key in lines and not self._last_key_wins:
                raise duplicate_key(key, lines[key], _line(event))
            else:
                mapping[key], lines[key] = value, _line(event)
        self._lines[id(mapping)] = lines
        return mapping

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise YamlError("an alias has no anchor before it. Quote text that starts with *.", _line(event))
        value, size, height = self._anchors[event.anchor]
        self._aliased += size
        if self._aliased > MAX_ALIASED_VALUES:
            problem = f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values."
            raise YamlError(problem, _line(event), syntax=False)
        self._count(size, depth + height, event)
        return value

    def _count(self, values: int, depth: int, event: Any) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise too_deep(_line(event))

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self.events), end):
            yield event


def _merged(value: Any, event: Any) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for source in reversed(value) if isinstance(value, list) else [value]:
        if not isinstance(source, dict):
            raise YamlError("only mappings can be merged with <<.", _line(event))
        merged |= source
    return merged


def _key(parsed: Any, event: Any) -> str:
    if isinstance(parsed, (bool, int)):
        return str(parsed).lower()
    return str(event.value if isinstance(event, yaml.ScalarEvent) else parsed)


def _scalar(event: Any) -> Any:
    text: str = event.value
    if event.tag == "tag:yaml.org,2002:binary":
        try:
            return base64.b64decode(text).decode(errors="replace")
        except ValueError:
            raise YamlError("a !!binary value is not base64.", _line(event)) from None
    typed = event.implicit[0] if event.tag is None else event.tag.endswith((":int", ":bool", ":float", ":null"))
    if not typed:
        return text
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if _INTEGER.fullmatch(digits):
        return int(digits, 8 if re.match(r"[-+]?0[0-7]", digits) else 0)
    return float(digits) if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)) else text


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
