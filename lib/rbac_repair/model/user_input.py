"""Lists and durations as people type them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

from rbac_repair.model.errors import InputError
from rbac_repair.model.redaction import quoted

_UNITS = {
    spelling: seconds
    for seconds, spellings in {
        0.001: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for spelling in spellings.split()
}
_PART = re.compile(r"(\d{1,12}(?:\.\d{1,12})?|\.\d{1,12})\s*([a-z]+)[\s,]*(?:and\s+)?", re.ASCII)


def parse_list(value: str | Iterable[str]) -> tuple[str, ...]:
    """Distinct words, split at commas, semicolons and spaces, without brackets or quotes around them."""
    text = value if isinstance(value, str) else ",".join(value)
    words = (word.strip("[]\"'“”‘’\ufeff") for word in re.split(r"[\s,;]+", text))
    return tuple(dict.fromkeys(word for word in words if word))


def parse_duration(value: str | float) -> float:
    """Seconds in `90`, `30s`, `1h30m` or `2 hours`."""
    if not isinstance(value, str):
        if math.isfinite(value) and value >= 0:
            return float(value)
    else:
        text = value.strip().lower()
        if text[-1:].isdigit() and text.replace(".", "", 1).isdigit():
            text += "s"
        parts = _PART.findall(text) if len(text) < 100 else []
        if parts and not _PART.sub("", text) and all(unit in _UNITS for _, unit in parts):
            return float(sum(float(number) * _UNITS[unit] for number, unit in parts))
    raise InputError(f"{quoted(value)} is not a duration. Write it like 30s, 5m or 1h30m.")
