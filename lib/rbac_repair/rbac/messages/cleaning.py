"""Taking off what logs, terminals and editors put around a message.

A line may be wrapped anywhere, even inside a word, so messages are matched in a packed copy that has no
white space at all.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from functools import cache
from itertools import accumulate
from urllib.parse import unquote

RECORD = "\x1e"
"""Stands where a log's line prefix stood. Python counts it as white space."""

NOT_TEXT = "\ufffd"
"""Stands where a byte was not UTF-8."""

_PART = 512
_SPACES = bytes(code for code in range(128) if chr(code).isspace())
_KEPT_BACKSLASH = "\ue000"
_ENTITIES = {"quot": '"', "#34": '"', "#x22": '"', "#39": "'", "#x27": "'", "apos": "'", "lt": "<", "gt": ">"}
_ENTITIES |= {"nbsp": " ", "#xA": "\n", "#xa": "\n", "#10": "\n", "ldquo": '"', "rdquo": '"', "": "&"}
_COLOUR = r"\[(?:[0-9]{1,3}(?:;[0-9]{1,3}){0,9}m|m(?![a-z]))"
_DOMAIN_USER = r'[";]([\w.\s-]{1,200})\\{2,64}(?=([\w.\s$-]{1,200})[\\"&])'
_LINK = r"<(?:http|mailto)[^\s<|]{1,500}\|([^\s<>]{1,500})>|\[([^\s\[\]]{1,500})\]\((?:http|mailto)[^\s()]{1,500}\)"
_TIME = r"[0-9]{2}:[0-9]{2}:[0-9]{2}(?:[.,][0-9]{1,9})?"
_LINE_PREFIXES = (
    rf"\[?(?:[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}[T ])?{_TIME}(?:Z|[-+][0-9:]{{4,5}})?\]?(?: std(?:out|err) [FP])?",
    rf"[A-Z][a-z]{{2}} +[0-9]{{1,2}} {_TIME} \S{{1,99}} \S{{1,99}}:",
    r"\[pod/[^\]\s]{1,320}\]",
)
_COMPOSE_PREFIX = r"[\w.-]{1,64} {1,40}\|(?= [^\n]{0,400}[^|\s] {0,9}\n)"


def cleaned(text: str) -> str:
    """The text without escapes, colours, links, borders and line prefixes, and with straight quotes."""
    text = f"\n{text}"
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text.isascii():
        text = re.sub("[\ud800-\udfff]", NOT_TEXT, text)
    if "%" in text and "cannot%20" in text:
        text = unquote(text)
    text = _without_frames(text)
    if "\\" in text:
        # What was escaped may have had frames of its own.
        text = _without_frames(_unescaped(text))
    if "&" in text:
        text = re.sub(r"&(?:\s{0,99}a\s{0,99}m\s{0,99}p\s{0,99};)*([#\w\s]{2,99};)?", _entity, text)
    # One character is found many times faster than several.
    if ("<" in text and ("<http" in text or "<mailto:" in text)) or ("(" in text and "](" in text):
        text = re.sub(_LINK, r"\1\2", text)
    if "*" in text and "**" in text:
        text = re.sub(r"\*\*(?<!\*\*\*)(?!\*)", "", text)
    return text[1:].replace(_KEPT_BACKSLASH, "\\")


def _without_frames(text: str) -> str:
    if "\x1b" in text:
        text = re.sub(r"\x1b\[[0-9;?]{0,40}[A-Za-z]", "", text)
    if "[" in text:
        text = re.sub(_COLOUR, "\x1b", text)
        for remains in ("^[", "#033", NOT_TEXT, "\u241b", ""):
            text = text.replace(f"{remains}\x1b", "")
    if not text.isascii():
        text = re.sub("[\u201c-\u201f\xab\xbb\u2033\uff02]", '"', text).replace("\u2018", "'").replace("\u2019", "'")
        text = re.sub("[\u2500-\u259f\xa0]", " ", re.sub("[\u200b-\u200d\u2060\ufeff\xad]", "", text))
    if "\n" in text[1:]:
        prefixes = (*_LINE_PREFIXES, _COMPOSE_PREFIX) if "|" in text else _LINE_PREFIXES
        text = re.sub(rf"\n(?:(?:{'|'.join(prefixes)})(?: |(?=\n))){{1,3}}", f"\n{RECORD}", text)
        if any(mark in text for mark in ("|", ">", "#", "// ")):
            text = re.sub(r"\n[ \t\x1e]{0,99}(?:(?:[>|#]|//) ){1,9}", "\n", text).replace(" |\n", "\n")
    return text


def _unescaped(text: str) -> str:
    """Any number of backslashes is one escape, so the depth of escaping does not matter."""
    # YAML folds a line with a backslash and an indent. Any other backslash at a line's end was cut from its escape.
    text = re.sub(r"\\ {0,200}\n[ \x1e]{0,99}", r"\\", text.replace("\\\n  ", "\n  "))
    if "\\\\" in text:
        text = re.sub(r"\\\\+", r"\\", re.sub(_DOMAIN_USER, _kept_backslash, text))
    text = re.sub(r"(?:\\u(?:\s{0,99}[0-9a-fA-F]){4}){1,999}", _code_units, text)
    text = re.sub(r"(?:\\x(?:\s{0,99}[0-9a-fA-F]){2}){1,999}", _bytes, text)
    for escape, meaning in (("\\n", "\n"), ("\\r", ""), ("\\t", " "), ("\\033", "\x1b"), ("\\e[", "\x1b["), ("\\", "")):
        text = text.replace(escape, meaning)
    return text


def _kept_backslash(match: re.Match[str]) -> str:
    """In a quoted DOMAIN\\name the backslash is no escape. Several words are no such name."""
    one_word = all(len(line.split()) < 2 for line in (match[1] + match[2]).split("\n"))
    escape = re.match("u[0-9a-fA-F]{4}|x[0-9a-f]{2}", packed(match[2])) and not match[1].isupper()
    return match[0].rstrip("\\") + _KEPT_BACKSLASH if one_word and match[1].strip() and not escape else match[0]


def _code_units(match: re.Match[str]) -> str:
    return bytes.fromhex("".join(match[0].replace("\\u", "").split())).decode("utf-16-be", "replace")


def _bytes(match: re.Match[str]) -> str:
    return bytes.fromhex("".join(match[0].replace("\\x", "").split())).decode(errors="replace")


def _entity(match: re.Match[str]) -> str:
    rest = match[1] or ""
    return _ENTITIES.get("".join(rest[:-1].split()), f"&{rest}")


@cache
def pattern(source: str) -> re.Pattern[str]:
    """Compiled on first use, since most texts call for few of the patterns."""
    return re.compile(source)


def packed(text: str) -> str:
    return text.encode().translate(None, _SPACES).decode() if text.isascii() else "".join(text.split())


class Text:
    """Cleaned text, with the packed copy that forms are matched in. All positions are in that copy."""

    def __init__(self, spaced: str) -> None:
        self.spaced = spaced
        starts = range(0, len(spaced), _PART)
        if spaced.isascii():
            data = spaced.encode()
            runs = [data[at : at + _PART].translate(None, _SPACES) for at in starts]
            self.cased, lengths = b"".join(runs).decode(), map(len, runs)
        else:
            parts = [packed(spaced[at : at + _PART]) for at in starts]
            self.cased, lengths = "".join(parts), map(len, parts)
        self._part_ends = list(accumulate(lengths))
        self._word_ends: dict[int, list[int]] = {}
        # Lowering the dotted capital I would give two characters, and shift every position after it.
        self.packed = self.cased.replace("\u0130", "i").lower().replace("'", '"').replace("`", '"')

    def original(self, start: int, end: int) -> str:
        """A stretch with its capitals and the white space inside it."""
        return self.spaced[self._unpacked(start) : self._unpacked(end - 1) + 1] if start < end else ""

    def unwrapped(self, start: int, end: int) -> str:
        """A stretch with the white space that lies within its lines."""
        return "".join(line.strip() for line in self.original(start, end).split("\n"))

    def field(self, match: re.Match[str], group: str) -> str:
        """A value that cannot hold white space."""
        return self.cased[slice(*match.span(group))] if match[group] else ""

    def phrase(self, start: int, end: int) -> str:
        """A value that may hold spaces, such as a user name. One that holds none but at a wrap is joined up."""
        if self.packed.startswith(("system:", "arn:"), start):
            return self.cased[start:end]
        lines = [line.strip() for line in self.original(start, end).split("\n")]
        return (" " if any(" " in line for line in lines) else "").join(lines)

    def word(self, start: int, end: int) -> str:
        """An unquoted value, which ends at the first white space."""
        return next(iter(self.original(start, end).split()), "")

    def _unpacked(self, position: int) -> int:
        """Only the parts that hold a message are ever measured."""
        part = min(bisect_right(self._part_ends, position), max(len(self._part_ends) - 1, 0))
        spaced = self.spaced[part * _PART : (part + 1) * _PART]
        if part not in self._word_ends:
            self._word_ends[part] = [0, *accumulate(map(len, spaced.split()))]
        position -= self._part_ends[part - 1] if part else 0
        word = bisect_right(self._word_ends[part], position) - 1
        rest = "".join(spaced.split(None, word)[word:])
        return part * _PART + len(spaced) - len(rest) + position - self._word_ends[part][word]
