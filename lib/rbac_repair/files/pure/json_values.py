"""JSON read as JSON, which is many times faster than as YAML. Lines are worked out only when someone asks."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from rbac_repair.files.pure.yaml_values import MAX_DEPTH, YamlError, duplicate_key, too_deep

_SPACE = re.compile(r"[\s\ufeff]*")
_TOKEN = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[{}]')


class NotJsonError(Exception):
    """The text is something else, perhaps YAML."""


class _RepeatedKeyError(Exception):
    pass


class JsonText:
    """One JSON value or several in a row, as `jq` prints them."""

    def __init__(self, text: str, *, last_key_wins: bool = False) -> None:
        self._text, self._last_key_wins = text, last_key_wins
        self._mappings: list[dict[str, Any]] = []

    def values(self) -> Iterator[tuple[Any, int]]:
        """Each value and its first line."""
        text = self._text
        decoder = json.JSONDecoder(object_pairs_hook=self._mapping, parse_constant=_refuse)
        position, line, counted = _skip_space(text, 0), 1, 0
        while position < len(text):
            if text[position] not in "{[":
                raise NotJsonError
            line, counted = line + text.count("\n", counted, position), position
            try:
                value, end = decoder.raw_decode(text, position)
            except ValueError:
                raise NotJsonError from None
            except RecursionError:
                raise too_deep(line) from None
            except _RepeatedKeyError:
                raise self._repeated_key() from None
            if _is_too_deep(value):
                raise too_deep(line)
            yield value, line
            position = _skip_space(text, end)

    def lines_of(self, mapping: object) -> dict[str, int]:
        """The line of each key in one of the mappings that `values` gave."""
        return {} if self._last_key_wins else self._lines.get(id(mapping), {})

    @cached_property
    def _lines(self) -> dict[int, dict[str, int]]:
        return dict(zip(map(id, self._mappings), _key_lines(self._text), strict=False))

    def _mapping(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs) and not self._last_key_wins:
            raise _RepeatedKeyError
        self._mappings.append(mapping)
        return mapping

    def _repeated_key(self) -> YamlError:
        try:
            for _ in _key_lines(self._text):
                pass
        except YamlError as error:
            return error
        raise AssertionError("the decoder saw a repeated key")


def _key_lines(text: str) -> Iterator[dict[str, int]]:
    """For each mapping, in the order in which they close, the line of each key."""
    unclosed: list[dict[str, int]] = []
    line, counted = 1, 0
    for token in _TOKEN.finditer(text):
        if token[0] == "{":
            unclosed.append({})
        elif token[0] == "}":
            yield unclosed.pop()
        elif token[2]:
            line, counted = line + text.count("\n", counted, token.start()), token.start()
            key = json.loads(token[1])
            if key in unclosed[-1]:
                raise duplicate_key(key, unclosed[-1][key], line)
            unclosed[-1][key] = line


def _refuse(constant: str) -> None:
    raise ValueError(constant)


def _skip_space(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        children = (each.values() if isinstance(each, dict) else each for each in level)
        level = [child for group in children for child in group if isinstance(child, (dict, list))]
        if not level:
            return False
    return True
