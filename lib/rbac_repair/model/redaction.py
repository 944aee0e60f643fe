"""Arguments in error messages. Where a name or a path belongs, people also pass a file's content or a token."""

from __future__ import annotations

import re

_LONGEST = 300
_CONTENT = re.compile(
    r"""
      ["']\s*: | :\s+\S.*:\s | ^\s*\{ | -----           # JSON, YAML on one line, PEM
    | (?:token|password|secret|key)(?:-data)?(?:=|:\s)  # a flag or a field that holds a credential
    | ://[^/]*@                                         # a URL with a password
    | (?=[a-z+]{0,300}\d)[a-z0-9+]{20} | eyJ[\w-]{12}   # a run of base64 or hex, a JWT
    | ^[a-z0-9]{6}\.(?=[a-z]*\d)[a-z0-9]{16}$           # a bootstrap token
    """,
    re.VERBOSE | re.IGNORECASE,
)
HIDDEN = "(not shown: it may hold credentials)"


def may_be_content(text: str) -> bool:
    text = text.strip()
    return len(text) > _LONGEST or "\n" in text or "\r" in text or _CONTENT.search(text) is not None


def shown(value: object) -> str:
    """The value as text, unless it may be content."""
    return HIDDEN if may_be_content(str(value)) else str(value)


def quoted(value: object) -> str:
    """Like `shown`, in quotes."""
    return HIDDEN if may_be_content(str(value)) else repr(value)
