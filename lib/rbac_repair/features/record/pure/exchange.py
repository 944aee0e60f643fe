"""One HTTP request that a program made, and what came of it."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Exchange:
    method: str
    url: str
    """The path and the query, as they were sent."""
    content_type: str = ""
    status: int = 0
    """0 if no answer came from the API server."""
    reply: bytes = field(default=b"", repr=False)
    """The start of the answer. It may hold a Secret."""
